"""Rough counts of substitutions, by Fitch's parsimony. They need no model, and are near the truth on short branches."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.species_tree import SpeciesTree

_SITES_AT_ONCE = 4096


def count_changes(species: SpeciesTree, bases: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each branch: its changes, and the sites that have data on both its sides. `bases` has a row for each tip."""
    parts = np.split(bases, range(_SITES_AT_ONCE, bases.shape[1], _SITES_AT_ONCE), axis=1)
    changes, sites = np.sum([_count(species, part) for part in parts], axis=0)
    return changes, sites


def _count(species: SpeciesTree, bases: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    sets = np.empty((len(species.names), bases.shape[1]), np.uint8)
    with_data = np.empty(sets.shape, np.uint16)
    sets[species.tips], with_data[species.tips] = bases, bases != MISSING
    for node, below in enumerate(species.children):
        if below:
            left, right = sets[below]
            sets[node], with_data[node] = np.where(left & right, left & right, left | right), sum(with_data[below])
    changes = np.zeros(len(sets), np.int64)
    sets[-1] = _first_base(sets[-1])
    for node in reversed(range(species.root)):
        inherited = sets[node] & sets[species.parents[node]]
        changes[node] = np.count_nonzero(inherited == 0)
        sets[node] = np.where(inherited, inherited, _first_base(sets[node]))
    return changes, np.count_nonzero((with_data > 0) & (with_data < with_data[-1]), axis=1)


def _first_base(sets: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return sets & -sets
