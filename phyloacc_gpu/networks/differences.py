"""How often gene copies differ, between species and within them, and how much linkage adds to the noise in that."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.network import Floats

_MOST_SITES, _SITES_AT_ONCE = 200_000, 10_000
BLOCKS = 50
_CLEAR = 3
"""Unlinked sites pass this once in about 10,000 data sets."""


class Differences(NamedTuple):
    """For a copy from each of two species, or on the diagonal two copies from one. Every `stride`th site is used."""

    mismatches: Floats
    sites: Floats
    stride: int

    @property
    def shares(self) -> Floats:
        return self.mismatches / self.sites.clip(1)


def pair_differences(markers: Markers) -> Differences:
    stride, (mismatches, sites) = -(-markers.sites // _MOST_SITES), np.zeros((2, *[len(markers.species)] * 2))
    for part in markers.at_sites(slice(None, None, stride)).parts(_SITES_AT_ONCE):
        sampled, ones = part.sampled.astype(float), part.ones.astype(float)
        present, shares = sampled.clip(max=1), ones / sampled.clip(1)
        one_way, both = shares @ (present - shares).T, present @ present.T
        np.fill_diagonal(one_way, (shares * (sampled - ones) / (sampled - 1).clip(1)).sum(axis=1))
        np.fill_diagonal(both, (sampled > 1).sum(axis=1))
        mismatches += one_way + one_way.T
        sites += both
    return Differences(mismatches, sites, stride)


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
