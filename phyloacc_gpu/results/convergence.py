"""How often an acceleration has several origins, learned from the run's loci.

The prior of a single fit makes a second origin likely once there is a first. A genome says how often that is so.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.priors import Beta
from phyloacc_gpu.model.problem import Problem

Array = NDArray[np.float64]

_PSEUDO_LOCI = (3.0, 1.0)
"""With one origin and with several. They decide in a run with few accelerated loci."""

_EM_STEPS = 500
"""Of expectation-maximisation (Dempster, Laird and Rubin 1977)."""


def prior_counts(problem: Problem, model: int) -> Array:
    """The prior probabilities of no, one and several origins."""
    priors, species = problem.priors, problem.species
    axes = [_points(priors.alpha, 24), _points(priors.beta, 48), _points(priors.beta2, 8)]
    (alpha, beta, beta2), weights = (np.ix_(*parts) for parts in zip(*axes, strict=True))
    ending = beta2 if priors.reversal else 0.0
    # For each state of a branch's parent: the chances of no origin and of one, on the branch and below it.
    waiting: dict[int, list[tuple[Array, Array]]] = {}
    for branch, below in enumerate(species.children):
        own = [(np.ones(1), np.zeros(1))] * 3
        for child in below:
            own = [(a * c, a * d + b * c) for (a, b), (c, d) in zip(own, waiting.pop(child), strict=True)]
        background, conserved, fast = own
        chance = beta * problem.free[model, branch]
        waiting[branch] = [
            _mixed(background, conserved, alpha),
            _mixed(conserved, (0 * fast[0], fast[0]), chance),
            _mixed(fast, conserved, ending),
        ]
    none, one = ((part * weights[0] * weights[1] * weights[2]).sum() for part in _mixed(background, conserved, 0.5))
    return np.array([none, one, max(1 - none - one, 0)])


def _mixed(first: tuple[Array, Array], second: tuple[Array, Array], chance: Array | float) -> tuple[Array, Array]:
    return (1 - chance) * first[0] + chance * second[0], (1 - chance) * first[1] + chance * second[1]


def _points(prior: Beta, count: int) -> tuple[Array, Array]:
    """Quantiles that crowd towards both ends, and their weights."""
    places, weights = np.polynomial.legendre.leggauss(count)
    return special.betaincinv(prior.a, prior.b, (places + 1) / 2), weights / 2


def learned_factors(problem: Problem, blocks: Iterable[tuple[Array, Array]]) -> Array:
    """For each model, what multiplies a fit's odds of several origins against one.

    A block has its loci's probabilities of the models, and under each those of no, one and several origins.
    """
    parts = [np.nan_to_num(p_model[..., None] * counts[..., 1:]) for p_model, counts in blocks]
    factors = np.ones(3)
    for model in {M1, M2} & set(problem.models):
        _, one, several = prior_counts(problem, model)
        if min(one, several) < 1e-9:
            continue
        chances = np.concatenate([part[part[:, model].sum(axis=1) > 0.5, model] for part in parts])
        weights, odds = chances.sum(axis=1), _PSEUDO_LOCI[1] / _PSEUDO_LOCI[0]
        for _ in range(_EM_STEPS):
            tilted = chances[:, 1] * odds * one / several  # each fit's prior odds are replaced by `odds`
            found = weights @ (tilted / (tilted + chances[:, 0]))
            odds = (found + _PSEUDO_LOCI[1]) / (weights.sum() - found + _PSEUDO_LOCI[0])
        factors[model] = odds * one / several
    return factors


def reweighted(counts: Array, expected: Array, factors: Array) -> tuple[Array, Array]:
    """By locus and model: the probability of several origins, and their expected number.

    The probability that there is any stays as it was.
    """
    one, several = counts[..., 1], counts[..., 2]
    tilted = several * factors
    now_several = (one + several) * tilted / np.maximum(tilted + one, np.finfo(float).tiny)
    if_several = np.maximum((expected - one) / np.maximum(several, 1e-9), 2)
    return now_several, one + several + now_several * (if_several - 1)
