"""Least-squares fits of a topology to the distances, by Gauss and Newton's method with Levenberg's damping."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, entry_point
from phyloacc_gpu.networks.network import NONE, THETA_RANGE, Network, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import add_scaled, dot
from phyloacc_gpu.networks.relaxed.miscalls import Miscalls, refit, take_out
from phyloacc_gpu.networks.relaxed.observed import Contrasts
from phyloacc_gpu.networks.relaxed.priors import add_clock, place_odds
from phyloacc_gpu.networks.relaxed.squares import Slopes, least_squares
from phyloacc_gpu.networks.relaxed.step import MORE_DAMPING, bounded_step, factor_of
from phyloacc_gpu.networks.search.dated import MIN_GAMMA, Dated, edge_values
from phyloacc_gpu.networks.search.fit import FittedNetwork

SATURATION_RANGE, _SATURATION_SD = (0.01, 0.95), 0.25
TOLERANCE, _POOR_SCORE = 0.01, -100.0
"""Below that score the tolerance grows in proportion, since a poor fit creeps on for many steps to no purpose."""
_LONGEST = 10.0
_SHORTEST_BELOW_HYBRID = -0.25
"""Two lineages that part at a reticulation meet later than either parent's would, by up to this much."""
_MOST_STEPS = 40
_DAMPING = 2.0
"""The least that is added to the curvature's diagonal."""
_POOR_GAIN, _POOR_DAMPING, _GOOD_DAMPING = 0.25, 10.0, 3.0
"""A gain below this share of what was promised multiplies the damping, which ends a zigzag. A larger one divides it."""
_OPTIMISM = 2.0
"""A fit is given up if it would miss its floor with so many times the rise that its next step promises."""


class Point(NamedTuple):
    """`values` is laid out as correlation.py says. `excess` is the saturation's over its prior's mean, and `miscalled`
    has that of each rate of wrong alleles. Both are in standard deviations.
    """

    values: Doubles
    score: float
    residuals: Doubles
    excess: float
    miscalled: Doubles
    slopes: Slopes
    gradient: Doubles
    curvature: Doubles


class _Problem(NamedTuple):
    """What compiled code needs of a fitter."""

    contrasts: Doubles
    metric: Doubles
    products: Doubles
    miscalls: Miscalls
    saturation: float
    most_saturation: float
    hybrid_odds: Doubles
    has_clock: bool


@dataclass(frozen=True, eq=False)
class RelaxedFitter:
    """The score is minus half the weighted squares. `has_clock` adds the priors that place the root and break ties.

    `saturation` is that of the largest distance if every site were in the file, and evolved at one rate. `hybrid_odds`
    has a term for each species, which a reticulation above it adds to the score.
    """

    contrasts: Contrasts
    saturation: float
    hybrid_odds: Doubles
    has_clock: bool = True
    most_saturation: float = SATURATION_RANGE[1]
    unit: float = 1.0

    def fit(
        self, starts: Sequence[Dated], floor: float = -math.inf, margin: float = math.inf, tolerance: float = TOLERANCE
    ) -> list[FittedNetwork]:
        """Gives up on those that will not reach `floor`, or come within `margin` of the best so far."""
        fits = []
        for start in starts:
            point, promise = _solve(self._problem, start.parents, start.values, floor, tolerance)
            floor = max(floor, point.score - margin)
            fits.append(FittedNetwork(self._dated(start, point.values), point.score, promise))
        return fits

    def solve(self, start: Dated) -> Point:
        return _solve(self._problem, start.parents, start.values, -math.inf, TOLERANCE)[0]

    @functools.cached_property
    def _problem(self) -> _Problem:
        data = self.contrasts.matrix, self.contrasts.metric, self.contrasts.products, self.contrasts.miscalls
        return _Problem(*data, self.saturation, float(self.most_saturation), self.hybrid_odds, self.has_clock)

    def _dated(self, start: Dated, values: Doubles) -> Dated:
        """It keeps the gammas and the clock's heights, from which the lengths are soon found again."""
        last, kept = saturation_index(start), start.values.copy()
        inner = len(values) - last - 1
        kept[inner:-1] = values[last - start.reticulations : last]
        if self.has_clock:
            np.maximum(values[last + 1 :], 0, out=kept[:inner])
        return start.with_values(kept)


def saturation_index(dated: Dated) -> int:
    return len(dated.parents) - 1 + 2 * dated.reticulations


def network_at(dated: Dated, values: Doubles, scale: float) -> Network:
    """Its lengths, times `scale`, reach to where lineages meet. So it has next to no theta."""
    lengths, gammas = np.zeros(dated.parents.shape), dated.network.gammas
    hybrids, nodes = dated.parents[:, 1] != NONE, len(dated.parents)
    lengths[:-1, 0] = values[: nodes - 1]
    lengths[hybrids, 1] = values[nodes - 1 : nodes - 1 + dated.reticulations]
    return Network(dated.names, dated.parents, scale * lengths.clip(0), gammas, np.full(lengths.shape, THETA_RANGE[0]))


@entry_point
def _solve(
    problem: _Problem, parents: Parents, dated_values: Doubles, floor: float, tolerance: float
) -> tuple[Point, float]:
    """The best point, and the most that further steps might reach.

    A gamma and a length trade along a curved valley. A step that leaves it is mended by the next, so the search goes
    back to the best point only after two steps without a gain.
    """
    values, lowest, highest = _start(parents, len(problem.metric), dated_values, problem.saturation)
    odds = place_odds(parents, problem.hybrid_odds) if problem.has_clock else 0.0
    best = point = _point(problem, parents, values, odds)
    dense, damping, is_at_best, promised = len(best.slopes.mixing), _DAMPING, True, 0.0
    highest[dense - 1] = problem.most_saturation
    for steps in range(_MOST_STEPS):
        factor = factor_of(point.curvature, dense, damping)
        values, rise = bounded_step(factor, point.gradient, lowest - point.values, highest - point.values)
        if is_at_best:
            promised = rise
            if rise < tolerance * max(1, best.score / _POOR_SCORE):
                break
            if steps and best.score + _OPTIMISM * rise < floor:
                return best, best.score + _OPTIMISM * rise
        add_scaled(values, 1.0, point.values)
        point = _point(problem, parents, values, odds)
        if point.score > best.score:
            is_poor = point.score - best.score < _POOR_GAIN * promised
            damping = damping * _POOR_DAMPING if is_poor else max(damping / _GOOD_DAMPING, _DAMPING)
            best, is_at_best = point, True
        elif is_at_best:
            is_at_best = False
        else:
            point, damping, is_at_best = best, damping * MORE_DAMPING, True
    return best, best.score


@allocating
def _point(problem: _Problem, parents: Parents, values: Doubles, odds: float) -> Point:
    slopes, residuals, gradient, curvature = least_squares(
        parents, values, problem.contrasts, problem.metric, problem.products
    )
    last, miscalled = len(slopes.lefts), np.zeros(0)
    if len(problem.miscalls.lefts):
        miscalled = take_out(problem.miscalls, residuals)
        refit(problem.miscalls, slopes, miscalled, gradient, curvature)
    excess = (values[last] - problem.saturation) / _SATURATION_SD
    gradient[last] -= excess / _SATURATION_SD
    curvature[last, last] += 1 / _SATURATION_SD**2
    score = odds - (dot(residuals.ravel(), residuals.ravel()) + dot(miscalled, miscalled) + excess**2) / 2
    if problem.has_clock:
        score += add_clock(parents, len(problem.metric), values, gradient, curvature)
    return Point(values, score, residuals, excess, miscalled, slopes, gradient, curvature)


@entry_point
def _start(parents: Parents, leaves: int, dated_values: Doubles, saturation: float) -> tuple[Doubles, Doubles, Doubles]:
    """The values under a strict clock, and the bounds of each."""
    nodes, hybrids = len(parents), (len(parents) + 1) // 2 - leaves
    lengths, gammas, _ = edge_values(parents, leaves, dated_values)
    last, hybrid = nodes - 1 + 2 * hybrids, 0
    size = last + 1 + nodes - leaves
    values, lowest, highest = np.empty(size), np.zeros(size), np.full(size, _LONGEST)
    for node in range(nodes - 1):
        values[node] = lengths[node, 0]
        if node >= leaves and parents[node, 1] == NONE and parents[parents[node, 0], 1] != NONE:
            lowest[node] = _SHORTEST_BELOW_HYBRID
        if parents[node, 1] != NONE:
            gamma = last - hybrids + hybrid
            values[nodes - 1 + hybrid], values[gamma] = lengths[node, 1], gammas[node, 0]
            lowest[gamma], highest[gamma] = MIN_GAMMA, 1 - MIN_GAMMA
            hybrid += 1
    values[last], lowest[last], highest[last] = saturation, SATURATION_RANGE[0], SATURATION_RANGE[1]
    for inner in range(nodes - leaves):
        values[last + 1 + inner] = dated_values[inner]
    return values, lowest, highest
