"""GC-biased gene conversion as a rival to acceleration. docs/validation-calls.md gives the model.

A lineage that switches has a rate, and a factor on its changes from A or T to G or C. Each branch's likelihood is
worked out for a grid of both, with the other branches held. All patterns of switches are then summed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.artefacts import passes
from phyloacc_gpu.artefacts.passes import ABOVE, BELOW, NO_BRANCH, Passes
from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.priors import Priors

RATES = FACTORS = 8
GRID = RATES * FACTORS
"""The first rate is the conserved one, and the first factor is 1."""
SWITCH_POINTS = 12

_FACTORS = np.array([1, *np.geomspace(2, 64, FACTORS - 1)], np.float32)
_GRID_FACTORS = np.tile(_FACTORS, RATES)
_SQUARINGS, _SATURATED = 12, 20.0
"""A longer branch changes nothing more, and its first step would be too long."""
_MATRIX = 16 * WIDTH
_TINY = 1e-30
_WEAK = 0, 3
"""A and T."""


class Grid(NamedTuple):
    """The priors of the accelerated rate and of the chance to switch, each as points and their log weights."""

    fast_rates: NDArray[np.float64]
    fast_weights: NDArray[np.float64]
    switch_logs: NDArray[np.float64]  # by point: of staying, and of switching
    switch_weights: NDArray[np.float64]


def grid_of(priors: Priors) -> Grid:
    def cells(scores: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        edges = special.ndtr([-np.inf, *(scores[1:] + scores[:-1]) / 2, np.inf])
        return special.ndtr(scores), np.log(np.diff(edges))

    places, fast_weights = cells(np.linspace(-3, 3, RATES - 1))
    quantiles, switch_weights = cells(np.linspace(-3.3, 2.2, SWITCH_POINTS))
    chances = special.betaincinv(priors.beta.a, priors.beta.b, quantiles).clip(1e-12, 1 - 1e-12)
    return Grid(priors.r2.quantile(places), fast_weights, np.log([1 - chances, chances]).T.copy(), switch_weights)


class Conversions(NamedTuple):
    """A thread's scratch space."""

    rates: Floats  # by point of the grid
    matrices: Floats  # two, with a point to a lane
    gains: NDArray[np.float64]  # by branch and point
    sums: Floats  # by branch: its clade's log weight if it has switched, and if its parent has not
    some_gains: Floats  # by branch: those of sixteen points


def new_conversions(branches: int) -> Conversions:
    gains = np.zeros((branches, GRID))
    return Conversions(
        lanes.aligned(GRID),
        lanes.aligned(2 * _MATRIX),
        gains,
        lanes.aligned(2 * branches * WIDTH),
        lanes.aligned(branches * WIDTH),
    )


@compiled
def begin(own: Conversions, grid: Grid, conserved_rate: float) -> None:
    for point in range(GRID):
        own.rates[point] = conserved_rate if point < FACTORS else grid.fast_rates[point // FACTORS - 1]
        for branch in range(len(own.gains)):
            own.gains[branch, point] = 0


@compiled
def add_branch(
    own: Conversions, work: Passes, branch: int, length: float, spectrum: Record, exchanges: NDArray[np.float64]
) -> None:
    """Adds the window's log-likelihood at each point of the grid, up to a constant."""
    frequencies, matrices = spectrum.frequencies, own.matrices
    for first in range(0, GRID, WIDTH):
        _store_transitions(own, first, length, frequencies, exchanges)
        for pattern in range(work.patterns[0]):
            above = passes.of_pattern(work, branch, ABOVE, pattern)
            below = passes.of_pattern(work, branch, BELOW, pattern)
            likelihood = lanes.splat(_TINY)
            for base in range(4):
                row = 4 * base * WIDTH
                passed = lanes.load(matrices, row) * below[0] + lanes.load(matrices, row + WIDTH) * below[1]
                passed = passed + lanes.load(matrices, row + 2 * WIDTH) * below[2]
                passed = passed + lanes.load(matrices, row + 3 * WIDTH) * below[3]
                likelihood = likelihood + passed * (frequencies[base] * above[base])
            lanes.store(work.values, pattern * WIDTH, likelihood)
        for at in range(0, work.patterns[0] * WIDTH, WIDTH):
            lanes.store(work.values, at, lanes.log(lanes.load(work.values, at)))
        lanes.store(work.matrix, 0, passes.add_sites(work, lanes.splat(0.0)))
        for lane in range(WIDTH):
            own.gains[branch, first + lane] += work.matrix[lane]


@compiled
def _store_transitions(
    own: Conversions, first: int, length: float, frequencies: Floats, exchanges: NDArray[np.float64]
) -> None:
    """By scaling and squaring (Moler and Van Loan 2003). They are kept as D = P - I, since short branches would cancel.

    For a short step t, D = Qt + (Qt)^2 / 2. Each doubling of the step makes it 2 D + D^2.
    """
    matrices = own.matrices
    step = lanes.minimum(lanes.load(own.rates, first) * length, _SATURATED) * 2.0**-_SQUARINGS
    for old in range(4):
        leaving = lanes.splat(0.0)
        for new in range(4):
            chance = step * (exchanges[old, new] * frequencies[new])
            if old in _WEAK and new not in _WEAK:
                chance = chance * lanes.load(_GRID_FACTORS, first)
            leaving = leaving + chance
            lanes.store(matrices, (4 * old + new) * WIDTH, chance)
        lanes.store(matrices, 5 * old * WIDTH, 0.0 - leaving)
    _combine_with_square(matrices, 1.0, 0.5)
    for _ in range(_SQUARINGS):
        _combine_with_square(matrices, 2.0, 1.0)
    for base in range(4):
        lanes.store(matrices, 5 * base * WIDTH, lanes.maximum(lanes.load(matrices, 5 * base * WIDTH) + 1.0, 0.0))


@inlined
def _combine_with_square(matrices: Floats, of_matrix: float, of_square: float) -> None:
    for row in range(4):
        for column in range(4):
            square = lanes.splat(0.0)
            for between in range(4):
                left = lanes.load(matrices, (4 * row + between) * WIDTH)
                square = square + left * lanes.load(matrices, (4 * between + column) * WIDTH)
            at = (4 * row + column) * WIDTH
            lanes.store(matrices, _MATRIX + at, lanes.load(matrices, at) * of_matrix + square * of_square)
    for at in range(0, _MATRIX, WIDTH):
        lanes.store(matrices, at, lanes.load(matrices, _MATRIX + at))


@compiled
def sum_patterns(
    own: Conversions, nodes: NDArray[np.void], is_free: NDArray[np.bool_], grid: Grid, log_sums: Floats
) -> None:
    """`log_sums` is by chance to switch and point of the grid. Each is relative to a tree without a switch."""
    sums, gains = own.sums, own.some_gains
    for first in range(0, GRID, WIDTH):
        for branch in range(len(nodes)):
            for lane in range(WIDTH):
                gains[branch * WIDTH + lane] = own.gains[branch, first + lane] - own.gains[branch, 0]
        for point in range(SWITCH_POINTS):
            for branch in range(len(nodes)):
                node, switched, kept = nodes[branch], lanes.load(gains, branch * WIDTH), lanes.splat(0.0)
                if node.left != NO_BRANCH:
                    left, right = 2 * node.left * WIDTH, 2 * node.right * WIDTH
                    switched = switched + lanes.load(sums, left) + lanes.load(sums, right)
                    kept = lanes.load(sums, left + WIDTH) + lanes.load(sums, right + WIDTH)
                if is_free[branch]:
                    kept = lanes.log_add(kept + grid.switch_logs[point, 0], switched + grid.switch_logs[point, 1])
                lanes.store(sums, 2 * branch * WIDTH, switched)
                lanes.store(sums, (2 * branch + 1) * WIDTH, kept)
            lanes.store(log_sums, point * GRID + first, lanes.load(sums, (2 * len(nodes) - 1) * WIDTH))


def against_acceleration(log_sums: Floats, grid: Grid) -> NDArray[np.float64]:
    """By locus: the log Bayes factors of conversion alone, and with acceleration, against acceleration alone."""
    by_point = log_sums.reshape(-1, SWITCH_POINTS, RATES, FACTORS) + grid.switch_weights[:, None, None]
    sums = special.logsumexp(by_point, axis=1)
    slow, fast = sums[:, 0], special.logsumexp(sums[:, 1:] + grid.fast_weights[:, None], axis=1)
    converted = special.logsumexp([slow[:, 1:], fast[:, 1:]], axis=2) - np.log(FACTORS - 1)
    return np.asarray(converted - fast[:, 0]).T
