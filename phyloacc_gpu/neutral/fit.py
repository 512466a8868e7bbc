"""The substitution rates and branch lengths of greatest likelihood.

As in phyloFit, the base frequencies are those of the sites, and the rates are scaled to one substitution in a unit of
length. L-BFGS-B moves all parameters at once. Each is measured in its own standard errors, so that the surface is
nearly round, and one tolerance suits any tree and any number of sites.
"""

import logging
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.substitution import SubstitutionModel
from phyloacc_gpu.neutral.likelihood import NeutralLikelihood
from phyloacc_gpu.neutral.parsimony import count_changes

log = logging.getLogger(__name__)

_PAIRS = np.triu_indices(4, 1)
_RATE_OF_PAIR = {"REV": np.arange(6), "SSREV": np.array([0, 1, 2, 3, 1, 0])}
"""For AC, AG, AT, CG, CT and GT. On the other strand, AC is GT and AG is CT."""

_FIRST_RATES = np.array([1.0, 4, 1, 1, 4, 1])
_LENGTHS, _LOG_RATES = (1e-8, 20.0), (-10.0, 10.0)
_SLOPE_TOLERANCE = 0.003
"""In log-likelihood for each standard error. What is left to gain is then about 0.001 for a thousand branches."""

_STEPS_A_ROUND, _ROUNDS = 40, 25
_FIRST_SITES, _GROWTH = 3000, 10
"""A fit to many sites starts from one to a tenth of them, down to this many."""


@dataclass(frozen=True)
class NeutralFit:
    model: SubstitutionModel
    species: SpeciesTree
    log_likelihood: float


def fit_model(
    species: SpeciesTree, bases: NDArray[np.uint8], kind: str, pool: Executor, start: NeutralFit | None = None
) -> NeutralFit:
    """`bases` has a row for each site, in random order. A branch that they do not inform keeps the `start`'s length."""
    if start is None and len(bases) >= _GROWTH * _FIRST_SITES:
        start = fit_model(species, bases[: len(bases) // _GROWTH], kind, pool)
    if start is None:
        changes, sites = count_changes(species, bases.T)
        lengths, rates = (changes + 1) / (sites + _FIRST_SITES / 100), _FIRST_RATES
    else:
        lengths, rates = start.species.lengths, start.model.exchangeabilities[_PAIRS]
    surface = _Surface(species, bases, kind, pool)
    point = surface.point_of(lengths, rates)
    for _ in range(_ROUNDS):
        point, log_likelihood, has_converged = _climb(surface, point)
        if has_converged:
            break
    else:
        log.warning("The fit of the neutral model was still improving after %d steps.", _ROUNDS * _STEPS_A_ROUND)
    return NeutralFit(surface.model_at(point), replace(species, lengths=surface.lengths_at(point)), log_likelihood)


def with_gc_share(model: SubstitutionModel, gc: float) -> SubstitutionModel:
    """The same exchangeabilities and the same overall rate, as PHAST's modFreqs gives them."""
    return _unit_rate(np.array([1 - gc, gc, gc, 1 - gc]) / 2, model.exchangeabilities)


def _unit_rate(frequencies: Doubles, exchangeabilities: Doubles) -> SubstitutionModel:
    return SubstitutionModel(frequencies, exchangeabilities / (frequencies @ exchangeabilities @ frequencies))


class _Surface:
    """A point holds the free lengths, and then the logs of the free rates.

    Only the sum of the root's two branches matters, so they share one length. Those that stand for a polytomy stay 0.
    """

    def __init__(self, species: SpeciesTree, bases: NDArray[np.uint8], kind: str, pool: Executor) -> None:
        self._likelihood, self._sites, self._branches = (
            NeutralLikelihood(species, bases, pool),
            len(bases),
            len(species.names),
        )
        self._first, self._second = species.children[-1]
        self._free = np.setdiff1d(np.arange(species.root), [self._second, *species.added])
        self._rate_of_pair = _RATE_OF_PAIR[kind]
        counts = np.array([max(np.count_nonzero(bases == 1 << base), 1) for base in range(4)])
        counts = counts + counts[::-1] if kind == "SSREV" else counts
        self._frequencies = counts / counts.sum()
        self.bounds = np.array([_LENGTHS] * len(self._free) + [_LOG_RATES] * (self._rate_of_pair.max() + 1))

    def point_of(self, lengths: Doubles, rates: Doubles) -> Doubles:
        joined = lengths.copy()
        joined[self._first] += lengths[self._second]
        log_rates = np.log(rates[: self._rate_of_pair.max() + 1])
        return np.clip(np.append(joined[self._free], log_rates), *self.bounds.T)

    def lengths_at(self, point: Doubles) -> Doubles:
        lengths = np.zeros(self._branches)
        lengths[self._free] = point[: len(self._free)]
        lengths[[self._first, self._second]] = lengths[self._first] / 2
        return lengths

    def model_at(self, point: Doubles) -> SubstitutionModel:
        upper = np.zeros((4, 4))
        upper[_PAIRS] = np.exp(point[len(self._free) :])[self._rate_of_pair]
        return _unit_rate(self._frequencies, upper + upper.T)

    def at(self, point: Doubles, with_information: bool = False) -> tuple[float, Doubles, Doubles]:
        """The log-likelihood, its gradient, and if asked for, each parameter's information."""
        model, lengths = self.model_at(point), self.lengths_at(point)
        score = self._likelihood.score(model, lengths, with_information)
        rates = model.rate_matrices(model.frequencies)
        # A larger rate from i to j is also a larger rate of leaving i. Then all rates shrink, to keep their mean at 1.
        by_log_entry = rates * (score.by_rates - np.diag(score.by_rates)[:, None])
        by_log_pair = (by_log_entry + by_log_entry.T)[_PAIRS]
        share_of_pair = 2 * (model.frequencies[:, None] * rates)[_PAIRS]
        by_log_rates = np.bincount(self._rate_of_pair, by_log_pair - share_of_pair * by_log_pair.sum())
        substitutions = np.bincount(self._rate_of_pair, share_of_pair) * lengths.sum() * self._sites
        gradient = np.append(score.by_lengths[self._free], by_log_rates).astype(float)
        return score.log_likelihood, gradient, np.append(score.information[self._free], substitutions)


def _climb(surface: _Surface, start: Doubles) -> tuple[Doubles, float, bool]:
    """Returns the point reached, its log-likelihood, and whether it is the top."""
    first_value, first_gradient, information = surface.at(start, with_information=True)
    errors = 1 / np.sqrt(information + 1)

    def point_at(shift: Doubles) -> Doubles:
        return np.clip(start + errors * shift, *surface.bounds.T)

    def loss(shift: Doubles) -> tuple[float, Doubles]:
        value, gradient = surface.at(point_at(shift))[:2] if shift.any() else (first_value, first_gradient)
        return first_value - value, -gradient * errors

    limits = {"maxiter": _STEPS_A_ROUND, "maxcor": _STEPS_A_ROUND, "gtol": _SLOPE_TOLERANCE, "ftol": 0}
    bounds = (surface.bounds - start[:, None]) / errors[:, None]
    found = scipy.optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    # The tolerance holds only in the errors of the top itself, so the last round is one that gains next to nothing.
    return point_at(found.x), first_value - found.fun, -found.fun < _SLOPE_TOLERANCE
