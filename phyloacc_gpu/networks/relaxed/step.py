"""One damped step of Gauss and Newton's method, within bounds."""

from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, compiled, entry_point
from phyloacc_gpu.networks.network import NONE
from phyloacc_gpu.networks.pseudo.arithmetic import add_scaled, dot
from phyloacc_gpu.networks.search.ascent import solve_in_place

MORE_DAMPING = 30.0
_MOST_DAMPINGS = 20
_SLACK = 1e-10


class Factor(NamedTuple):
    """A curvature after Gaussian elimination of its last values, and the lower Cholesky factor of what that leaves.

    The last values are the heights. Each meets only the edges beside it, so they cost little to eliminate.
    """

    eliminated: Doubles
    lower: Doubles


@entry_point
def factor_of(curvature: Doubles, dense: int, ridge: float) -> Factor:
    """Of the curvature with `ridge` added to its diagonal, or more if rounding leaves it indefinite.

    `dense` counts the values before the heights.
    """
    for _ in range(_MOST_DAMPINGS):
        eliminated, rest = _eliminate(curvature, dense, ridge)
        try:
            return Factor(eliminated, np.linalg.cholesky(rest))  # type: ignore[arg-type]
        except Exception:  # compiled code can catch no narrower class
            ridge *= MORE_DAMPING
    raise FloatingPointError("The curvature is not finite.")


@allocating
def _eliminate(curvature: Doubles, dense: int, ridge: float) -> tuple[Doubles, Doubles]:
    """The pivots' rows, and the lower half of Schur's complement."""
    rows, rest = np.zeros((len(curvature) - dense, len(curvature))), np.zeros((dense, dense))
    for index in range(dense):
        add_scaled(rest[index], 1.0, curvature[index, : index + 1])
        rest[index, index] += ridge
    for pivot in range(len(rows)):
        row = rows[pivot]
        add_scaled(row, 1.0, curvature[dense + pivot])
        row[dense + pivot] += ridge
        for later in range(pivot + 1, len(rows)):
            if row[dense + later]:
                add_scaled(rows[later], -row[dense + later] / row[dense + pivot], row)
        for index in range(dense):
            if row[index]:
                add_scaled(rest[index], -row[index] / row[dense + pivot], row[: index + 1])
    return rows, rest


@compiled
def _divide(factor: Factor, vector: Doubles) -> None:
    """Divides by the matrix, in place."""
    rows, lower = factor
    dense = len(lower)
    for pivot in range(dense, len(vector)):
        row = rows[pivot - dense]
        if vector[pivot]:
            add_scaled(vector, -vector[pivot] / row[pivot], row[:dense])
            add_scaled(vector[pivot + 1 :], -vector[pivot] / row[pivot], row[pivot + 1 :])
    for index in range(dense):
        vector[index] = (vector[index] - dot(lower[index, :index], vector)) / lower[index, index]
    for index in range(dense - 1, -1, -1):
        vector[index] /= lower[index, index]
        add_scaled(vector, -vector[index], lower[index, :index])
    for pivot in range(len(vector) - 1, dense - 1, -1):
        row = rows[pivot - dense]
        vector[pivot] -= dot(row[:dense], vector) + dot(row[pivot + 1 :], vector[pivot + 1 :])
        vector[pivot] /= row[pivot]


@entry_point
def bounded_step(factor: Factor, gradient: Doubles, lowest: Doubles, highest: Doubles) -> tuple[Doubles, float]:
    """The best step within the bounds, and its rise, on the quadratic model whose curvature has this factor.

    It is the free step, plus the least push on each held value that brings it to its bound. Each round holds the value
    that lies farthest out of bounds, or lets go of one that pulls inwards.
    """
    size, count = len(gradient), 0
    free, step = gradient.copy(), np.empty(size)
    _divide(factor, free)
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
            add_scaled(step, system[rank, -1], pushes[rank])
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
        _divide(factor, pushes[count])
        count += 1
    for index in range(size):
        step[index] = min(max(step[index], lowest[index]), highest[index])
    return step, rise
