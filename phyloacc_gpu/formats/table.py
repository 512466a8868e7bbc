"""Tab-separated tables. None and NaN are written as NA, and text stays text in a spreadsheet."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.decimals import number_rows, number_text

Cell = str | int | float | np.generic | None
Columns = Mapping[str, NDArray[Any]]

_ROWS_AT_A_TIME = 4096
_NEEDS_QUOTES = re.compile('["\t\r\n]')


def write_table(path: Path, rows: Iterable[dict[str, Cell]]) -> None:
    """The first row's keys are the header."""
    rows = iter(rows)
    first = next(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(line(first))
        file.writelines(line(row.values()) for row in itertools.chain([first], rows))


def write_columns(path: Path, columns: Columns, preamble: str = "") -> None:
    """Like `write_table`, and several times faster."""
    starts = range(0, max(len(next(iter(columns.values()))), 1), _ROWS_AT_A_TIME)
    blocks = ({name: values[start : start + _ROWS_AT_A_TIME] for name, values in columns.items()} for start in starts)
    write_blocks(path, blocks, preamble)


def write_blocks(path: Path, blocks: Iterable[Columns], preamble: str = "") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            if not number:
                file.write(preamble + line(block))
            file.write("\n".join([*joined_rows(block.values()), ""]))


def joined_rows(columns: Iterable[NDArray[Any]]) -> Iterable[str]:
    """Without line ends."""
    remembered = functools.lru_cache(maxsize=256, typed=True)(_text)  # most columns of text have few values
    parts: list[Iterable[str]] = []
    for kind, neighbours in itertools.groupby(columns, lambda column: column.dtype.kind):
        if kind == "f":
            parts.append(number_rows(np.stack(list(neighbours), axis=1, dtype=float)))
        else:
            parts += [map(str if kind in "iu" else remembered, column.tolist()) for column in neighbours]
    return map("\t".join, zip(*parts, strict=True))


def line(cells: Iterable[Cell]) -> str:
    return "\t".join(map(_text, cells)) + "\n"


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            cell = "'" + cell  # a spreadsheet would run it as a formula
        return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
    return "NA" if cell is None else number_text(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
