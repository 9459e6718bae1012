"""The table that renames, merges and drops classes."""

from collections.abc import Collection
from pathlib import Path

from ndsb.errors import UserError
from ndsb.support.tables import reading_table
from ndsb.support.wording import name_some

# The plainer names come last: a taxonomy may have `class` as a rank.
NEW_COLUMNS = ("proposed_label", "merged_label", "new_label", "new_class", "merged", "new", "to", "class", "label")
OLD_COLUMNS = ("raw_labels", "raw_label", "old_label", "old_class", "old", "from", "taxon", "name")
ADVICE = "Give it the header label,new_label and a row for each label to change. An empty new_label drops the class."


def read_merges(path: Path, labels: Collection[str]) -> dict[str, str]:
    """Each listed label's class, or "" to drop it. The old labels are in the column that holds most of `labels`."""
    with reading_table(path.open("rb"), str(path), _is_header, ADVICE) as table:
        columns = [name for name in table.columns if name and table.columns.count(name) == 1]
        rows = [dict(zip(columns, row, strict=True)) for row in table.rows(*columns)]
    known = set(labels)
    found = {name: len(known & {row[name] for row in rows}) for name in columns}
    if not any(found.values()):
        raise UserError(f"{path} names none of the data's classes: {name_some(sorted(known))}. Spell them the same.")
    candidates = [name for name in columns if name not in NEW_COLUMNS[:-2]] or columns
    old = max(candidates, key=lambda name: (found[name], name in OLD_COLUMNS))
    others = [name for name in columns if name != old]
    new = others[0] if len(others) == 1 else table.column([name for name in NEW_COLUMNS if name != old])
    if new not in others or not found[old]:
        raise UserError(f"It is not clear which columns of {path} hold the old and the new labels. {ADVICE}")
    merges: dict[str, str] = {}
    for row in rows:
        if row[old] and merges.setdefault(row[old], row[new]) != row[new]:
            raise UserError(f"{path} turns {row[old]} into both {merges[row[old]]!r} and {row[new]!r}. Keep one row.")
    return merges


def _is_header(columns: list[str]) -> bool:
    return sum(map(bool, columns)) > 1 and bool({*columns} & {*NEW_COLUMNS, *OLD_COLUMNS})
