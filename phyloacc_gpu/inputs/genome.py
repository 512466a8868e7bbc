"""A genome alignment in MAF files, whose loci are ranges of the reference's chromosomes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import progress, some
from phyloacc_gpu.formats.bed import Regions, read_regions
from phyloacc_gpu.formats.maf import STRANGER, Piece, read_maf
from phyloacc_gpu.inputs.catalogue import Catalogue
from phyloacc_gpu.inputs.fragments import FRAGMENT, FragmentHeap, cut_fragments
from phyloacc_gpu.inputs.packed import CODES, Index, packed_offsets
from phyloacc_gpu.model.locus import MISSING

MAX_SPAN = 1_000_000
"""A longer element is not cut out. It could not be fitted, and would slow the search for all those inside it."""

_CODES_AT_ONCE = 2**25


class _Elements:
    """Finds the elements that overlap ranges of the genome. The chromosomes are laid end to end."""

    def __init__(self, regions: Regions) -> None:
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(regions.chromosomes))}
        self._length = int(regions.ends.max()) + 1
        origins = np.fromiter(map(self.numbers.get, regions.chromosomes), np.int64) * self._length
        spans = regions.ends - regions.starts
        usable = np.flatnonzero((spans > 0) & (spans <= MAX_SPAN))
        self._loci = usable[np.argsort((origins + regions.starts)[usable], kind="stable")]
        self._starts, self._ends = (origins + regions.starts)[self._loci], (origins + regions.ends)[self._loci]
        self._reach = np.maximum.accumulate(self._ends)

    def overlapping(
        self, chromosomes: NDArray[np.int64], starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Pairs of a range and a locus, in the order of the ranges. The chromosome -1 has no elements."""
        starts, ends = (chromosomes * self._length + np.clip(edge, 0, self._length - 1) for edge in (starts, ends))
        firsts = np.searchsorted(self._reach, starts, side="right")
        counts = np.maximum(np.searchsorted(self._starts, ends) - firsts, 0)
        ranges = np.repeat(np.arange(len(starts)), counts)
        elements = np.arange(len(ranges)) + (firsts + counts - np.cumsum(counts))[ranges]
        overlaps = self._ends[elements] > starts[ranges]
        return ranges[overlaps], self._loci[elements[overlaps]]


class _Scan:
    """One pass over the blocks, which notes the names that it meets."""

    def __init__(self, regions: Regions, tips: Sequence[str], reference: str) -> None:
        self._regions, self._elements, self._tips, self._reference = regions, _Elements(regions), len(tips), reference
        self.species = list(dict.fromkeys([*tips, reference]))
        self.is_seen = np.zeros(len(self.species) + 1, bool)  # the last stands for all strangers
        self.strangers: dict[int, str] = {}
        self.chromosomes: dict[str, int] = {}

    def fragments(self, piece: Piece) -> Iterator[tuple[NDArray[np.void], NDArray[np.uint8]]]:
        rows, regions = piece.rows, self._regions
        self._note_species(piece)
        anchors = np.flatnonzero((rows["species"] == self.species.index(self._reference)) & rows["has_bases"])
        _, firsts, which = np.unique(rows["source_hash"][anchors], return_index=True, return_inverse=True)
        chromosomes = np.array([self._chromosome(piece.source(row)) for row in anchors[firsts]], int)[which]
        starts, ends = rows["start"][anchors], rows["start"][anchors] + rows["size"][anchors]
        ranges, loci = self._elements.overlapping(chromosomes, starts, ends)

        fragments, origins = np.empty(len(loci), FRAGMENT), regions.starts[loci]
        fragments["locus"] = loci
        fragments["start"] = np.maximum(starts[ranges], origins) - origins
        fragments["end"] = np.minimum(ends[ranges], regions.ends[loci]) - origins
        fragments["is_copy"] = (np.diff(rows["first"][anchors], prepend=-1) == 0)[ranges]
        # Many elements may overlap, so a piece can give far more codes than it has bytes.
        batch = np.cumsum(fragments["end"] - fragments["start"]) * self._tips // _CODES_AT_ONCE
        for pairs in np.split(np.arange(len(loci)), np.flatnonzero(np.diff(batch)) + 1):
            part = fragments[pairs]
            part["columns"], codes = cut_fragments(
                piece, anchors[ranges[pairs]], origins[pairs], regions.ends[loci[pairs]], self._tips
            )
            yield part, codes

    def _note_species(self, piece: Piece) -> None:
        self.is_seen[piece.rows["species"][piece.rows["has_bases"]]] = True
        strangers = np.flatnonzero(piece.rows["species"] == STRANGER)
        hashes, firsts = np.unique(piece.rows["genome_hash"][strangers], return_index=True)
        for value, row in zip(hashes.tolist(), strangers[firsts], strict=True):
            if value not in self.strangers:
                self.strangers[value] = piece.source(row).partition(".")[0]

    def _chromosome(self, source: str) -> int:
        """The BED file may name it with or without the species."""
        name, numbers = source.removeprefix(f"{self._reference}."), self._elements.numbers
        self.chromosomes[name] = numbers.get(name, numbers.get(source, -1))
        return self.chromosomes[name]


def pack_genome(paths: Sequence[Path], bed: Path, reference: str | None, tips: Sequence[str], folder: Path) -> Index:
    regions = read_regions(bed, is_genomic=True)
    reference = reference or _first_species(paths, tips)
    scan, heap = _Scan(regions, tips, reference), FragmentHeap(folder / "fragments", len(tips))
    with progress("Reading MAF", unit="B") as bar:
        for path in paths:
            for piece in read_maf(path, scan.species):
                for fragments, codes in scan.fragments(piece):
                    heap.add(fragments, codes)
                bar.update(len(piece.data))

    place = paths[0] if len(paths) == 1 else paths[0].parent
    names = [name for name, is_seen in zip(scan.species, scan.is_seen, strict=False) if is_seen]
    names += sorted(scan.strangers.values())
    if not scan.chromosomes:
        raise InputError(f"input.reference: {place} has no '{reference}'. The nearest are {nearest(reference, names)}.")
    if max(scan.chromosomes.values()) < 0:
        raise InputError(
            f"{bed}: none of its chromosomes, such as '{regions.chromosomes[0]}', is one of {reference} in {place}, "
            f"which has {some(list(scan.chromosomes))}. Use the same names in both files, or set input.reference."
        )
    if heap.is_empty():
        raise InputError(
            f"{bed}: no element overlaps a block of {place}. Give coordinates in the genome of {reference}, in the "
            "same assembly, or set input.reference."
        )
    lengths, loci_with_tip = np.zeros(len(regions.names), np.int64), np.zeros(len(tips), np.int64)
    with (folder / CODES).open("wb") as file:
        for locus, codes in heap.joined():
            lengths[locus] = codes.shape[1]
            loci_with_tip += (codes & MISSING != MISSING).any(axis=1)
            file.write(codes.data)
    faults = np.zeros_like(regions.names)
    for locus in np.flatnonzero(lengths == 0).tolist():
        faults[locus] = "too_long" if regions.ends[locus] - regions.starts[locus] > MAX_SPAN else "not_aligned"
    catalogue = Catalogue(regions.names, lengths, regions.chromosomes, regions.starts, regions.ends)
    counts = dict(zip(tips, loci_with_tip.tolist(), strict=True))
    sequences = {name: counts.get(name, 0) for name in names}
    return Index(
        catalogue, packed_offsets(lengths, len(tips)), list(range(len(tips))), 0, sequences, regions.chromosomes, faults
    )


def _first_species(paths: Sequence[Path], tips: Sequence[str]) -> str:
    for path in paths:
        for piece in read_maf(path, tips):
            if len(piece.rows):
                species = piece.rows["species"][0]
                return piece.source(0).partition(".")[0] if species == STRANGER else tips[species]
    raise InputError(f"{paths[0]}: found no alignment blocks. Check that the file is whole MAF.")
