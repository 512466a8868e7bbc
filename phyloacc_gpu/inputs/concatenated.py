"""One alignment file, whose loci are ranges of its columns, or of one sequence's bases."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.idle import refuse_idle
from phyloacc_gpu.formats.bed import Regions, read_regions
from phyloacc_gpu.formats.kinds import alignment_format
from phyloacc_gpu.formats.partitions import has_charsets
from phyloacc_gpu.formats.sequences import read_pieces
from phyloacc_gpu.formats.text import compact, plain_name
from phyloacc_gpu.inputs.catalogue import without_coordinates
from phyloacc_gpu.inputs.options import AlignmentOptions
from phyloacc_gpu.inputs.packed import CODES, Index
from phyloacc_gpu.inputs.ranges import as_counted, settled_by_layout
from phyloacc_gpu.model.locus import GAP, MISSING

_COLUMNS_AT_ONCE = 2**18


def pack_concatenated(options: AlignmentOptions, tips: Sequence[str], folder: Path, is_whole: bool) -> Index:
    """Without `input.bed`, the loci are a NEXUS file's own charsets, unless the alignment is wanted whole."""
    path, bed = options.alignment, options.bed
    if not bed and not is_whole and alignment_format(path) == "NEXUS" and has_charsets(path):
        bed = path
    regions = as_counted(read_regions(bed), options) if bed else None
    if regions is None or regions.format == "partitions":
        refuse_idle(options, ["input.reference"], "without ranges in BED or GFF that count a species' bases")
    row_of = {name: row for row, name in enumerate(tips)}
    sequences: dict[str, int] = {}
    with (folder / CODES).open("wb") as file:
        for name, codes in read_pieces(path, row_of):
            sequences[name] = 0
            file.write(codes)
        size = file.tell()
    present = [name for name in sequences if name in row_of]
    columns = size // max(len(present), 1)

    if regions is None:
        names, starts, ends = compact([plain_name(path).stem]), np.zeros(1, np.int64), np.array([columns])
    else:
        regions = _in_columns(regions, options, list(sequences), columns) if present else regions
        names, starts, ends = regions.names, regions.starts, regions.ends
    sequences |= zip(present, _loci_with_data(folder / CODES, len(present), columns, starts, ends), strict=True)
    chromosomes, rows = regions.chromosomes if regions else compact([""]), [row_of[name] for name in present]
    return Index(
        without_coordinates(names, ends - starts), starts, rows, columns, sequences, chromosomes, np.zeros_like(names)
    )


def _in_columns(regions: Regions, options: AlignmentOptions, names: list[str], columns: int) -> Regions:
    path, bed = options.alignment, options.bed or options.alignment
    if options.reference:
        if options.reference not in names:
            near = nearest(options.reference, names)
            raise InputError(f"input.reference: {path} has no '{options.reference}'. The nearest are {near}.")
        return _from_bases(regions, options, options.reference)
    regions = settled_by_layout(regions, options, columns)
    _require_inside(regions, options, columns, "columns")
    if regions.are_from_phastcons() and options.counted_from is None:
        gaps = (codes.count(GAP) for name, codes in read_pieces(path, names[:1]))
        if any(gaps):
            raise InputError(
                f"{bed} is named as phastCons does it, which counts the bases of the first sequence, {names[0]}, and "
                f"not the columns of {path}. If so, set input.reference={names[0]}. If these are columns, set "
                f"input.counted_from={int(regions.format == 'GFF')}."
            )
    return regions


def _require_inside(regions: Regions, options: AlignmentOptions, length: int, unit: str) -> None:
    if regions.ends.max() > length:
        first = np.argmax(regions.ends > length)
        raise InputError(
            f"{options.bed or options.alignment}, line {regions.lines[first]}: the range {regions.starts[first]}-"
            f"{regions.ends[first]} does not lie inside the {length:,} {unit} of {options.alignment}. Count from the "
            "alignment's start. Genome coordinates need a MAF."
        )


def _from_bases(regions: Regions, options: AlignmentOptions, reference: str) -> Regions:
    """A locus takes the insertions between its own bases."""
    wanted = np.unique([regions.starts, regions.ends - 1])
    column_of, columns, bases = np.zeros_like(wanted), 0, 0
    for _, codes in read_pieces(options.alignment, [reference]):
        own = columns + np.flatnonzero(np.frombuffer(codes, np.uint8) != GAP)
        inside = slice(*np.searchsorted(wanted, [bases, bases + len(own)]))
        column_of[inside] = own[wanted[inside] - bases]
        columns, bases = columns + len(codes), bases + len(own)
    regions_meant = settled_by_layout(regions, options, bases)
    if regions_meant is not regions:
        return _from_bases(regions_meant, options, reference)
    _require_inside(regions, options, bases, f"bases of {reference}")
    starts, lasts = (column_of[np.searchsorted(wanted, edges)] for edges in (regions.starts, regions.ends - 1))
    return regions._replace(starts=starts, ends=np.where(regions.ends > regions.starts, lasts + 1, starts))


def _loci_with_data(
    codes: Path, rows: int, columns: int, starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> Iterator[int]:
    """In each sequence. The edges of the loci, and of the pieces that are read, cut it in stretches."""
    pieces = [*range(0, ends.max(), _COLUMNS_AT_ONCE), ends.max()] if rows else []
    edges = np.unique(np.concatenate([pieces, starts, ends]))
    firsts, lasts, has_data = np.searchsorted(edges, starts), np.searchsorted(edges, ends), np.zeros(len(edges), bool)
    for row in range(rows):
        for start, end in itertools.pairwise(pieces):
            bases = np.fromfile(codes, np.uint8, end - start, offset=row * columns + start)
            bases &= MISSING
            stretches = slice(*np.searchsorted(edges, [start, end]))
            has_data[stretches] = np.minimum.reduceat(bases, edges[stretches] - start) != MISSING
        before = np.cumsum(has_data) - has_data
        yield int(np.count_nonzero(before[lasts] > before[firsts]))
