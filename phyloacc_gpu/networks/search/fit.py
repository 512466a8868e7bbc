"""Gradient fits of heights, gammas and theta, for a batch of topologies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Network, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import Gradient
from phyloacc_gpu.networks.pseudo.correlations import edge_terms, pair_moments
from phyloacc_gpu.networks.search.ascent import ZERO, Ascent, Constraints, ascend
from phyloacc_gpu.networks.search.dated import MIN_GAMMA, Dated, edge_values, value_slopes

MAX_HEIGHT = 10.0
MIN_THETA, MAX_THETA = 1e-6, 10.0
ROUGH, FINE = 1e-3, 1e-7
"""Tolerances, in `Fitter.unit`s."""
_ROUNDING = 4e-15
_RIDGE = 4.0
"""In units. With no other curvature, a step as large as a value's scale would cost half of this."""
_ROOT_IN_HEIGHTS_SCALE, _ROOT_IN_THETAS_SCALE = 0.1, 0.01
"""These shares of the root's height keep a scale from vanishing with its value."""


class FittedNetwork(NamedTuple):
    """A fit that was given up has a `promise` above its `loglik`."""

    dated: Dated
    loglik: float
    promise: float

    @property
    def reticulations(self) -> int:
        return self.dated.reticulations


class AnyFitter(Protocol):
    @property
    def unit(self) -> float: ...

    def fit(
        self, starts: Sequence[Dated], floor: float = ..., margin: float = ..., tolerance: float = ...
    ) -> list[FittedNetwork]: ...


@dataclass(frozen=True, eq=False)
class Fitter:
    """`weights` is roughly the curvature in each F, and `is_calibrated` if its scale is right too.

    `unit` is how often the likelihood counts one site: differences of a few units are noise.
    """

    gradients: Callable[[Sequence[Network]], list[Gradient]]
    rate: float
    weights: Doubles
    is_calibrated: bool
    unit: float
    fits_theta: bool

    def fit(
        self, starts: Sequence[Dated], floor: float = -math.inf, margin: float = math.inf, tolerance: float = ROUGH
    ) -> list[FittedNetwork]:
        """Gives up on those that will not reach `floor`, or come within `margin` of the best in the batch."""
        ascents = [self._ascent(start, tolerance) for start in starts]
        points, fits = dict(enumerate(map(next, ascents))), {}
        while points:
            networks = [starts[index].with_values(x).network for index, x in points.items()]
            gradients = self.gradients(networks)
            floor = max(floor, max(gradient.loglik for gradient in gradients) - margin)
            for index, network, gradient in zip(list(points), networks, gradients, strict=True):
                slopes = value_slopes(network.parents, len(network.names), *gradient[1:])
                try:
                    points[index] = ascents[index].send((gradient.loglik, slopes, floor))
                except StopIteration as stop:
                    del points[index]
                    fits[index] = FittedNetwork(starts[index].with_values(stop.value.x), *stop.value[1:])
        return [fits[index] for index in range(len(starts))]

    def _ascent(self, start: Dated, tolerance: float) -> Ascent:
        leaves, size = len(start.names), len(start.values) - (not self.fits_theta)
        curvature = _curvature(start.parents, leaves, start.values, self.rate, self.weights, self.unit)
        inverse = np.zeros((len(start.values),) * 2)
        inverse[:size, :size] = np.linalg.inv(curvature[:size, :size])
        constraints = Constraints(*_constraints(start.parents, leaves, self.fits_theta))
        return ascend(start.values, inverse, constraints, tolerance * self.unit, not self.is_calibrated)


@entry_point
def _nudged_moments(parents: Parents, leaves: int, values: Doubles, rate: float, index: int, step: float) -> Doubles:
    moved, is_height = values.copy(), index < len(parents) - leaves
    moved[index] += 0.0 if is_height else step
    lengths, gammas, thetas = edge_values(parents, leaves, moved)
    for node in range(len(parents) - 1 if is_height else 0):  # directly, since a length may have to become negative
        for side in range(2):
            lengths[node, side] += step * ((parents[node, side] == index + leaves) - (node == index + leaves))
    return pair_moments(parents, edge_terms(parents, lengths, gammas, thetas, rate))


@entry_point
def _curvature(parents: Parents, leaves: int, values: Doubles, rate: float, weights: Doubles, unit: float) -> Doubles:
    """Gauss and Newton's, for weighted squares of the leaves' F. A ridge keeps steps short where F does not respond."""
    size, inner, theta = len(values), len(parents) - leaves, values[-1]
    curvature, f = np.zeros((size, size)), _nudged_moments(parents, leaves, values, rate, size - 1, 0.0)
    # A pair's F depends on few values. Each slope is stored with its value's index, and the pair's slope before it.
    slopes, latest = [(0.0, 0, NONE)], np.full((leaves, leaves), NONE)
    for index in range(size):
        if index < inner:
            scale, step = values[index] + theta + _ROOT_IN_HEIGHTS_SCALE * values[inner - 1], 1e-4 * theta
        else:
            scale = 1.0 if index < size - 1 else theta + _ROOT_IN_THETAS_SCALE * values[inner - 1]
            step = 1e-5 * scale
        nudged = _nudged_moments(parents, leaves, values, rate, index, step)
        for a in range(leaves):
            for b in range(a, leaves):
                if abs(nudged[a, b] - f[a, b]) > _ROUNDING:
                    slope = (nudged[a, b] - f[a, b]) / step
                    slopes.append((slope, index, latest[a, b]))
                    entry = latest[a, b] = len(slopes) - 1
                    while entry != NONE:
                        other_slope, other, entry = slopes[entry]
                        curvature[index, other] += weights[a, b] * slope * other_slope
        for other in range(index):
            curvature[other, index] = curvature[index, other]
        curvature[index, index] += 1e-6 * curvature[index, index] + _RIDGE * unit / scale**2
    return curvature


@entry_point
def _constraints(parents: Parents, leaves: int, fits_theta: bool) -> tuple[np.ndarray, np.ndarray, Doubles]:
    inner = len(parents) - leaves
    theta = inner + (len(parents) + 1) // 2 - leaves
    rules = [(ZERO, inner - 1, -MAX_HEIGHT)]
    for gamma in range(inner, theta):
        rules.append((ZERO, gamma, MIN_GAMMA - 1))
        rules.append((gamma, ZERO, MIN_GAMMA))
    if fits_theta:
        rules.append((ZERO, theta, -MAX_THETA))
        rules.append((theta, ZERO, MIN_THETA))
    for node in range(len(parents) - 1):
        for side in range(1 + (parents[node, 1] != NONE)):
            rules.append((parents[node, side] - leaves, max(node - leaves, ZERO), 0.0))
    uppers, lowers, gaps = np.empty(len(rules), np.int64), np.empty(len(rules), np.int64), np.empty(len(rules))
    for index, rule in enumerate(rules):
        uppers[index], lowers[index], gaps[index] = rule
    return uppers, lowers, gaps
