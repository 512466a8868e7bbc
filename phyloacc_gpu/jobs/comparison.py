"""The calls of several runs side by side, a locus at a time. Cells are copied as loci.tsv has them."""

import contextlib
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from phyloacc_gpu.formats.table import line
from phyloacc_gpu.model.hypotheses import MODEL_NAMES

Cells = tuple[bytes, ...]

_COLUMNS = ("status", "best_model", "log_bf1", "log_bf1_se", "log_bf2", "log_bf3", "q_value", "q_value_any")
_CALL, _LOG_BF1 = _COLUMNS.index("best_model"), _COLUMNS.index("log_bf1")
_MODELS = [name.encode() for name in MODEL_NAMES]
_NA = b"NA"
_ABSENT = (_NA,) * len(_COLUMNS)
_FIRST_CELL = re.compile(rb'(?:"[^"]*")+|[^\t]*')


def write_comparison(path: Path, tables: Mapping[str, Path]) -> list[Counter[str]]:
    """`tables` has each run's loci.tsv, by the run's name. Returns how often each run made each call, or NA."""
    header = ["locus", *(f"runs_{model.lower()}" for model in MODEL_NAMES), "agree", "log_bf1_min", "log_bf1_max"]
    totals: list[Counter[bytes]] = [Counter() for _ in tables]
    with contextlib.ExitStack() as stack, path.open("wb") as file:
        readers = [_Reader(stack.enter_context(table.open("rb"))) for table in tables.values()]
        file.write(line([*header, *(f"run{name}_{column}" for name in tables for column in _COLUMNS)]).encode())
        for locus, runs in _side_by_side(readers):
            file.write(b"\t".join([locus, *_overview(runs), *itertools.chain(*runs)]) + b"\n")
            for total, cells in zip(totals, runs, strict=True):
                total[cells[_CALL]] += cells is not _ABSENT
    return [Counter({call.decode(): count for call, count in total.items()}) for total in totals]


def _overview(runs: Sequence[Cells]) -> list[bytes]:
    calls = [cells[_CALL] for cells in runs]
    counts = [calls.count(model) for model in _MODELS]
    agree = b"yes" if max(counts) == len(runs) else b"no" if any(counts) else _NA
    factors = sorted((cells[_LOG_BF1] for cells in runs if cells[_LOG_BF1] != _NA), key=float) or [_NA]
    return [*(b"%d" % count for count in counts), agree, factors[0], factors[-1]]


class _Reader:
    """Splits no more of a row than is compared. Up to there, only the locus's name is free text."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        places = list(map(file.readline().decode().rstrip().split("\t").index, _COLUMNS))
        self._pick, self._splits = operator.itemgetter(*places), max(places) + 1

    def read(self) -> tuple[bytes, Cells] | None:
        if not (text := self.file.readline()):
            return None
        while b'"' in text and text.count(b'"') % 2 and (more := self.file.readline()):  # a line end inside quotes
            text += more
        locus = _FIRST_CELL.match(text)[0]  # type: ignore[index]
        return locus, self._pick(text[len(locus) :].split(b"\t", self._splits))

    def cells_at(self, offset: int) -> Cells:
        self.file.seek(offset)
        return self.read()[1]  # type: ignore[index]

    def places(self) -> Iterator[tuple[bytes, int]]:
        """The name and the offset of each row that is left."""
        offset = self.file.tell()
        while row := self.read():
            yield row[0], offset
            offset = self.file.tell()


def _side_by_side(readers: list[_Reader]) -> Iterator[tuple[bytes, list[Cells]]]:
    """Nothing is held in memory for as long as the runs list the same loci."""
    while True:
        offsets = [reader.file.tell() for reader in readers]
        rows = [row for reader in readers if (row := reader.read())]
        if len(rows) < len(readers) or len({locus for locus, _ in rows}) > 1:
            break
        yield rows[0][0], [cells for _, cells in rows]
    for reader, offset in zip(readers, offsets, strict=True):
        reader.file.seek(offset)
    yield from _by_name(readers)


def _by_name(readers: list[_Reader]) -> Iterator[tuple[bytes, list[Cells]]]:
    """In the order in which the loci first appear. Only their names and their places in the files are held."""
    number_of: dict[bytes, int] = {}
    offsets = np.zeros((0, len(readers)), np.int64)
    for run, reader in enumerate(readers):
        pairs = ((number_of.setdefault(locus, len(number_of)), offset) for locus, offset in reader.places())
        numbers, places = np.fromiter(pairs, np.dtype((np.int64, 2))).T
        offsets.resize((len(number_of), len(readers)), refcheck=False)
        offsets[numbers, run] = places
    for locus, row in zip(number_of, offsets, strict=True):
        yield locus, [reader.cells_at(at) if at else _ABSENT for reader, at in zip(readers, row.tolist(), strict=True)]
