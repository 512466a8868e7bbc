"""Which species look like recent hybrids, from the sites at which they are polymorphic.

Between near cousins, distances show gene flow but not its direction. A hybrid, however, is often polymorphic just where
its two parents are fixed for different alleles. A species that merely has a large population is not.
"""

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.markers import Markers

_CELLS_AT_ONCE = 2**17
_BLANK_SITES = 20
"""Each mean counts so many more sites that show nothing, so that a few stray heterozygotes make no hybrid."""


def mixing_of(markers: Markers, distances: Doubles) -> Doubles:
    """For each species X, with Y its nearest relative: the largest f2(Y, Z) / distance(Y, Z) of any third species Z.

    f2 is the squared difference in allele frequency. Here its sites are weighted by X's
    heterozygosity. `distances` are in differences per site. A species without a polymorphic site gets NaN.
    """
    species = np.arange(len(distances))
    if markers.sampled.max() < 2:
        return np.full(len(species), np.nan)
    nearest = np.where(np.eye(len(species)), np.inf, distances).argmin(axis=1)
    sums, weights = np.zeros((2, *distances.shape))
    for part in markers.parts(_CELLS_AT_ONCE // len(species)):
        sampled, ones = part.sampled.astype(np.float32), part.ones.astype(np.float32)
        present, shares = sampled.clip(max=1), ones / sampled.clip(1)
        heterozygosity = 2 * shares * (sampled - ones) / (sampled - 1).clip(1)
        squares = shares - heterozygosity / 2  # of the frequencies, without the bias of a small sample
        own = heterozygosity * present[nearest]
        sums += (own * squares[nearest]) @ present.T + own @ squares.T - 2 * (own * shares[nearest]) @ shares.T
        weights += own @ present.T
    is_third = (species != species[:, None]) & (distances[nearest] > 0)
    ratios = np.divide(sums / (weights + _BLANK_SITES), distances[nearest], out=np.zeros(sums.shape), where=is_third)
    return np.where(weights.any(axis=1), ratios.max(axis=1), np.nan)
