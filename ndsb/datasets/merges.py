"""The table that renames, merges and drops classes."""

from collections.abc import Collection
from pathlib import Path

from ndsb.errors import UserError
from ndsb.support.tables import Columns, is_missing, reading_table, speller
from ndsb.support.wording import name_some

# The plainer names come last: a taxonomy may have `class` as a rank.
NEW_COLUMNS = ("proposed_label", "merged_label", "new_label", "new_class", "merged", "new", "to", "class", "label")
OLD_COLUMNS = ("raw_labels", "raw_label", "old_label", "old_class", "old", "from", "taxon", "name")
ADVICE = "Give it the header label,new_label and a row for each label to change. An empty new_label drops the class."


def read_merges(path: Path, labels: Collection[str]) -> dict[str, str]:
    """Each listed label's class, or "" to drop it. The old labels are in the column that holds most of `labels`."""
    known, spell = set(labels), speller(labels)
    with reading_table(path.open("rb"), str(path), _is_header, ADVICE) as table:
        # Each column goes by our name for it, if we have one.
        ours = {
            table.columns[place]: name for name in NEW_COLUMNS + OLD_COLUMNS for place in table.columns.places(name)
        }
        columns = [ours.get(name, name) for name in table.columns if len(table.columns.places(name)) == 1]
        if not columns:
            raise UserError(f"The columns of {path} have the same name. {ADVICE}")
        rows = [dict(zip(columns, row, strict=True)) for row in table.rows(*columns, known=known)]
    found = {name: len(known & {spell(row[name]) for row in rows}) for name in columns}
    if not any(found.values()):
        raise UserError(f"{path} names none of the data's classes: {name_some(sorted(known))}. Spell them the same.")
    candidates = [name for name in columns if name not in NEW_COLUMNS[:-2]] or columns
    old = max(candidates, key=lambda name: (found[name], name in OLD_COLUMNS))
    others = [name for name in columns if name != old]
    new = others[0] if len(others) == 1 else table.column([name for name in NEW_COLUMNS if name != old])
    if new not in others or not found[old]:
        raise UserError(f"It is not clear which columns of {path} hold the old and the new labels. {ADVICE}")
    merges: dict[str, str] = {}
    listed = {row[old] for row in rows}
    for row in rows:
        label = row[old] if spell(row[old]) in listed else spell(row[old])
        target = "" if is_missing(row[new]) and row[new] != row[old] else row[new]
        if label and merges.setdefault(label, target) != target:
            raise UserError(f"{path} turns {label} into both {merges[label]!r} and {target!r}. Keep one row.")
    return merges


def _is_header(columns: Columns) -> bool:
    return sum(map(bool, columns)) > 1 and bool(columns.first(NEW_COLUMNS + OLD_COLUMNS))
