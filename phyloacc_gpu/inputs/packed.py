"""Alignments of any form, converted once to a file of codes from which any locus can be read at once."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.inputs.catalogue import AnyTexts, Catalogue, StoredTexts, store_texts
from phyloacc_gpu.model.locus import MISSING

CODES = "codes.bin"
_TEXT_FILES = ("names.jsonl", "chromosomes.jsonl", "regions.jsonl", "faults.jsonl")


@dataclass(frozen=True)
class Index:
    """Where each locus lies in the file of codes, and what the conversion found.

    The file has rows for the tips in `rows`. A locus's first row is at its offset, and the next `stride` bytes on, or
    directly after it if the stride is 0. `sequences` has every name met, and for a tip, the number of loci whose file
    or blocks have data for it. `regions` is column 1 of the BED file, if there is one. `faults` gives the status
    of each locus that could not be read, and "" for the others.
    """

    catalogue: Catalogue
    offsets: NDArray[np.int64]
    rows: list[int]
    stride: int
    sequences: dict[str, int]
    regions: AnyTexts
    faults: AnyTexts

    def save(self, folder: Path) -> None:
        loci = self.catalogue
        np.save(folder / "numbers.npy", [loci.lengths, loci.starts, loci.ends, self.offsets])
        (folder / "layout.json").write_text(json.dumps([self.rows, self.stride, self.sequences]), encoding="utf-8")
        for name, texts in zip(_TEXT_FILES, (loci.names, loci.chromosomes, self.regions, self.faults), strict=True):
            store_texts(folder / name, texts)


def load_index(folder: Path) -> Index:
    lengths, starts, ends, offsets = np.load(folder / "numbers.npy")
    rows, stride, sequences = json.loads((folder / "layout.json").read_bytes())
    names, chromosomes, regions, faults = (StoredTexts(folder / name, len(lengths)) for name in _TEXT_FILES)
    return Index(
        Catalogue(names, lengths, chromosomes, starts, ends), offsets, rows, stride, sequences, regions, faults
    )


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
