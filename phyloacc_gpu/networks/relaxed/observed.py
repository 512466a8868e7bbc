"""How often each two species differ, and how much noise there is in that.

Distances share most of their noise, so they are fitted as products of contrasts. A contrast is the difference in allele
frequency between the two sides of a node of a rough tree, and the product of two separate ones is an f4 statistic.
"""

from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.networks.blocks import Blocks
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.relaxed.miscalls import Miscalls, most_miscalled

_CELLS_AT_ONCE = 2**20
_FLOOR = 0.3
"""This share of the mean variance is added to each, so that a chance low estimate gives no product great weight."""
_BALANCING_ROUNDS = 20
_COMMON = 0.1
"""Filters on the minor allele keep a site at which it is this common."""


class _Sums(NamedTuple):
    """Over sites. For two species: the chance that a copy of each differs, and that both have data. For one species:
    the sites at which the others have a common variant, and those of them at which it has data.
    """

    mismatches: Doubles
    shared: Doubles
    telling: Doubles
    called: Doubles
    sites: Doubles


class Observed:
    """`distances` are in units of the largest, which is `largest` differences per site. They are corrected for the
    rates of wrong alleles in `miscalled`, which are the means of the priors that miscalls.py describes.

    `errors` has a row for each block, such that the sum of their squares is the jackknife's variance, also for any
    weighted sum of distances. A row is (distances - distances without the block) x sqrt(1 - the block's share).
    """

    def __init__(self, markers: Markers, model: MarkerModel, blocks: Blocks) -> None:
        by_block = [_block_sums(markers.at_sites(block), model) for block in blocks]
        total = _Sums(*(np.sum(own, axis=0) for own in zip(*by_block, strict=True)))
        between = ~np.eye(len(markers.species), dtype=bool)
        if len(apart := np.argwhere(between & (total.shared == 0))):
            first, second = (markers.species[index] for index in apart[0])
            raise InputError(f"{first} and {second} have data at no site in common. Leave one out of the species map.")
        distances = _distances(total)
        if not distances.any():
            raise InputError("No two species differ at any site, so there is nothing to infer. Check the markers.")
        self.miscalled = most_miscalled(markers, distances) / 2 if model.polymorphic_only else np.zeros(len(distances))
        shrinkage = np.outer(1 - 2 * self.miscalled, 1 - 2 * self.miscalled)
        corrected = np.where(between, 0.5 - (0.5 - distances) / shrinkage, 0)
        self.largest = float(corrected.max())
        self.distances = corrected / self.largest
        self.one_site = 1 / (self.largest * float(total.sites))

        shares = np.array([own.sites for own in by_block]) / total.sites
        effective_blocks = 1 / float(shares @ shares)
        self.degrees_of_freedom = max(effective_blocks - 1, 1.0)
        self.errors = np.empty((len(blocks), *distances.shape))
        for block, own in enumerate(by_block):
            without = _distances(_Sums(*(whole - part for whole, part in zip(total, own, strict=True))))
            self.errors[block] = (distances - without) / (shrinkage * self.largest) * np.sqrt(1 - shares[block])


def _block_sums(markers: Markers, model: MarkerModel) -> _Sums:
    species = len(markers.species)
    sums = _Sums(*map(np.zeros, [(species, species), (species, species), (species,), (species,), ()]))
    for part in markers.parts(_CELLS_AT_ONCE // species):
        part = part.at_sites(part.sampled.min(axis=0) > 0) if model.drop_incomplete_sites else part
        sampled, ones = part.sampled.astype(float), part.ones.astype(float)
        present, shares = sampled.clip(max=1), ones / sampled.clip(1)
        one_way = shares @ (present - shares).T
        is_telling = np.ones(sampled.shape, bool)
        if model.polymorphic_only and not part.sampled.all():
            in_others = (ones.sum(axis=0) - ones) / (sampled.sum(axis=0) - sampled).clip(1)
            is_telling = np.abs(in_others - 0.5) <= 0.5 - _COMMON
        own = one_way + one_way.T, present @ present.T, is_telling.sum(axis=1), (is_telling * present).sum(axis=1)
        for whole, more in zip(sums, [*own, part.sites], strict=True):
            whole += more
    return sums


def _distances(sums: _Sums) -> Doubles:
    """A file of SNPs lacks the sites at which only an uncalled species would have differed. Each species then seems to
    be called more often than it is, which the sites that do not depend on it correct:

        distance(a, b) = mismatches / (shared sites x c[a] x c[b]),  where c = true call rate / seeming call rate.
    """
    seeming_rate = sums.shared.diagonal() / max(float(sums.sites), 1)
    true_rate = (sums.called + seeming_rate) / (sums.telling + 1)
    correction = np.divide(true_rate, seeming_rate, out=np.ones(len(true_rate)), where=seeming_rate > 0)
    distances = sums.mismatches / (sums.shared.clip(1) * np.outer(correction, correction))
    np.fill_diagonal(distances, 0)
    return distances


class Contrasts:
    """`matrix` has a row for each contrast, scaled so that the squares of the `products` sum as a chi-square does.
    `metric` is its transpose times itself. `errors` is as in `Observed`, and `one_site` is about what a single site
    adds to each product. `miscalls` has what wrong alleles can add.

    Edge lengths absorb the noise that follows the tree, so only the rest sets the scales. They decide the power of a
    fit, and not whether its test is valid.
    """

    def __init__(self, observed: Observed, parents: list[int]) -> None:
        species = len(observed.distances)
        means, below = np.eye(len(parents), species), np.eye(len(parents), species)
        plain = np.zeros((species - 1, species))
        for node, parent in enumerate(parents[:-1]):
            plain[parent - species] += means[node] * (-1 if below[parent].any() else 1)
            means[parent] += means[node] / 2
            below[parent] += below[node]

        sides, variances = below[:-1] @ plain.T, np.zeros((species - 1, species - 1))
        to_lengths = np.linalg.pinv((sides @ sides.T) ** 2, 1e-12, hermitian=True)
        for errors in _products(plain, observed.errors):
            lengths = to_lengths @ ((sides @ errors) * sides).sum(axis=1)
            variances += (errors - (sides.T * lengths) @ sides) ** 2
        variances += _FLOOR * variances.mean() + observed.one_site**2
        # Sinkhorn's balancing fits 2 variances[i, j] = spreads[i] spreads[j], so one scale for each contrast will do.
        spreads = np.ones(species - 1)
        for _ in range(_BALANCING_ROUNDS):
            spreads = np.sqrt(spreads * (2 * variances / spreads).mean(axis=1))

        scales = spreads**-0.5
        self.matrix, self.one_site = plain * scales[:, None], observed.one_site * np.outer(scales, scales)
        self.metric = self.matrix.T @ self.matrix
        self.products, self.errors = _products(self.matrix, observed.distances), _products(self.matrix, observed.errors)
        self.miscalls = Miscalls.of(self.matrix, observed.miscalled, observed.distances, observed.largest)


def _products(contrasts: Doubles, distances: Doubles) -> Doubles:
    return -(contrasts @ distances @ contrasts.T) / 2
