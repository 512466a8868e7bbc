"""Alignments of any form, converted once to a file of codes from which any locus can be read at once."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.inputs.catalogue import Catalogue
from phyloacc_gpu.model.locus import MISSING

CODES = "codes.bin"


@dataclass(frozen=True)
class Index:
    """Where each locus lies in the file of codes, and what the conversion found.

    The file has rows for the tips in `rows`. A locus's first row is at its offset, and the next `stride` bytes on, or
    directly after it if the stride is 0. `sequences` has every name met, and for a tip, the number of loci whose file
    or blocks have data for it. `faults` gives the status of each locus that could not be read. `regions` is column 1
    of the BED file, if there is one.
    """

    catalogue: Catalogue
    offsets: NDArray[np.int64]
    rows: list[int]
    stride: int
    sequences: dict[str, int]
    regions: list[str]
    faults: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        loci = self.catalogue
        np.save(folder / "numbers.npy", [loci.lengths, loci.starts, loci.ends, self.offsets])
        rest = [loci.names, loci.chromosomes, self.regions, self.rows, self.stride, self.sequences, self.faults]
        (folder / "index.json").write_text(json.dumps(rest), encoding="utf-8")


def load_index(folder: Path) -> Index:
    lengths, starts, ends, offsets = np.load(folder / "numbers.npy")
    names, chromosomes, regions, rows, stride, sequences, faults = json.loads((folder / "index.json").read_bytes())
    catalogue = Catalogue(names, lengths, list(map(sys.intern, chromosomes)), starts, ends)
    return Index(catalogue, offsets, rows, stride, sequences, list(map(sys.intern, regions)), faults)


def packed_offsets(lengths: NDArray[np.int64], tips: int) -> NDArray[np.int64]:
    """For loci that were written whole, one after another."""
    return (np.cumsum(lengths) - lengths) * tips


@dataclass(frozen=True)
class PackedAlignments:
    folder: Path
    index: Index
    tips: int

    @contextlib.contextmanager
    def reader(self) -> Iterator[Callable[[int], NDArray[np.uint8]]]:
        """Gives a locus's codes, with a row per tip. The file is not mapped, since mapped pages count as memory."""
        index, rows = self.index, np.array(self.index.rows, int)

        def read(locus: int) -> NDArray[np.uint8]:
            start, length = int(index.offsets[locus]), int(index.catalogue.lengths[locus])
            if index.stride:
                starts = range(start, start + len(rows) * index.stride, index.stride)
                data = b"".join([os.pread(descriptor, length, start) for start in starts])
            else:
                data = os.pread(descriptor, length * len(rows), start)
            codes = np.full((self.tips, length), MISSING, np.uint8)
            codes[rows] = np.frombuffer(data, np.uint8).reshape(len(rows), length)
            return codes

        with (self.folder / CODES).open("rb", buffering=0) as file:
            descriptor = file.fileno()
            yield read
