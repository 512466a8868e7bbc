"""How much the linkage of neighbouring sites inflates the noise in the markers."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.differences import pair_differences
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.network import Floats

BLOCKS = 50
_CLEAR = 3
"""Unlinked sites pass this once in about 10,000 data sets."""


def variance_inflation(markers: Markers) -> float:
    """The variance of the differences among runs of sites, over that among random sets. 1 unless clearly more."""
    size = markers.sites // BLOCKS
    if size < 4 * _CLEAR:
        return 1.0
    sites = np.arange(size * BLOCKS)
    runs, shuffled = (_variances(markers, order) for order in (sites, np.random.default_rng(0).permutation(sites)))
    varies = shuffled > 0
    ratio = float(np.median(runs[varies] / shuffled[varies])) if varies.any() else 1.0
    # Sites that vary together through much of a run were sorted by their pattern, and their order says nothing.
    return ratio if _CLEAR < ratio < size / 4 else 1.0


def _variances(markers: Markers, order: NDArray[np.int64]) -> Floats:
    parts = map(markers.at_sites, order.reshape(BLOCKS, -1))
    mismatches, sites = np.stack([pair_differences(part)[:2] for part in parts], axis=1)
    return np.asarray(np.var(mismatches - sites * mismatches.sum(axis=0) / sites.sum(axis=0).clip(1), axis=0))
