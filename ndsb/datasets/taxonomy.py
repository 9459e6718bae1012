"""`--classes` for a model as it is: each class's group at a rank, and what the table says of each group."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ndsb.datasets.merges import NEW_COLUMNS, OLD_COLUMNS
from ndsb.errors import UserError
from ndsb.support.tables import Columns, Table, is_missing, reading_table, speller
from ndsb.support.wording import name_some

RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
NAME_COLUMNS = ("scientific_name", "latin_name")
WORMS_COLUMNS = ("aphia_id", "worms_id", "scientific_name_id", "worms", "lsid")
CARBON_COLUMNS = ("carbon", "carbon_formula", "carbon_group")
DIATOM, PROTIST = "diatom", "protist"
# Where the table has no column for carbon, a lineage that holds one of these tells the formula.
LINEAGES = {
    DIATOM: {"bacillariophyta", "bacillariophyceae", "coscinodiscophyceae", "mediophyceae", "fragilariophyceae"},
    PROTIST: {
        *("ciliophora", "dinoflagellata", "dinophyceae", "cryptophyta", "cryptophyceae", "haptophyta"),
        *("chlorophyta", "chrysophyceae", "dictyochophyceae", "raphidophyceae", "euglenozoa"),
    },
}
ADVICE = "Give it a column label, with the model's classes, and a column for each rank."
_WORMS_ID = re.compile(r"(?i)(?:urn:lsid:marinespecies\.org:taxname:|http\S+marinespecies\S+id=)?(\d[\d\s,.']*)")


class Taxon(NamedTuple):
    """A field is empty where the table does not say."""

    scientific_name: str
    rank: str
    worms_id: int | None
    lineage: dict[str, str]  # the name at each of RANKS that is known
    carbon: str  # DIATOM or PROTIST: whose formula applies


class Taxonomy(NamedTuple):
    groups: dict[str, str]  # for each of the model's classes, and each further label in the table
    taxa: dict[str, Taxon]  # for each group: the narrowest taxon that all its labels are
    unplaced: list[str]  # the model's classes that the table puts in no group, and that keep their names


def read_taxonomy(path: Path, classes: Sequence[str], rank: str | None = None) -> Taxonomy:
    """Without a `rank`, the groups are the table's new labels, if it has any."""
    spell = speller(classes)
    with reading_table(path.open("rb"), str(path), _is_header, ADVICE) as table:
        columns = [name for name in table.columns if len(table.columns.places(name)) == 1] or table.columns
        rows, taxa = [], []
        for cells in table.rows(*columns, known=set(classes)):
            rows.append(dict(zip(columns, cells, strict=True)))
            taxa.append(_taxon(table, rows[-1]))
    found = {name: len({spell(row[name]) for row in rows} & {*classes}) for name in columns}
    key = max(columns, key=lambda name: (found[name], _own(columns, OLD_COLUMNS) == name, name == "label"))
    if not found[key]:
        raise UserError(f"{path} names none of the model's classes: {name_some(list(classes))}. Spell them the same.")
    column = _own(columns, [rank]) if rank else _new_labels(columns, key)
    if not column:
        raise UserError(f"{path} has no single column {rank}. Give --rank one of these: {', '.join(columns)}.")

    groups: dict[str, str] = {}
    members: dict[str, list[Taxon]] = defaultdict(list)
    spellings: dict[str, str] = {}  # `Copepoda` and `copepoda` are one group.
    placed = set()
    ids = {taxon.scientific_name: taxon.worms_id for taxon in taxa if taxon.worms_id and taxon.scientific_name}
    for row, taxon in zip(rows, taxa, strict=True):
        if not (label := spell(row[key])):
            continue
        if column == key or is_missing(row[column]):
            group = label
        else:
            group = spellings.setdefault(" ".join(row[column].casefold().split()), row[column])
        if column == key or not is_missing(row[column]):
            placed.add(label)
        if groups.setdefault(label, group) != group:
            raise UserError(
                f"{path} puts {label} in both {groups[label]} and {group}. Keep one, or choose a wider rank."
            )
        members[group].append(_widened(taxon, column, ids) if column != key else taxon)
    return Taxonomy(
        {name: name for name in classes} | groups,
        {group: _in_common(own, ids) for group, own in members.items()},
        [name for name in classes if name not in placed],
    )


def _is_header(columns: Columns) -> bool:
    known = (*NEW_COLUMNS, *OLD_COLUMNS, *RANKS, *NAME_COLUMNS, *WORMS_COLUMNS, *CARBON_COLUMNS, "group", "category")
    return sum(map(bool, columns)) > 1 and bool(columns.first(known))


def _own(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The first of `names` that is among the columns, as the table spells it."""
    own = Columns(columns)
    return own[own.places(name)[0]] if (name := own.first(names)) else None


def _new_labels(columns: list[str], key: str) -> str:
    if _own([key], NEW_COLUMNS[:-2]):  # The model was trained with this table.
        return key
    facts = {_own(columns, names) for names in (NAME_COLUMNS, WORMS_COLUMNS, CARBON_COLUMNS)}
    others = [name for name in columns if name != key and name not in facts]
    if len(others) == 1:
        return others[0]
    is_lineage = len({*others} & {*RANKS}) > 1  # Then `class` is a rank like the others.
    return _own([name for name in others if not (is_lineage and name in RANKS)], NEW_COLUMNS) or key


def _taxon(table: Table, row: dict[str, str]) -> Taxon:
    def cell(names: Iterable[str]) -> str:
        found = row[column] if (column := _own(row, names)) else ""
        return "" if is_missing(found) else " ".join(found.split())

    if cell(["living"]).lower() in ("false", "no", "0"):
        return Taxon("", "", None, {}, "")
    # Alone, `class` is the model's class and no rank.
    lineage = {rank: cell([rank]).capitalize() for rank in RANKS if cell([rank]) and len({*row} & {*RANKS}) > 1}
    if "species" in lineage and " " not in lineage["species"]:
        lineage["species"] = f"{lineage['genus']} {lineage['species'].lower()}" if "genus" in lineage else ""
    lineage = {rank: name for rank, name in lineage.items() if name}
    name = cell(NAME_COLUMNS) or next(reversed(lineage.values()), "")
    name = name.capitalize() if name.islower() or name.isupper() else name
    rank = next((rank for rank, own in reversed(lineage.items()) if own == name), "")
    carbon = cell(CARBON_COLUMNS).lower().removesuffix("s")
    if not _own(row, CARBON_COLUMNS):
        names = {own.lower() for own in lineage.values()}
        carbon = next((formula for formula, signs in LINEAGES.items() if signs & names), "")
    elif carbon not in ("", DIATOM, PROTIST):
        raise table.mistake(f"there is no carbon formula {carbon!r}. Write {DIATOM} or {PROTIST}, or leave it empty")
    return Taxon(name, rank, _worms_id(table, cell(WORMS_COLUMNS)), lineage, carbon)


def _worms_id(table: Table, cell: str) -> int | None:
    """A spreadsheet may have made it 135336.0 or 135,336."""
    if not cell:
        return None
    if not (found := _WORMS_ID.fullmatch(cell)) or not re.fullmatch(r"\d+(\D\d{3})*([.,]00?)?", found[1]):
        raise table.mistake(f"{cell!r} is no WoRMS id. Write its AphiaID, as in 1080, or leave it empty")
    return int(re.sub(r"[.,]00?$|\D", "", found[1]))


def _widened(taxon: Taxon, rank: str, ids: dict[str, int]) -> Taxon:
    if rank not in taxon.lineage or rank == taxon.rank:
        return taxon
    lineage = {own: name for own, name in taxon.lineage.items() if RANKS.index(own) <= RANKS.index(rank)}
    return Taxon(lineage[rank], rank, ids.get(lineage[rank]), lineage, taxon.carbon)


def _in_common(members: list[Taxon], ids: dict[str, int]) -> Taxon:
    """An id goes only with the name that it was given for."""
    first = members[0]
    carbon = first.carbon if all(own.carbon == first.carbon for own in members) else ""
    lineage = {rank: name for rank, name in first.lineage.items() if all(m.lineage.get(rank) == name for m in members)}
    if len({own.scientific_name for own in members}) == 1:
        stated = {own.worms_id for own in members}
        stated -= {None} if first.scientific_name else set()
        return Taxon(first.scientific_name, first.rank, stated.pop() if len(stated) == 1 else None, lineage, carbon)
    rank, name = next(reversed(lineage.items()), ("", ""))
    return Taxon(name, rank, ids.get(name), lineage, carbon)
