"""BFGS ascent under constraints of the form x[i] - x[j] >= gap, for many small problems in lockstep.

SciPy's SLSQP solves the same problem, but cannot start from a known curvature, give up on a hopeless problem, or share
one batch of evaluations between problems. The search owes most of its speed to these three.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks.pseudo.arithmetic import dot

ZERO = -1
"""As an index in a constraint, the number 0."""
MAX_ITERATIONS = 300
_MAX_HALVINGS = 12
_SUFFICIENT_RISE, _LEAST_SHRINK = 1e-4, 0.1
"""Armijo's rule: a step must gain this share of what its slope promises, or it shrinks to the top of a parabola."""
_UNTRUSTED_TOLERANCE = 0.01
"""A factor on the tolerance, until the curvature has been learned."""
_OPTIMISM = 4
"""An ascent may gain this many times what its quadratic model predicts."""


class Constraints(NamedTuple):
    uppers: NDArray[np.int64]
    lowers: NDArray[np.int64]
    gaps: Doubles


class Summit(NamedTuple):
    """`promise` is the most that more steps might reach. It equals `value` once the ascent has converged."""

    x: Doubles
    value: float
    promise: float


Ascent = Generator[Doubles, tuple[float, Doubles, float], Summit]


def ascend(x: Doubles, inverse: Doubles, constraints: Constraints, tolerance: float, rescale: bool) -> Ascent:
    """Yields points, and is sent the value and the slopes at each, and the least value that is still of interest.

    `inverse` estimates the inverse of minus the Hessian, up to a factor if `rescale`. A row of zeros fixes a variable.
    """
    value, slopes, floor = yield x
    for iteration in range(MAX_ITERATIONS):
        step, rise = _newton_step(x, slopes, inverse, *constraints)
        is_trusted = iteration > 2 * rescale
        if not rise > tolerance * (1 if is_trusted else _UNTRUSTED_TOLERANCE):
            break
        if is_trusted and value + _OPTIMISM * rise < floor:
            return Summit(x, value, value + _OPTIMISM * rise)
        for _ in range(_MAX_HALVINGS):
            trial = x + step
            new_value, new_slopes, floor = yield trial
            if new_value >= value + _SUFFICIENT_RISE * rise:
                break
            shrink = max(_LEAST_SHRINK, 0.5 * rise / (rise + value - new_value))
            step, rise = shrink * step, shrink * rise
        else:
            break
        _update(inverse, step, slopes, new_slopes, rescale and iteration == 0)
        x, value, slopes = trial, new_value, new_slopes
    return Summit(x, value, value)


@inlined
def _difference(vector: Doubles, upper: int, lower: int) -> float:
    return (0.0 if upper == ZERO else vector[upper]) - (0.0 if lower == ZERO else vector[lower])


@entry_point
def _update(inverse: Doubles, step: Doubles, old_slopes: Doubles, new_slopes: Doubles, rescale: bool) -> None:
    """With s the step and y the fall in the slopes: H + (1 + y'Hy / s'y) ss' / s'y - (Hy s' + s y'H) / s'y."""
    size = len(step)
    change, image = np.empty(size), np.empty(size)
    for row in range(size):
        change[row] = old_slopes[row] - new_slopes[row]
    for row in range(size):
        image[row] = dot(inverse[row], change)
    curvature, norm = dot(step, change), dot(change, image)
    if not curvature > 1e-10 * norm:
        return
    scale = curvature / norm if rescale else 1.0
    weight = (1 + scale * norm / curvature) / curvature
    for row in range(size):
        of_step, of_image = weight * step[row] - scale * image[row] / curvature, -scale * step[row] / curvature
        for column in range(size):
            inverse[row, column] = scale * inverse[row, column] + of_step * step[column] + of_image * image[column]


@compiled
def solve_in_place(system: Doubles, size: int) -> None:
    """Gauss-Jordan on a positive definite matrix. The right side, and then the answer, is in the last column."""
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot, size):
                    system[row, column] -= factor * system[pivot, column]
                system[row, -1] -= factor * system[pivot, -1]
    for row in range(size):
        system[row, -1] /= system[row, row]


@entry_point
def _newton_step(
    x: Doubles, slopes: Doubles, inverse: Doubles, uppers: NDArray[np.int64], lowers: NDArray[np.int64], gaps: Doubles
) -> tuple[Doubles, float]:
    """The best allowed step on the quadratic model, and its product with the slopes.

    Lawson and Hanson's active-set method finds the constraints' multipliers.
    """
    size, count, room = len(x), 0, min(len(gaps), len(x) + 4)
    free, step = np.empty(size), np.empty(size)
    for row in range(size):
        free[row] = step[row] = dot(inverse[row], slopes)
    active, multipliers = np.empty(room, np.int64), np.empty(room)
    pushes, system = np.empty((room, size)), np.empty((room, room + 1))
    for _ in range(4 * room):
        worst, worst_slack = -1, -1e-13
        for rule in range(len(gaps)):
            slack = (
                _difference(x, uppers[rule], lowers[rule]) + _difference(step, uppers[rule], lowers[rule]) - gaps[rule]
            )
            for rank in range(count if slack < worst_slack else 0):
                slack *= active[rank] != rule
            if slack < worst_slack:
                worst, worst_slack = rule, slack
        if worst < 0 or count == room:
            break
        active[count], multipliers[count] = worst, 0.0
        for row in range(size):
            pushes[count, row] = _difference(inverse[row], uppers[worst], lowers[worst])
        count += 1
        while count:
            for rank in range(count):
                upper, lower = uppers[active[rank]], lowers[active[rank]]
                for other in range(count):
                    system[rank, other] = _difference(pushes[other], upper, lower)
                system[rank, rank] *= 1 + 1e-13  # the constraints around a cycle are not independent
                system[rank, -1] = gaps[active[rank]] - _difference(x, upper, lower) - _difference(free, upper, lower)
            solve_in_place(system, count)
            reach, blocker = 1.0, -1
            for rank in range(count):
                if system[rank, -1] < 0 and multipliers[rank] < reach * (multipliers[rank] - system[rank, -1]):
                    reach, blocker = multipliers[rank] / (multipliers[rank] - system[rank, -1]), rank
            for rank in range(count):
                multipliers[rank] += reach * (system[rank, -1] - multipliers[rank])
            if blocker < 0:
                break
            count -= 1
            active[blocker], multipliers[blocker] = active[count], multipliers[count]
            for row in range(size):
                pushes[blocker, row] = pushes[count, row]
        for row in range(size):
            step[row] = free[row]
            for rank in range(count):
                step[row] += multipliers[rank] * pushes[rank, row]

    # Rounding must not leave the allowed region. Upper bounds come first, and the rest in the order of their `lowers`.
    for rule in range(len(gaps)):
        upper, lower = uppers[rule], lowers[rule]
        excess = gaps[rule] - _difference(x, upper, lower) - _difference(step, upper, lower)
        if excess > 0 and upper == ZERO:
            step[lower] -= excess
        elif excess > 0:
            step[upper] += excess
    return step, dot(step, slopes)
