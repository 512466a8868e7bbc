"""Alignments of any form, converted once to a file of codes from which any locus can be read at once."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.inputs.catalogue import AnyTexts, Catalogue, StoredTexts, store_texts
from phyloacc_gpu.model.locus import MISSING, starts_of

CODES = "codes.bin"
READ_THROUGH = 512
"""Loci that lie at most so many bytes apart are read together."""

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

    def read(self, loci: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The codes, with a row for each site, and the row at which each locus starts.

        The file is not mapped, since mapped pages count as memory.
        """
        index, rows = self.index, np.array(self.index.rows, np.int64)
        offsets, lengths = index.offsets[loci], index.catalogue.lengths[loci]
        ends = offsets + lengths * (1 if index.stride else len(rows))
        begins_span = np.concatenate([[True], (offsets[1:] < offsets[:-1]) | (offsets[1:] > ends[:-1] + READ_THROUGH)])
        span_of, span_offsets = begins_span.cumsum() - 1, offsets[begins_span]
        span_sizes = np.maximum.reduceat(ends, np.flatnonzero(begins_span)) - span_offsets
        shifts = range(0, len(rows) * index.stride, index.stride) if index.stride else [0]
        spans = list(zip(span_sizes.tolist(), span_offsets.tolist(), strict=True))
        with (self.folder / CODES).open("rb", buffering=0) as file:
            data = b"".join([os.pread(file.fileno(), size, at + shift) for shift in shifts for size, at in spans])
        if len(data) != len(shifts) * span_sizes.sum():
            raise InputError(f"{self.folder / CODES} changed while it was read. Repeat the command.")
        places, starts = starts_of(span_sizes)[span_of] + offsets - span_offsets[span_of], starts_of(lengths)
        strides = np.full_like(lengths, span_sizes.sum()) if index.stride else lengths
        codes = np.full((starts[-1], self.tips), MISSING, np.uint8)
        _transpose(np.frombuffer(data, np.uint8), places, strides, rows, starts, codes)
        return codes, starts


@entry_point
def _transpose(
    data: NDArray[np.uint8],
    places: NDArray[np.int64],
    strides: NDArray[np.int64],
    rows: NDArray[np.int64],
    starts: NDArray[np.int64],
    codes: NDArray[np.uint8],
) -> None:
    for locus in range(len(places)):
        own = codes[starts[locus] : starts[locus + 1]]
        for row in range(len(rows)):
            sequence, tip = data[places[locus] + row * strides[locus] :], np.uint64(rows[row])
            for site in range(len(own)):
                own[site, tip] = sequence[site]
