"""How well a network explains the markers: observed against expected counts of site patterns.

With equal rates and no dominance, the two alleles are alike, so each pattern is pooled with its complement.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.networks.full import FullLikelihood
from phyloacc_gpu.networks.full.patterns import distinct_rows, scored_sites
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.moran import binomials
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.pseudo import correlations
from phyloacc_gpu.networks.pseudo.counts import all_triples, count_triples
from phyloacc_gpu.networks.pseudo.haploid import haploid_tables

MOST_PATTERNS = 256
MOST_SECONDS = 20.0
MOST_SPECIES = 200
"""Comparing their triples takes about a gigabyte."""
TRIPLE_PATTERNS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
"""In the order of `HaploidTables.triples`."""


class Comparison(NamedTuple):
    """`sites` is the number of sites that could have shown each pattern."""

    observed: Doubles
    expected: Doubles
    sites: Doubles

    @property
    def z(self) -> Doubles:
        """The signed root of the binomial deviance: standard errors of unlinked sites, fair to small counts too.

        The deviance is 2 (o log(o / e) + (n - o) log((n - o) / (n - e))), for o observed and e expected of n sites.
        """
        pairs = np.maximum([[self.observed, self.expected], self.sites - np.array(self[:2])], 1e-150)
        deviance = 2 * (pairs[:, 0] * np.log(pairs[:, 0] / pairs[:, 1])).sum(axis=0)
        return np.sign(self.observed - self.expected) * np.sqrt(np.maximum(deviance, 0))


def is_folded(model: MarkerModel) -> bool:
    return model.pi0 == 0.5 and model.dominant is None


def whole_patterns(network: Network, markers: Markers, model: MarkerModel) -> tuple[NDArray[np.uint16], Comparison]:
    """The commonest patterns of the sites with no missing data, as each species' count of ones."""
    sample = markers.sampled.max(axis=1).astype(np.uint16)
    complete = scored_sites(markers.at_sites((markers.sampled == sample[:, None]).all(axis=0)), model)
    if not complete.sites:
        raise InputError("Every site has missing data.")
    ones = complete.ones.T.astype(np.uint16)
    if is_folded(model):
        excess = 2 * ones.astype(np.int16) - sample.astype(np.int16)
        first = excess[np.arange(len(ones)), (excess != 0).argmax(axis=1)]
        is_flipped = np.where(excess.sum(axis=1) == 0, first < 0, excess.sum(axis=1) > 0)
        ones[is_flipped] = sample - ones[is_flipped]
    patterns, counts, _ = distinct_rows(ones)
    commonest = np.argsort(-counts, kind="stable")[:MOST_PATTERNS]
    patterns, counts = patterns[commonest], counts[commonest]

    columns = np.vstack([patterns, 0 * sample, sample]).T.astype(np.uint8)
    sampled = np.broadcast_to(sample[:, None].astype(np.uint8), columns.shape)
    unconditioned = dataclasses.replace(model, polymorphic_only=False, drop_incomplete_sites=False)
    likelihood = FullLikelihood(Markers(markers.species, sampled, columns), unconditioned, MOST_SECONDS)
    chances = likelihood.site_probabilities(network) * binomials(int(sample.max()))[sampled, columns].prod(axis=0)
    expected = complete.sites * chances[:-2] / (1 - chances[-2:].sum() if model.polymorphic_only else 1)
    if is_folded(model):
        expected *= np.where((2 * patterns == sample).all(axis=1), 1, 2)
    return patterns, Comparison(counts, expected, np.full(len(counts), float(complete.sites)))


def triple_patterns(network: Network, markers: Markers, model: MarkerModel) -> tuple[NDArray[np.intp], Comparison]:
    """For one gene copy drawn from each of three species, which dominant markers do not show.

    The comparison has a row for each of the returned rows of TRIPLE_PATTERNS, and a column for each of `all_triples`.
    """
    if len(markers.species) > MOST_SPECIES:
        raise InputError(f"It is made for up to {MOST_SPECIES} species.")
    unconditioned = dataclasses.replace(model, polymorphic_only=False, max_copies=1)
    observed = haploid_tables(count_triples(markers, unconditioned), unconditioned).triples
    if not observed.any():
        raise InputError("No three species have data at one site.")
    chances = _triple_chances(network.with_leaf_order(markers.species), model)
    if is_folded(model):
        observed, chances = observed[:4] + observed[4:], chances[:4] + chances[4:]
    rows = np.arange(len(observed))
    rows = rows[rows % 4 > 0] if model.polymorphic_only else rows
    observed, chances = observed[rows], chances[rows]
    sites = np.broadcast_to(observed.sum(axis=0), observed.shape)
    return rows, Comparison(observed, sites * chances / chances.sum(axis=0), sites)


def _triple_chances(network: Network, model: MarkerModel) -> Doubles:
    """By the formula in pseudo/haploid.py."""
    terms = correlations.edge_terms(network.parents, network.lengths, network.gammas, network.thetas, model.u + model.v)
    f, (a, b, c) = correlations.pair_moments(network.parents, terms), all_triples(len(network.names)).T
    q, p, third = model.pi0, 1 - model.pi0, np.zeros(len(a))
    if p != q:
        rows = correlations.triple_rows(len(network.parents))
        third = (q - p) * correlations.triple_moments(network.parents, terms, f, rows)[rows[a, b] + c]
    signs, means = 2 * TRIPLE_PATTERNS - 1, np.where(TRIPLE_PATTERNS, p, q)
    pairs = (signs * means) @ np.array([f[b, c], f[a, c], f[a, b]])
    return means.prod(axis=1)[:, None] + p * q * signs.prod(axis=1)[:, None] * (pairs + third)
