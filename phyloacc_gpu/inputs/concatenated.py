"""One FASTA file, whose loci are ranges of its columns."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.fasta import read_pieces
from phyloacc_gpu.formats.text import compact, plain_name
from phyloacc_gpu.inputs.catalogue import without_coordinates
from phyloacc_gpu.inputs.packed import CODES, Index
from phyloacc_gpu.model.locus import MISSING


class _Coverage:
    """Counts the loci in which a sequence has data, as its pieces pass. The loci's edges cut it into stretches."""

    def __init__(self, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> None:
        self._edges = np.unique(np.concatenate([[0], starts, ends]))
        self._firsts, self._ends = (np.searchsorted(self._edges, edges) for edges in (starts, ends))
        self._has_data, self._column = np.zeros(len(self._edges), bool), 0

    def add(self, codes: bytes) -> None:
        if codes:
            start, self._column = self._column, self._column + len(codes)
            stretches = slice(*np.searchsorted(self._edges, [start + 1, self._column]) - [1, 0])
            is_data = np.frombuffer(codes, np.uint8) & MISSING != MISSING
            self._has_data[stretches] |= np.logical_or.reduceat(is_data, np.maximum(self._edges[stretches] - start, 0))

    def end_sequence(self) -> int:
        before = np.cumsum(self._has_data) - self._has_data
        self._has_data[:], self._column = False, 0
        return int(np.count_nonzero(before[self._ends] > before[self._firsts]))


def pack_concatenated(path: Path, bed: Path | None, tips: Sequence[str], folder: Path) -> Index:
    regions = read_regions(bed) if bed else None
    row_of = {name: row for row, name in enumerate(tips)}
    coverage = _Coverage(regions.starts, regions.ends) if regions else _Coverage(np.array([0]), np.array([2**62]))
    sequences: dict[str, int] = {}
    with (folder / CODES).open("wb") as file:
        for name, pieces in itertools.groupby(read_pieces(path, row_of), lambda piece: piece[0]):
            for _, codes in pieces:
                coverage.add(codes)
                file.write(codes)
            sequences[name] = coverage.end_sequence()
        size = file.tell()
    rows = [row_of[name] for name in sequences if name in row_of]
    columns = size // max(len(rows), 1)

    if regions is None:
        catalogue = without_coordinates(compact([plain_name(path).stem]), np.array([columns]))
        return Index(catalogue, np.zeros(1, np.int64), rows, columns, sequences, compact([""]), compact([""]))
    if rows and regions.ends.max() > columns:
        first = np.argmax(regions.ends > columns)
        raise InputError(
            f"{bed}, line {regions.lines[first]}: the range {regions.starts[first]}-{regions.ends[first]} does not lie "
            f"inside the {columns:,} columns of {path}. With FASTA, give alignment columns, counted from 0 and "
            "without the end. Genome coordinates need a MAF."
        )
    catalogue = without_coordinates(regions.names, regions.ends - regions.starts)
    return Index(catalogue, regions.starts, rows, columns, sequences, regions.chromosomes, np.zeros_like(regions.names))
