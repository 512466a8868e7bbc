"""How often gene copies differ, between species and within them."""

from typing import NamedTuple

import numpy as np

from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.network import Floats

_MOST_SITES, _SITES_AT_ONCE = 200_000, 10_000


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
