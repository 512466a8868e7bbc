"""Tab-separated tables."""

import csv
import itertools
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

Cell = str | int | float | np.generic | None


def write_table(path: Path, rows: Iterable[dict[str, Cell]]) -> None:
    """The first row's keys are the header. None and NaN are written as NA."""
    rows = iter(rows)
    first = next(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(first)
        writer.writerows(map(_text, row.values()) for row in itertools.chain([first], rows))


def _text(cell: Cell) -> str:
    if isinstance(cell, float | np.floating):
        return "NA" if math.isnan(cell) else f"{cell:.4f}" if math.fabs(cell) >= 1 else f"{cell:.4g}"
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")):
        return "'" + cell  # a spreadsheet would run it as a formula
    return "NA" if cell is None else str(cell)
