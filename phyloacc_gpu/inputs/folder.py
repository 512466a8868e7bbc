"""A folder with an alignment file for each locus."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.messages import nearest_of_many, progress
from phyloacc_gpu.common.options import Paths
from phyloacc_gpu.formats.sequences import AlignmentError, has_data, read_sequences
from phyloacc_gpu.formats.text import Texts, compact, plain_name
from phyloacc_gpu.inputs.catalogue import Catalogue, without_coordinates
from phyloacc_gpu.inputs.options import AlignmentOptions
from phyloacc_gpu.inputs.packed import CODES, Index, packed_offsets
from phyloacc_gpu.inputs.ranges import genome_ranges
from phyloacc_gpu.model.locus import MISSING

log = logging.getLogger(__name__)

_FAULTS_SHOWN = 10


def locus_names(paths: Paths, root: Path) -> Texts:
    """The files' names without their suffixes, and with their subfolders if that is needed to tell them apart."""
    names = compact(plain_name(path).stem for path in paths)
    if len(set(names)) < len(names):
        names = compact(plain_name(path).relative_to(root).with_suffix("").as_posix() for path in paths)
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{root}: {uses} files are named {name}, but for their suffixes. Keep one.")
    return names


def pack_folder(paths: Paths, options: AlignmentOptions, tips: Sequence[str], folder: Path) -> Index:
    """A file that cannot be read spoils only its own locus."""
    names, lengths = locus_names(paths, options.alignment), np.zeros(len(paths), np.int64)
    catalogue = _with_coordinates(names, lengths, options) if options.bed else without_coordinates(names, lengths)

    is_tip = set(tips)
    sequences: Counter[str] = Counter()
    faults, unread = np.zeros_like(names), 0
    with (folder / CODES).open("wb") as file:
        for locus, path in enumerate(progress("Reading loci", paths, " files")):
            try:
                found = read_sequences(path, is_tip)
            except InputError as error:
                faults[locus] = error.status if isinstance(error, AlignmentError) else "unreadable"
                if (unread := unread + 1) == len(paths):
                    raise InputError(f"No file in {path.parent} can be read. The last is {error}") from error
                if unread <= _FAULTS_SHOWN:
                    log.warning("Skipping %s", error)
            else:
                sequences.update({name: int(has_data(codes)) for name, codes in found.items()})
                lengths[locus] = length = max(map(len, found.values()))
                absent = bytes([MISSING]) * length
                file.write(b"".join([found.get(tip, absent) for tip in tips]))
    offsets = packed_offsets(lengths, len(tips))
    return Index(catalogue, offsets, list(range(len(tips))), 0, sequences, catalogue.chromosomes, faults)


def _with_coordinates(names: Texts, lengths: NDArray[np.int64], options: AlignmentOptions) -> Catalogue:
    bed, regions = options.bed, genome_ranges(options)
    line_of = {name: line for line, name in enumerate(regions.names)}
    lines = np.fromiter((line_of.get(name, -1) for name in names), np.int64)
    if lines.max() < 0:
        raise InputError(
            f"{bed}: no name in its column 4 is that of a file. The nearest to '{names[0]}' are "
            f"{nearest_of_many(names[0], regions.names)}. With a folder of FASTA files, a BED file only gives "
            "the loci's genome coordinates, and may be left out."
        )
    if lacking := np.count_nonzero(lines < 0):
        log.warning("%s lacks %s loci, which have no coordinates.", bed, f"{lacking:,}")
    chromosomes = compact(regions.chromosomes[line] if line >= 0 else "" for line in lines)
    starts, ends = (np.append(edges, -1)[lines] for edges in (regions.starts, regions.ends))
    return Catalogue(names, lengths, chromosomes, starts, ends)
