"""What the numbers in `input.bed` mean. A table of starts and ends looks like BED, whichever way it counts."""

import logging

import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.bed import Regions, read_regions
from phyloacc_gpu.inputs.options import AlignmentOptions

log = logging.getLogger(__name__)


def genome_ranges(options: AlignmentOptions) -> Regions:
    assert options.bed is not None
    regions = as_counted(read_regions(options.bed, is_genomic=True), options)
    if regions.format == "partitions":
        raise InputError(
            f"{options.bed} holds partitions, which count the columns of one concatenated file. For "
            f"{options.alignment}, give genome coordinates as BED or GFF."
        )
    return regions


def as_counted(regions: Regions, options: AlignmentOptions) -> Regions:
    """By `input.counted_from`."""
    if regions.format != "BED":
        if options.counted_from == 0:
            raise InputError(f"input.counted_from=0: {options.bed} is {regions.format}, counted from 1. Leave it out.")
        return regions
    if options.counted_from != 1:
        return regions
    if regions.starts.min() == 0:
        line = regions.lines[regions.starts.argmin()]
        raise InputError(f"{options.bed}, line {line}: starts at 0, so input.counted_from=1 cannot be right.")
    return regions._replace(starts=regions.starts - 1)


def settled_by_layout(regions: Regions, options: AlignmentOptions, length: int) -> Regions:
    """Loci that lie end to end, over `length` columns, show how they are counted: in BED, each starts at an end."""
    if regions.format != "BED" or options.counted_from is not None:
        return regions
    order = np.argsort(regions.starts)
    steps = regions.starts[order][1:] - regions.ends[order][:-1]
    first, last = regions.starts.min(), regions.ends.max()
    includes_ends = np.count_nonzero(steps == 1) > len(steps) / 2 and not (steps == 0).any()
    if (first, last) == (1, length) and (includes_ends or not len(steps)):
        log.warning("%s: its ranges count from 1 and include their ends, unlike BED. They are read so.", options.bed)
        return regions._replace(starts=regions.starts - 1)
    if includes_ends and (first, last) != (0, length) and (len(steps) > 1 or first == 1 or last == length - 1):
        raise InputError(
            f"{options.bed}: its ranges start one after the end of the last, so they seem to include their ends. BED "
            "counts from 0 and leaves the end out. If they count from 1, set input.counted_from=1. If they count from "
            "0, add 1 to each end. If they are true BED, set input.counted_from=0."
        )
    return regions
