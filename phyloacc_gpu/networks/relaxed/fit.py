"""Least-squares fits of a topology to the distances, by Gauss and Newton's method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.networks.network import NONE, THETA_RANGE, Network, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import dot
from phyloacc_gpu.networks.relaxed.expected import Slopes, add_clock, least_squares
from phyloacc_gpu.networks.relaxed.observed import Contrasts
from phyloacc_gpu.networks.search.ascent import solve_in_place
from phyloacc_gpu.networks.search.dated import MIN_GAMMA, Dated, edge_values
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.ranking import shares_through

SATURATION_RANGE, _SATURATION_SD = (0.01, 0.95), 0.25
TOLERANCE, _POOR_SCORE = 0.01, -100.0
"""Below that score the tolerance grows in proportion, since a poor fit creeps on for many steps to no purpose."""
_NEARNESS = 3.0
"""Gene flow is likelier between close relatives: its odds fall as this power of the nodes between its parents."""
_SLACK = 1e-10
_LONGEST = 10.0
_SHORTEST_BELOW_HYBRID = -0.25
"""Two lineages that part at a reticulation meet later than either parent's would, by up to this much."""
_MOST_STEPS, _DAMPING, _MORE_DAMPING, _OPTIMISM = 40, 2.0, 30.0, 2.0


class Point(NamedTuple):
    """`values` is laid out as expected.py says. `excess` is the saturation's, in its prior's standard deviations."""

    values: Doubles
    score: float
    residuals: Doubles
    excess: float
    slopes: Slopes
    gradient: Doubles
    curvature: Doubles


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
            point, promise = self.solve(start, floor, tolerance)
            floor = max(floor, point.score - margin)
            fits.append(FittedNetwork(self._dated(start, point.values), point.score, promise))
        return fits

    def solve(self, start: Dated, floor: float = -math.inf, tolerance: float = TOLERANCE) -> tuple[Point, float]:
        """The best point, and the most that further steps might reach.

        A gamma and a length trade along a curved valley. A step that leaves it is mended by the next, so the search
        goes back to the best point only after two steps without a gain.
        """
        values, lowest, highest = _start(start.parents, len(start.names), start.values, self.saturation)
        highest[saturation_index(start)] = self.most_saturation
        odds = _place_odds(start.parents, self.hybrid_odds) if self.has_clock else 0.0
        best = point = self._point(start, values, odds)
        damping = _DAMPING
        for steps in range(_MOST_STEPS):
            room = lowest - point.values, highest - point.values
            step, rise = _bounded_step(cholesky(point.curvature, damping), point.gradient, *room)
            if point is best and rise < tolerance * max(1, best.score / _POOR_SCORE):
                break
            if point is best and steps and (promise := best.score + _OPTIMISM * rise) < floor:
                return best, promise
            is_second_try, point = point is not best, self._point(start, point.values + step, odds)
            if point.score > best.score:
                best, damping = point, max(damping / 3, _DAMPING)
            elif is_second_try:
                point, damping = best, damping * _MORE_DAMPING
        return best, best.score

    def _point(self, dated: Dated, values: Doubles, odds: float) -> Point:
        contrasts, fitted = self.contrasts, saturation_index(dated) + 1
        slopes, residuals, gradient, curvature = least_squares(
            dated.parents, values, contrasts.matrix, contrasts.products
        )
        excess = (values[fitted - 1] - self.saturation) / _SATURATION_SD
        gradient[fitted - 1] -= excess / _SATURATION_SD
        curvature[fitted - 1, fitted - 1] += 1 / _SATURATION_SD**2
        score = odds - float(np.vdot(residuals, residuals) + excess**2) / 2
        if self.has_clock:
            score += add_clock(dated.parents, len(dated.names), values, gradient, curvature)
        return Point(values, score, residuals, excess, slopes, gradient, curvature)

    def _dated(self, start: Dated, values: Doubles) -> Dated:
        """It keeps the gammas and the clock's heights, from which the lengths are soon found again."""
        last = saturation_index(start)
        heights = values[last + 1 :].clip(0) if self.has_clock else start.heights[len(start.names) :]
        return start.with_values(np.concatenate([heights, values[last - start.reticulations : last], [start.theta]]))


def cholesky(curvature: Doubles, ridge: float) -> Doubles:
    """The lower factor, after `ridge` is added to the diagonal. The other half of the result is not cleared."""
    damped = curvature.copy()
    damped.flat[:: len(damped) + 1] += ridge
    factor, failure = dpotrf(damped.T, clean=False, overwrite_a=True)
    return cholesky(curvature, ridge * _MORE_DAMPING) if failure else np.asarray(factor.T)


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
def _place_odds(parents: Parents, hybrid_odds: Doubles) -> float:
    """The log prior of the reticulations' places."""
    paths_up, total = shares_through(parents, np.ones(parents.shape)), 0.0
    for hybrid in range(len(parents)):
        left, right = parents[hybrid, 0], parents[hybrid, 1]
        if right != NONE:
            cycle_nodes, of_species = 2, np.inf
            for node in range(len(parents)):
                cycle_nodes += (paths_up[node, left] > 0) != (paths_up[node, right] > 0)
                if node < len(hybrid_odds) and paths_up[hybrid, node] > 0:
                    of_species = min(of_species, hybrid_odds[node])
            total += of_species - _NEARNESS * math.log(cycle_nodes)
    return total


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


@compiled
def _back_solve(factor: Doubles, vector: Doubles) -> None:
    """Divides by a matrix in place, given its lower Cholesky factor."""
    for row in range(len(vector)):
        vector[row] = (vector[row] - dot(factor[row, :row], vector[:row])) / factor[row, row]
    for row in range(len(vector) - 1, -1, -1):
        own = vector[row] = vector[row] / factor[row, row]
        for earlier in range(row):
            vector[earlier] -= factor[row, earlier] * own


@entry_point
def _bounded_step(factor: Doubles, gradient: Doubles, lowest: Doubles, highest: Doubles) -> tuple[Doubles, float]:
    """The best step within the bounds, and its rise, on the quadratic model whose curvature has this factor.

    Each round holds the value that lies farthest out of bounds, or lets go of one that pulls inwards.
    """
    size, count = len(gradient), 0
    free, step = gradient.copy(), np.empty(size)
    _back_solve(factor, free)
    held, bounds, pushes = np.empty(size, np.int64), np.empty(size), np.empty((size, size))
    system = np.empty((size, size + 1))
    for _ in range(2 * size):
        for rank in range(count):
            for other in range(count):
                system[rank, other] = pushes[other, held[rank]]
            system[rank, -1] = bounds[rank] - free[held[rank]]
        solve_in_place(system, count)
        worst, most = NONE, _SLACK
        for rank in range(count):
            inwards = system[rank, -1] * (1 if bounds[rank] == highest[held[rank]] else -1)
            worst, most = (rank, inwards) if inwards > most else (worst, most)
        for index in range(size):
            step[index] = free[index]
        for rank in range(count):
            for index in range(size):
                step[index] += system[rank, -1] * pushes[rank, index]
        rise = (dot(step, gradient) - dot(system[:count, -1], bounds[:count])) / 2
        if worst != NONE:
            count -= 1
            held[worst], bounds[worst] = held[count], bounds[count]
            for index in range(size):
                pushes[worst, index] = pushes[count, index]
            continue
        for rank in range(count):
            step[held[rank]] = bounds[rank]
        for index in range(size):
            outside = max(lowest[index] - step[index], step[index] - highest[index])
            worst, most = (index, outside) if outside > most else (worst, most)
        if worst == NONE:
            break
        held[count], bounds[count] = worst, min(max(step[worst], lowest[worst]), highest[worst])
        for index in range(size):
            pushes[count, index] = index == worst
        _back_solve(factor, pushes[count])
        count += 1
    for index in range(size):
        step[index] = min(max(step[index], lowest[index]), highest[index])
    return step, rise
