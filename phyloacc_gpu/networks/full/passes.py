"""Running a plan on many site patterns at once: up for their probabilities, and down for the derivatives."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks.full.plan import (
    CLIMB,
    FIRST,
    INNER,
    JOIN,
    KIND,
    OTHER,
    OUTER,
    RESCALE,
    ROOT,
    SECOND,
    SOURCE,
    SPLIT,
    TARGET,
)
from phyloacc_gpu.networks.moran import fill_edge_matrix, fill_equilibrium

Longs = NDArray[np.int64]


class Leaves(NamedTuple):
    """Each species' distinct polynomials lie end to end in `coefficients`, from its entry in `starts`."""

    copies: Longs
    starts: Longs
    coefficients: Doubles


@entry_point
def fill_weights(
    matrices: Longs,
    lengths: Doubles,
    gammas: Doubles,
    thetas: Doubles,
    u: float,
    v: float,
    choose: Doubles,
    weights: Doubles,
) -> None:
    """An edge's matrix includes the chance that its copies take that edge."""
    scratch = np.empty((2, *choose.shape))
    for index in range(len(matrices) - 1):
        node, column, count, first = matrices[index]
        matrix, inherited = weights[first : first + (count + 1) ** 2], gammas[node, column] ** count
        fill_edge_matrix(count, lengths[node, column], thetas[node, column], u, v, choose, scratch, matrix)
        for entry in range(len(matrix)):
            matrix[entry] *= inherited
    node, column, count, first = matrices[-1]
    fill_equilibrium(count, thetas[node, column], u, v, weights[first:])


@entry_point
def pass_up(
    steps: Longs,
    weights: Doubles,
    choose: Doubles,
    leaves: Leaves,
    patterns: NDArray[np.uint16],
    rows: Doubles,
    logs: Doubles,
) -> None:
    """Fill `logs` with each pattern's log-probability. `rows` has a lane per pattern, and is left at the last batch."""
    for start in range(0, len(patterns), rows.shape[1]):
        lanes = min(rows.shape[1], len(patterns) - start)
        rows.fill(0.0)
        for lane in range(lanes):
            row, logs[start + lane] = 0, 0.0
            for leaf, count in enumerate(leaves.copies):
                first = leaves.starts[leaf] + patterns[start + lane, leaf] * (count + 1)
                for ones in range(count + 1):
                    rows[row + ones, lane] = leaves.coefficients[first + ones]
                row += count + 1
        for step in steps:
            if step[KIND] == RESCALE:
                _rescale(step, rows, lanes, logs[start:])
            else:
                _step_up(step, weights, choose, rows, lanes)
        for lane in range(lanes):
            logs[start + lane] += math.log(rows[-1, lane])


@inlined
def _term(step: Longs, outer: int, inner: int, i: int, j: int) -> tuple[int, int, int]:
    """Where one product goes, the row that it comes from, and the row or weight that multiplies it."""
    first, second, both = step[FIRST], step[SECOND], step[FIRST] + step[SECOND] - 1
    if step[KIND] == CLIMB or step[KIND] == ROOT:
        target, source = (outer * step[INNER] + inner) * first + i, (outer * second + j) * step[INNER] + inner
        other = i * second + j
    elif step[KIND] == JOIN:
        target, source, other = (outer * step[INNER] + inner) * both + i + j, outer * first + i, inner * second + j
    elif step[KIND] == SPLIT:
        target, source, other = (outer * first + i) * second + j, outer * both + i + j, 0
    else:
        target, source, other = outer * both + i + j, (outer * first + i) * second + j, 0
    return step[TARGET] + target, step[SOURCE] + source, step[OTHER] + other


@inlined
def _weight(step: Longs, weights: Doubles, choose: Doubles, other: int, i: int, j: int) -> float:
    if step[KIND] == SPLIT:
        left_zeros, right_zeros = step[FIRST] - 1 - i, step[SECOND] - 1 - j
        return choose[i + j, i] * choose[left_zeros + right_zeros, left_zeros]
    return weights[other] if step[KIND] == CLIMB or step[KIND] == ROOT else 1.0


@inlined
def _add_multiple(target: Doubles, source: Doubles, weight: float, lanes: int) -> None:
    for lane in range(lanes):
        target[lane] += weight * source[lane]


@inlined
def _add_product(target: Doubles, source: Doubles, other: Doubles, lanes: int) -> None:
    for lane in range(lanes):
        target[lane] += source[lane] * other[lane]


@compiled
def _step_up(step: Longs, weights: Doubles, choose: Doubles, rows: Doubles, lanes: int) -> None:
    for outer in range(step[OUTER]):
        for inner in range(step[INNER]):
            for i in range(step[FIRST]):
                for j in range(step[SECOND]):
                    target, source, other = _term(step, outer, inner, i, j)
                    if step[KIND] == JOIN:
                        _add_product(rows[target], rows[source], rows[other], lanes)
                    else:
                        _add_multiple(rows[target], rows[source], _weight(step, weights, choose, other, i, j), lanes)


@compiled
def _rescale(step: Longs, rows: Doubles, lanes: int, logs: Doubles) -> None:
    factors = rows[step[OTHER]]
    for row in range(step[TARGET], step[TARGET] + step[OUTER]):
        _add_multiple(factors, rows[row], 1.0, lanes)
    for lane in range(lanes):
        total = max(factors[lane], 1e-300)
        logs[lane] += math.log(total)
        factors[lane] = 1 / total
    _multiply(step, rows, factors, lanes)


@compiled
def _multiply(step: Longs, rows: Doubles, factors: Doubles, lanes: int) -> None:
    for row in rows[step[TARGET] : step[TARGET] + step[OUTER]]:
        for lane in range(lanes):
            row[lane] *= factors[lane]


@entry_point
def pass_down(
    steps: Longs, weights: Doubles, choose: Doubles, rows: Doubles, counts: Doubles, slopes: Doubles, totals: Doubles
) -> None:
    """After `pass_up` on one batch, add to `totals` the slope of the sum of counts x logs in each weight.

    `slopes` is scratch like `rows`. `totals` has a row per weight, and the same lanes.
    """
    lanes = len(counts)
    slopes.fill(0.0)
    for lane in range(lanes):
        slopes[-1, lane] = counts[lane] / rows[-1, lane] if rows[-1, lane] > 0 else 0.0
    for step in steps[::-1]:
        if step[KIND] == RESCALE:
            _multiply(step, slopes, rows[step[OTHER]], lanes)
        for outer in range(step[OUTER]):
            for inner in range(step[INNER]):
                for i in range(step[FIRST]):
                    for j in range(step[SECOND]):
                        target, source, other = _term(step, outer, inner, i, j)
                        if step[KIND] == JOIN:
                            _add_product(slopes[source], slopes[target], rows[other], lanes)
                            _add_product(slopes[other], slopes[target], rows[source], lanes)
                            continue
                        weight = _weight(step, weights, choose, other, i, j)
                        _add_multiple(slopes[source], slopes[target], weight, lanes)
                        if step[KIND] == CLIMB or step[KIND] == ROOT:
                            _add_product(totals[other], slopes[target], rows[source], lanes)
