"""A locus as sets of bases, and as weighted site patterns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, entry_point, signed

INVALID, MISSING = 0, 15
GAP, LOWER_CASE = MISSING | 16, 32
"""A code, as read from a file, is a set of bases in its low four bits, and these marks in the others."""
PATTERN_MULTIPLE = 16
"""Each block's patterns are padded to a multiple of this, the CPU backend's vector width."""
_MULTIPLIERS = np.random.default_rng(0).integers(2**32, size=1024, dtype=np.uint32)


@dataclass(frozen=True)
class Locus:
    """`bases` has a row per tip of the species tree and a column per site. Bits 0 to 3 allow A, C, G and T.

    `deleted` flags the tips that have lost the element, as opposed to those for which it is unknown.
    """

    name: str
    bases: NDArray[np.uint8]
    deleted: NDArray[np.bool_] | None = None

    def without_empty_columns(self) -> "Locus":
        """Their likelihood is 1."""
        return replace(self, bases=np.compress((self.bases != MISSING).any(axis=0), self.bases, axis=1))


class Patterns(NamedTuple):
    """The distinct columns of each block of sites, with their counts. Those that are repeated come first in a block.

    Padding has weight 0, and no data.
    """

    bases: NDArray[np.uint8]
    weights: NDArray[np.float32]
    block_starts: NDArray[np.int32]


class Loci(NamedTuple):
    """Many loci, end to end. `columns` has a row for each site, and a locus's sites begin at its entry in `starts`."""

    columns: NDArray[np.uint8]
    starts: NDArray[np.int64]
    deleted: NDArray[np.bool_]  # by locus and tip


def joined_loci(loci: Sequence[Locus]) -> Loci:
    starts = np.cumsum([0, *(locus.bases.shape[1] for locus in loci)])
    deleted = [np.zeros(len(locus.bases), bool) if locus.deleted is None else locus.deleted for locus in loci]
    return Loci(np.ascontiguousarray(np.concatenate([locus.bases.T for locus in loci])), starts, np.array(deleted))


def loci_at(loci: Loci, positions: NDArray[np.int64]) -> Loci:
    firsts = loci.starts[positions]
    sites = loci.starts[positions + 1] - firsts
    return Loci(gathered(loci.columns, firsts, sites), starts_of(sites), loci.deleted[positions])


def gathered(columns: NDArray[np.uint8], firsts: NDArray[np.int64], sites: NDArray[np.int64]) -> NDArray[np.uint8]:
    """So many sites from each of the first ones on, end to end."""
    starts = starts_of(sites)
    return columns.take(np.repeat(firsts - starts[:-1], sites) + np.arange(starts[-1]), axis=0)


def starts_of(sites: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sites)])


@register_jitable
def most_patterns(sites: int, blocks: int) -> int:
    return (sites // PATTERN_MULTIPLE + blocks) * PATTERN_MULTIPLE


def site_patterns(bases: NDArray[np.uint8], blocks: int = 1) -> Patterns:
    return patterns_of(np.ascontiguousarray(bases.T), blocks)


class PatternTable(NamedTuple):
    """Scratch space in which `number_patterns` leaves its result."""

    pattern_of: NDArray[np.uint32]  # by site
    first_sites: NDArray[np.uint32]  # by pattern
    buckets: NDArray[np.uint32]  # a hash table of the patterns, counted from 1


@entry_point
def new_pattern_table(sites: int) -> PatternTable:
    return PatternTable(np.empty(sites, np.uint32), np.empty(sites, np.uint32), np.empty(2 * sites, np.uint32))


@compiled
def number_patterns(columns: NDArray[np.uint8], table: PatternTable) -> int:
    """Numbers the distinct columns in the order in which they come, and returns their count."""
    (sites, tips), patterns = columns.shape, 0
    for bucket in range(2 * sites):
        table.buckets[bucket] = 0
    for site in range(sites):
        code = np.uint32(0)
        for tip in range(tips):
            code = np.uint32(code + np.uint32(columns[site, tip]) * _MULTIPLIERS[tip % len(_MULTIPLIERS)])
        bucket = signed(code) * 2 * sites >> 32
        while table.buckets[bucket]:
            other, differences = table.first_sites[signed(table.buckets[bucket]) - 1], 0
            for tip in range(tips):
                differences |= columns[site, tip] ^ columns[other, tip]
            if not differences:
                break
            bucket = (bucket + 1) % (2 * sites)
        else:
            table.first_sites[patterns] = site
            table.buckets[bucket] = patterns = patterns + 1
        table.pattern_of[site] = signed(table.buckets[bucket]) - 1
    return patterns


@entry_point
def patterns_of(columns: NDArray[np.uint8], blocks: int) -> Patterns:
    sites, tips = columns.shape
    first_sites, table = np.empty(sites + blocks * PATTERN_MULTIPLE, np.int32), new_pattern_table(sites)
    weights, block_starts = np.empty(len(first_sites), np.float32), np.empty(blocks + 1, np.int32)
    used = block_starts[0] = 0
    for block in range(blocks):
        start, end = block * sites // blocks, (block + 1) * sites // blocks
        for pattern in range(number_patterns(columns[start:end], table)):
            first_sites[used], weights[used], used = start + signed(table.first_sites[pattern]), 0, used + 1
        for site in range(end - start):
            weights[block_starts[block] + signed(table.pattern_of[site])] += 1
        front = block_starts[block]
        for pattern in range(front, used):
            if weights[pattern] > 1:
                first_sites[front], first_sites[pattern] = first_sites[pattern], first_sites[front]
                weights[front], weights[pattern], front = weights[pattern], weights[front], front + 1
        while used % PATTERN_MULTIPLE:
            first_sites[used], weights[used], used = -1, 0, used + 1
        block_starts[block + 1] = used
    bases = np.empty((tips, used), np.uint8)
    for pattern in range(used):
        for tip in range(tips):
            bases[tip, pattern] = MISSING if first_sites[pattern] < 0 else columns[first_sites[pattern], tip]
    return Patterns(bases, weights[:used], block_starts)
