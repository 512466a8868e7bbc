"""Which loci each shard takes."""

import heapq

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.inputs.screening import MAX_SITES

FIXED_COST = 100
"""What a locus costs whatever its length, in sites."""

LONGEST_STRETCH, STRETCHES_PER_SHARD = 256, 200


def expected_costs(sites: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(sites > MAX_SITES, 0, sites) + FIXED_COST


def shard_of_each(sites: NDArray[np.int64], shards: int) -> NDArray[np.int32]:
    """Deal stretches of neighbouring loci, dearest first, to the shard that has least.

    Neighbours are quick to read together. Many stretches to a shard even out what lengths do not foretell, such as
    a chromosome full of hard loci.
    """
    stretch = int(np.clip(len(sites) // (shards * STRETCHES_PER_SHARD), 1, LONGEST_STRETCH))
    costs = np.add.reduceat(expected_costs(sites), np.arange(0, len(sites), stretch))
    owners = np.empty(len(costs), np.int32)
    loads = [(0, shard) for shard in range(shards)]
    for index in np.argsort(-costs, kind="stable"):
        load, shard = loads[0]
        owners[index] = shard
        heapq.heapreplace(loads, (load + int(costs[index]), shard))
    return np.repeat(owners, stretch)[: len(sites)]


def as_ranges(numbers: NDArray[np.integer]) -> str:
    """Ascending numbers as schedulers take them for an array: 1,4-7."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
