"""The steps of a plan, applied to its tensors: forwards for the values, and backwards for the slopes."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks import moran
from phyloacc_gpu.networks.pseudo.arithmetic import add_product
from phyloacc_gpu.networks.pseudo.plan import (
    AFTER,
    BEFORE,
    CLIMB,
    KIND,
    LINEAGES,
    PARTNERS,
    PLACE,
    PLACES,
    SETTLE,
    SOURCE,
    SPLIT,
    SPREAD,
    TARGET,
    Longs,
)

_TILE = 256


@entry_point
def _edge_matrix(lineages: int, length: float, theta: float, u: float, v: float, choose: Doubles) -> Doubles:
    """Rows are the sample at the edge's foot."""
    size = lineages + 1
    downwards, matrix = np.empty(size * size), np.empty((size, size))
    moran.fill_edge_matrix(lineages, length, theta, u, v, choose, np.empty((2, size, size)), downwards)
    for foot in range(size):
        for top in range(size):
            matrix[foot, top] = downwards[top * size + foot]
    return matrix


@entry_point
def _spread_matrix(lineages: int, first: float, second: float) -> Doubles:
    """Row r is x^r y^(n-r), of degree n in each edge: x = first x1 (x2 + y2) + second (x1 + y1) x2."""
    size = lineages + 1
    matrix = np.zeros((size, size * size))
    for ones in range(size):
        row = matrix[ones]
        row[0] = 1
        for done in range(lineages):
            both = first + second
            factor = (0.0, second, first, both) if done < ones else (both, first, second, 0.0)
            for i in range(done, -1, -1):
                for j in range(done, -1, -1):
                    at, term = i * size + j, row[i * size + j]
                    row[at] = factor[0] * term
                    row[at + 1] += factor[1] * term
                    row[at + size] += factor[2] * term
                    row[at + size + 1] += factor[3] * term
    return matrix


@entry_point
def _matrix(
    step: Longs, lengths: Doubles, gammas: Doubles, thetas: Doubles, u: float, v: float, choose: Doubles
) -> Doubles:
    """A row for each number of ones at the foot, and a column for each at the top: of one edge, or of both."""
    kind, place, lineages, _, _, _, first, _ = step
    node, column = divmod(place, PLACES)
    if kind == CLIMB:
        return _edge_matrix(lineages, lengths[node, column - 1], thetas[node, column - 1], u, v, choose)
    if kind == SPREAD:
        return _spread_matrix(lineages, gammas[node, 0], gammas[node, 1])
    second = lineages - first
    matrix = np.zeros((lineages + 1, (first + 1) * (second + 1)))
    chance = gammas[node, 0] ** first * gammas[node, 1] ** second
    for i in range(first + 1):
        for j in range(second + 1):
            matrix[i + j, i * (second + 1) + j] = chance * choose[i + j, i] * choose[lineages - i - j, first - i]
    return matrix


@compiled
def _group_end(steps: Longs, start: int, direction: int) -> int:
    """Steps of one group share their matrix."""
    end = start + direction
    while 0 <= end < len(steps) and steps[end, KIND] == steps[start, KIND] and steps[end, PLACE] == steps[start, PLACE]:
        if steps[end, LINEAGES] != steps[start, LINEAGES] or (
            steps[end, KIND] != CLIMB and steps[end, PARTNERS] != steps[start, PARTNERS]
        ):
            break
        end += direction
    return end


@entry_point
def run_plan(
    steps: Longs,
    lengths: Doubles,
    gammas: Doubles,
    thetas: Doubles,
    u: float,
    v: float,
    choose: Doubles,
    values: Doubles,
) -> None:
    start, columns, tile = 0, np.empty(_TILE, np.uint64), np.empty(_TILE)
    while start < len(steps):
        end, (kind, _, lineages, target, _, _, _, _) = _group_end(steps, start, 1), steps[start]
        if kind == SETTLE:
            moran.fill_equilibrium(lineages, thetas[-1, 0], u, v, values[target:])
        else:
            matrix = _matrix(steps[start], lengths, gammas, thetas, u, v, choose)
            for index in range(start, end):
                _apply(steps[index], matrix, values, columns, tile)
        start = end


@inlined
def _width(step: Longs) -> int:
    """Of the target, as a row for each number of ones in the moving sample."""
    return step[BEFORE] * (step[PARTNERS] + 1) * step[AFTER] if step[KIND] == CLIMB else step[AFTER]


@inlined
def _find_columns(step: Longs, start: int, columns: NDArray[np.uint64]) -> int:
    """Where the target's columns from `start` on lie in a row of the source. Returns how many there are."""
    size, run = min(len(columns), _width(step) - start), _width(step) // step[BEFORE]
    gap, left = step[LINEAGES] * step[AFTER], run - start % run
    at = start + start // run * gap
    for column in range(size):
        columns[column], at, left = at, at + 1, left - 1
        if left == 0:
            at, left = at + gap, run
    return size


@compiled
def _apply(step: Longs, matrix: Doubles, values: Doubles, columns: NDArray[np.uint64], tile: Doubles) -> None:
    """The source is gathered a tile at a time, so that the inner loop is long, contiguous and in the cache."""
    width = _width(step)
    for start in range(0, width, len(columns)):
        size = _find_columns(step, start, columns)
        for row in range(matrix.shape[1]):
            source = values[step[SOURCE] + row * step[AFTER] :]
            for column in range(size):
                tile[column] = source[columns[column]]
            for ones in range(matrix.shape[0]):
                weight, target = matrix[ones, row], values[step[TARGET] + ones * width + start :]
                for column in range(size if weight else 0):
                    target[column] += weight * tile[column]


@compiled
def _apply_backwards(
    step: Longs,
    matrix: Doubles,
    values: Doubles,
    slopes: Doubles,
    by_matrix: Doubles,
    columns: NDArray[np.uint64],
    tiles: Doubles,
) -> None:
    width, tile, by_tile = _width(step), tiles[0], tiles[1]
    for start in range(0, width, len(columns)):
        size = _find_columns(step, start, columns)
        for row in range(matrix.shape[1]):
            first = step[SOURCE] + row * step[AFTER]
            source, by_source = values[first:], slopes[first:]
            for column in range(size):
                tile[column], by_tile[column] = source[columns[column]], 0.0
            for ones in range(matrix.shape[0]):
                weight, by_target, total = matrix[ones, row], slopes[step[TARGET] + ones * width + start :], 0.0
                for column in range(size if weight or step[KIND] != SPLIT else 0):
                    total = add_product(total, by_target[column], tile[column])
                    by_tile[column] += weight * by_target[column]
                by_matrix[ones, row] += total
            for column in range(size):
                by_source[columns[column]] += by_tile[column]


@compiled
def _dot(left: Doubles, right: Doubles) -> float:
    total = 0.0
    for index in range(left.size):
        total += left.flat[index] * right.flat[index]
    return total


@compiled
def _length_slope(matrix: Doubles, by_matrix: Doubles, theta: float, u: float, v: float) -> float:
    """An edge's matrix changes with its length as the generator times the matrix."""
    lineages, total = len(matrix) - 1, 0.0
    for ones in range(lineages + 1):
        zeros = lineages - ones
        loss, gain = ones * ((ones - 1) / theta + u), zeros * ((zeros - 1) / theta + v)
        stay = 2 * ones * zeros / theta + ones * v + zeros * u
        fewer, more = matrix[max(ones - 1, 0)], matrix[min(ones + 1, lineages)]
        for top in range(lineages + 1):
            total += by_matrix[ones, top] * (loss * fewer[top] + gain * more[top] - stay * matrix[ones, top])
    return total


@entry_point
def run_plan_backwards(
    steps: Longs,
    lengths: Doubles,
    gammas: Doubles,
    thetas: Doubles,
    u: float,
    v: float,
    choose: Doubles,
    values: Doubles,
    slopes: Doubles,
    by_length: Doubles,
    by_gamma: Doubles,
) -> float:
    """Returns the slope in theta, for which the matrices are differenced. Gammas must not be 0."""
    start, by_theta = len(steps) - 1, 0.0
    columns, tiles = np.empty(_TILE, np.uint64), np.empty((2, _TILE))
    while start >= 0:
        end, (kind, place, lineages, target, _, _, first, _) = _group_end(steps, start, -1), steps[start]
        node, column = divmod(place, PLACES)
        theta = thetas[-1, 0] if kind == SETTLE else thetas[node, max(column - 1, 0)]
        step = moran.RELATIVE_STEP * theta
        if kind == SETTLE:
            moments = np.empty(lineages + 1)
            for shift in (step, -step):
                moran.fill_equilibrium(lineages, theta + shift, u, v, moments)
                by_theta += _dot(moments, slopes[target:]) / (2 * shift)
        else:
            matrix = _matrix(steps[start], lengths, gammas, thetas, u, v, choose)
            by_matrix = np.zeros(matrix.shape)
            for index in range(start, end, -1):
                _apply_backwards(steps[index], matrix, values, slopes, by_matrix, columns, tiles)
            if kind == CLIMB:
                by_length[node, column - 1] += _length_slope(matrix, by_matrix, theta, u, v)
                for shift in (step, -step):
                    shifted = _edge_matrix(lineages, lengths[node, column - 1], theta + shift, u, v, choose)
                    by_theta += _dot(by_matrix, shifted) / (2 * shift)
            elif kind == SPREAD:
                for shift in (moran.RELATIVE_STEP, -moran.RELATIVE_STEP):
                    shifted = _spread_matrix(lineages, gammas[node, 0] + shift, gammas[node, 1])
                    by_gamma[node, 0] += _dot(by_matrix, shifted) / (2 * shift)
                    shifted = _spread_matrix(lineages, gammas[node, 0], gammas[node, 1] + shift)
                    by_gamma[node, 1] += _dot(by_matrix, shifted) / (2 * shift)
            else:
                by_gamma[node, 0] += _dot(by_matrix, matrix) * first / gammas[node, 0]
                by_gamma[node, 1] += _dot(by_matrix, matrix) * (lineages - first) / gammas[node, 1]
        start = end
    return by_theta
