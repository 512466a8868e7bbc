"""Stretches of the genome that are long enough to be independent, for the jackknife and the bootstrap."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.markers import POSITION_BITS, Markers

BLOCKS = 50
FEWEST_BLOCKS = 10

Blocks = list[NDArray[np.intp]]
"""The sites of each."""


def genome_blocks(markers: Markers) -> Blocks:
    """Runs of about equally many sites, by their coordinates if they have any, and otherwise in the file's order.

    A contig stays whole, unless it holds so many of the sites that too few blocks would be left.
    """
    cuts = np.arange(1, BLOCKS) * markers.sites // BLOCKS
    if markers.places is None:
        order = np.arange(markers.sites)
    else:
        order = np.argsort(markers.places, kind="stable")
        contigs = markers.places[order] >> POSITION_BITS
        starts, ends = np.searchsorted(contigs, [contigs[cuts], contigs[cuts] + 1])
        nearest_end = np.where(cuts - starts < ends - cuts, starts, ends)
        cuts = np.where(ends - starts > markers.sites / FEWEST_BLOCKS, cuts, nearest_end)
    return [block for block in np.split(order, np.unique(cuts)) if len(block)]


def resampled(markers: Markers, blocks: Blocks, block_sites: int | None, random: np.random.Generator) -> Markers:
    """As many blocks as there are, drawn with replacement. `block_sites` cuts the genome into others, of that size."""
    order = np.concatenate(blocks)
    starts = np.arange(0, len(order), block_sites) if block_sites else np.cumsum([0, *map(len, blocks[:-1])])
    drawn = random.integers(len(starts), size=len(starts))
    sizes = np.diff(starts, append=len(order))[drawn]
    draw_of_site = np.repeat(np.arange(len(drawn)), sizes)
    sites = order[np.arange(len(draw_of_site)) + (starts[drawn] - (sizes.cumsum() - sizes))[draw_of_site]]
    own = markers.at_sites(sites)
    # Each draw is a contig of its own, so that the replicate's jackknife leaves it whole.
    return Markers(own.species, own.sampled, own.ones, own.heterozygotes, draw_of_site << POSITION_BITS)
