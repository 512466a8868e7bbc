"""A rate of wrong alleles for each species, which is fitted with every network.

Rates e turn the distance d between species a and b into d', where

    1 - 2 d' = (1 - 2 e[a]) (1 - 2 e[b]) (1 - 2 d).

With constant sites that is just a longer edge. Among SNPs alone, no length can absorb it, and to distances it looks
like gene flow from a distant ghost. But only wrong calls give a species the private alleles of all the others alike, so
how often it has them bounds its rate. Its prior is normal, with the mean and variance of a uniform one up to the bound.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, entry_point
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.pseudo.arithmetic import add_scaled, dot
from phyloacc_gpu.networks.relaxed.squares import Slopes, with_sides

_CELLS_AT_ONCE = 2**20
_MOST_MISCALLED = 0.05
"""One diploid call in ten. It is the bound where species or sites are too few to give one."""
_SPREAD = 3**-0.5
"""The standard deviation of a uniform distribution that starts at 0, over its mean."""


def most_miscalled(markers: Markers, distances: Doubles) -> Doubles:
    """For each species, the least rate at which it has an allele that is fixed in one other, and absent from the rest.

    A missing call can hide that an allele is widespread, so the sites without any are also counted on their own. Each
    count is raised to a Poisson limit that about one of them will miss, so that the least is not just the luckiest.
    Nor can a species be wrong more often than it differs from another.
    """
    species = len(markers.species)
    carried, called = np.zeros((2, 2, species, species))
    for part in markers.parts(_CELLS_AT_ONCE // species):
        for copies in (part.ones, part.sampled - part.ones):
            carriers = np.count_nonzero(copies, axis=0)
            sites = np.flatnonzero(carriers <= 2)
            own, sampled = (counts.take(sites, axis=1).astype(np.float32) for counts in (copies, part.sampled))
            is_in_one_other = carriers[sites] - (own > 0) == 1
            is_fixed = (own == sampled.clip(1)).T.astype(np.float32)
            kinds = np.array([is_fixed, is_fixed * sampled.T.all(axis=1, keepdims=True)])
            carried += (own * is_in_one_other) @ kinds
            called += (sampled * is_in_one_other) @ kinds
    rates = np.minimum(gammainccinv(carried + 1, 1 / (2 * species)) / (called + 1), distances)
    return np.asarray(rates.min(axis=(0, 2), where=~np.eye(species, dtype=bool), initial=_MOST_MISCALLED))


class Miscalls(NamedTuple):
    """A standard deviation of a species' rate adds left right' + right left' to the products of the contrasts.

    `whitening` is the inverse of the Cholesky factor of the score's curvature in the rates.
    """

    lefts: Doubles
    rights: Doubles
    whitening: Doubles

    @classmethod
    def of(cls, contrasts: Doubles, means: Doubles, distances: Doubles, largest: float) -> "Miscalls":
        """The `distances` are corrected for the priors' `means`, and are in units of the `largest`."""
        spreads = means * _SPREAD / (1 - 2 * means)
        changes = spreads[:, None] * (distances - 0.5 / largest) * (1 - np.eye(len(means)))
        lefts, rights = contrasts.T[means > 0], changes[means > 0] @ contrasts.T
        crossed = lefts @ rights.T
        curvature = 2 * ((lefts @ lefts.T) * (rights @ rights.T) + crossed * crossed.T) + np.eye(len(lefts))
        return cls(*map(np.ascontiguousarray, (lefts, rights, np.linalg.inv(np.linalg.cholesky(curvature)))))


def fitted_rates(means: Doubles, deviations: Doubles) -> Doubles:
    """From the priors' `means`, and the `deviations` that `take_out` gives."""
    rates = means.copy()
    rates[means > 0] *= 1 + _SPREAD * deviations
    return rates


def as_lengths(rates: Doubles, distances: Doubles, largest: float) -> Doubles:
    """What to add to each species' edge, so that the distances best keep the proportions that the `rates` give.

    The rest is as in `Miscalls.of`.
    """
    kept, species = 1 - 2 * rates, len(rates)
    called = (0.5 / largest - np.outer(kept, kept) * (0.5 / largest - distances)) / kept.mean() ** 2
    added = ((called - distances) * (1 - np.eye(species))).sum(axis=1)
    return np.asarray((added - added.sum() / (2 * species - 2)) / max(species - 2, 1))


@entry_point
def take_out(miscalls: Miscalls, residuals: Doubles) -> Doubles:
    """The rates that best explain the residuals, in standard deviations. What they explain is subtracted."""
    rates = (miscalls.whitening @ with_sides(miscalls.lefts, miscalls.rights, residuals)) @ miscalls.whitening
    scaled = np.zeros(miscalls.lefts.shape)
    for species in range(len(rates)):
        add_scaled(scaled[species], rates[species], miscalls.lefts[species])
    half = scaled.T @ miscalls.rights
    for row in range(len(half)):
        for column in range(len(half)):
            residuals[row, column] -= half[row, column] + half[column, row]
    return rates


@allocating
def refit(miscalls: Miscalls, slopes: Slopes, rates: Doubles, gradient: Doubles, curvature: Doubles) -> None:
    """Makes the gradient and the curvature those of a score in which the rates are always at their best."""
    left_lefts, left_rights = slopes.lefts @ miscalls.lefts.T, slopes.lefts @ miscalls.rights.T
    right_lefts, right_rights = slopes.rights @ miscalls.lefts.T, slopes.rights @ miscalls.rights.T
    inner = np.empty((len(slopes.mixing), len(rates)))
    with_products = with_sides(miscalls.lefts, miscalls.rights, slopes.products)
    for species in range(len(rates)):
        inner[-1, species] = with_products[species]
    for term in range(len(slopes.lefts)):
        for species in range(len(rates)):
            pair = term, species
            inner[pair] = 2 * (left_lefts[pair] * right_rights[pair] + left_rights[pair] * right_lefts[pair])
    crossed = slopes.mixing @ inner
    whitened = crossed @ miscalls.whitening.T
    absorbed = whitened @ whitened.T
    for value in range(len(crossed)):
        gradient[value] -= dot(crossed[value], rates)
        add_scaled(curvature[value], -1.0, absorbed[value])
