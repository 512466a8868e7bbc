"""The user's table of traits, and that of the branches on which they arose."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.traits.sheet import Sheet, folded, read_sheet
from phyloacc_gpu.traits.trait import CATEGORIES, DOWN, NUMBER, UP, YES, YES_OR_NO, Trait
from phyloacc_gpu.traits.values import answer, is_value, read_values

log = logging.getLogger(__name__)

_TABLE = "Put a species on each row, and a trait in each further column, under its name."
_BRANCHES = "Expected the columns trait and branch, with the names of species.tre."
_MISSPELT = 0.8
"""The likeness, by difflib, at which an unknown name is taken for a slip."""


class _Names:
    """The tree's branches by name. A table may have other capitals, and spaces for underscores."""

    def __init__(self, species: SpeciesTree) -> None:
        uses = Counter(map(_plain, species.names))
        self._exact = {name: branch for branch, name in enumerate(species.names)}
        self._loose = {_plain(name): branch for name, branch in self._exact.items() if uses[_plain(name)] == 1}

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(_plain(name)))

    def has(self, name: str) -> bool:
        return self.find(name) is not None


def _plain(name: str) -> str:
    return folded(name).replace(" ", "_")


def read_traits(
    table: Path | None, branches: Path | None, species: SpeciesTree, chosen: Sequence[str] | None = None
) -> list[Trait]:
    """A trait may be in either file, or in both."""
    names = _Names(species)
    sheet = read_sheet(table, names.has, _TABLE) if table else None
    columns = _columns(sheet, table) if sheet and table else {}
    given = _read_branches(branches, species, names, list(columns)) if branches else {}
    offered = list(columns | given)
    for name in set(chosen or ()) - set(offered):
        raise InputError(f"traits: there is no trait '{name}'. The nearest are {nearest(name, offered)}.")

    traits = {name: Trait(name, YES_OR_NO, {}) for name in offered if chosen is None or name in chosen}
    if sheet and table:
        branch_of = _branch_of_each_line(sheet, species, names, table)
        for name in traits.keys() & columns.keys():
            cells = {line: sheet.rows[line][columns[name]] for line in branch_of}
            kind, values = read_values(cells, name, table, sheet.delimiter)
            traits[name] = Trait(name, kind, _of_tips(values, branch_of, species, f"{table}: {name}"))
    return [_with_branches(trait, given[name]) if name in given else trait for name, trait in traits.items()]


def _columns(sheet: Sheet, path: Path) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, heading in enumerate(sheet.headings):
        filled = [cells[column] for cells in sheet.rows.values() if cells[column]]
        if column == sheet.key or (not heading and (column < sheet.key or not filled)):  # such as pandas' row numbers
            continue
        if not heading:
            raise InputError(
                f"{path}: column {column + 1} holds '{filled[0][:80]}', but has no heading. Name it, or, if a cell "
                f"before it has a '{sheet.delimiter}' in it, put that cell in quotation marks."
            )
        if folded(heading) in map(folded, columns):
            raise InputError(f"{path}: two columns are called {heading}. Give each a name of its own.")
        columns[heading] = column
    if all(is_value(heading) and not heading.isalpha() for heading in columns):
        raise InputError(f"{path}: found no names of traits above the species. {_TABLE}")
    return columns


def _branch_of_each_line(sheet: Sheet, species: SpeciesTree, names: _Names, path: Path) -> dict[int, int]:
    """A table may hold more species than the tree, but a slip of the pen must not pass for one of those."""
    labels = {line: cells[sheet.key] for line, cells in sheet.rows.items() if cells[sheet.key]}
    branch_of = {line: branch for line, label in labels.items() if (branch := names.find(label)) is not None}
    has_row = species.clades([species.names[branch] for branch in branch_of.values()], "table")
    absent = {_plain(species.names[tip]): species.names[tip] for tip in species.tips if not has_row[tip]}
    unknown = {_plain(label): line for line, label in labels.items() if line not in branch_of}
    for plain, name in absent.items():
        for slip in difflib.get_close_matches(plain, unknown, 1, _MISSPELT):
            raise InputError(
                f"{path}, line {unknown[slip]}: the tree has no '{labels[unknown[slip]]}', and the table has no "
                f"{name}. If they are one species, write it as the tree does. If not, add a row for {name} with NA."
            )
    if unknown:
        strangers = some([labels[line] for line in unknown.values()])
        log.warning("%s: the run's tree lacks %d of its species, which are left out: %s", path, len(unknown), strangers)
    if absent:
        log.warning("%s has no row for %d species, which are gaps: %s", path, len(absent), some(list(absent.values())))
    return branch_of


def _of_tips(values: dict[int, Any], branch_of: dict[int, int], species: SpeciesTree, place: str) -> dict[int, Any]:
    """A clade's row stands for those of its species that have no row of their own."""
    line_of: dict[int, int] = {}
    for line, value in values.items():
        if values[first := line_of.setdefault(branch_of[line], line)] != value:
            name = species.names[branch_of[line]]
            raise InputError(f"{place} has two values for {name}, on lines {first} and {line}. Keep one.")
    of_branch = dict.fromkeys(branch_of.values()) | {branch: values[line] for branch, line in line_of.items()}
    for branch in reversed(range(species.root)):
        of_branch.setdefault(branch, of_branch.get(species.parents[branch]))
    return {tip: of_branch[tip] for tip in species.tips.tolist() if of_branch[tip] is not None}


_Given = dict[int, tuple[str, str]]
"""For each branch, what its row says that the trait became, and where that row is."""


def _read_branches(path: Path, species: SpeciesTree, names: _Names, known: list[str]) -> dict[str, _Given]:
    sheet = read_sheet(path, names.has, _BRANCHES)
    headings = [re.sub(r"\W", "", heading.casefold()) for heading in sheet.headings]
    if not {"trait", "branch"} <= set(headings):
        raise InputError(f"{path}: has the columns {some(sheet.headings)}. {_BRANCHES}")
    spellings = {folded(name): name for name in known}
    given: dict[str, _Given] = {}
    for line, cells in sheet.rows.items():
        row, place = dict(zip(headings, cells, strict=True)), f"{path}, line {line}"
        if (branch := names.find(row["branch"])) is None:
            near = nearest(row["branch"], species.names)
            raise InputError(f"{place}: the tree has no branch '{row['branch']}'. The nearest names are {near}.")
        if not (trait := row["trait"].removeprefix("'")):
            raise InputError(f"{place}: names no trait. {_BRANCHES}")
        given.setdefault(spellings.setdefault(folded(trait), trait), {})[branch] = row.get("became", ""), place
    return given


def _with_branches(trait: Trait, rows: _Given) -> Trait:
    if not trait.values:  # it is in no table, so its rows alone tell its kind
        words = {folded(became) for became, _ in rows.values() if became and answer(became) != YES}
        trait = replace(trait, kind=YES_OR_NO if not words else NUMBER if words <= {UP, DOWN} else CATEGORIES)
    categories = trait.values.values() or [became for became, _ in rows.values() if became]
    allowed = {YES_OR_NO: [YES], NUMBER: [UP, DOWN], CATEGORIES: sorted(set(map(str, categories)))}[trait.kind]
    given, spellings = {}, {folded(word): word for word in allowed}
    for branch, (became, place) in rows.items():
        word = (answer(became or YES) or became) if trait.kind == YES_OR_NO else became
        if folded(word) not in spellings:
            raise InputError(f"{place}: for {trait.name}, the column 'became' must hold {' or '.join(allowed)}.")
        given[branch] = spellings[folded(word)]
    return replace(trait, given=given)
