"""A locus as sets of bases, and as weighted site patterns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point

INVALID, MISSING = 0, 15
GAP, LOWER_CASE = MISSING | 16, 32
"""A code, as read from a file, is a set of bases in its low four bits, and these marks in the others."""
PATTERN_MULTIPLE = 16
"""Each block's patterns are padded to a multiple of this, the CPU backend's vector width."""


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


@dataclass(frozen=True)
class Patterns:
    """The distinct columns of each block of sites, with their counts. Padding has weight 0."""

    bases: NDArray[np.uint8]
    weights: NDArray[np.float32]
    block_starts: NDArray[np.int32]


def site_patterns(bases: NDArray[np.uint8], blocks: int = 1) -> Patterns:
    columns, weights, block_starts = _distinct_columns(np.ascontiguousarray(bases.T), blocks)
    return Patterns(np.ascontiguousarray(columns.T), weights, block_starts)


@entry_point
def _distinct_columns(
    columns: NDArray[np.uint8], blocks: int
) -> tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.int32]]:
    sites, tips = columns.shape
    distinct = np.full((sites + blocks * PATTERN_MULTIPLE, tips), MISSING, np.uint8)
    weights = np.zeros(len(distinct), np.float32)
    block_starts = np.zeros(blocks + 1, np.int32)
    pattern_in_bucket = np.full(2 * sites + 1, -1)
    used = 0
    for block in range(blocks):
        for site in range(block * sites // blocks, (block + 1) * sites // blocks):
            bucket = 0
            for tip in range(tips):
                bucket = (bucket * 31 + columns[site, tip]) & 0xFFFFFFFFFFFF
            while True:
                bucket = (bucket + 1) % len(pattern_in_bucket)
                pattern = pattern_in_bucket[bucket]
                if pattern < block_starts[block]:
                    pattern = pattern_in_bucket[bucket] = used
                    used += 1
                    for tip in range(tips):
                        distinct[pattern, tip] = columns[site, tip]
                differences = 0
                for tip in range(tips):
                    differences += distinct[pattern, tip] != columns[site, tip]
                if differences == 0:
                    weights[pattern] += 1
                    break
        used += -used % PATTERN_MULTIPLE
        block_starts[block + 1] = used
    return distinct[:used], weights[:used], block_starts
