"""What drift, mutation and inheritance do to a polynomial's coefficients along an edge."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import compiled, entry_point

Floats = NDArray[np.float64]
SERIES_TERMS = 17
"""Beyond those that reach the far corner. With a step of at most one expected event, the rest is under 1e-15."""


@functools.cache
def binomials(largest: int) -> Floats:
    table = np.zeros((largest + 1, largest + 1))
    table[:, 0] = 1
    for count in range(1, largest + 1):
        table[count, 1:] = table[count - 1, 1:] + table[count - 1, :-1]
    return table


@entry_point
def fill_weights(
    matrices: NDArray[np.int64],
    lengths: Floats,
    gammas: Floats,
    thetas: Floats,
    u: float,
    v: float,
    choose: Floats,
    scratch: Floats,
    weights: Floats,
) -> None:
    """`scratch` is two squares as large as `choose`. An edge's matrix includes the chance that its copies take it."""
    for index in range(len(matrices) - 1):
        node, column, count, first = matrices[index]
        chances = scratch[_transitions(count, lengths[node, column], thetas[node, column], u, v, scratch)]
        inherited = gammas[node, column] ** count
        for top in range(count + 1):
            for bottom in range(count + 1):
                rebased = choose[count, top] / choose[count, bottom]
                weights[first + top * (count + 1) + bottom] = inherited * rebased * chances[top, bottom]

    # The root's frequency of allele 1 is Beta(theta u, theta v).
    node, column, count, first = matrices[-1]
    alpha, beta = thetas[node, column] * u, thetas[node, column] * v
    for ones in range(count + 1):
        moment = 1.0
        for drawn in range(count):
            moment *= (alpha + drawn if drawn < ones else beta + (drawn - ones)) / (alpha + beta + drawn)
        weights[first + ones] = moment


@compiled
def _transitions(count: int, length: float, theta: float, u: float, v: float, scratch: Floats) -> int:
    """The Moran model's transition matrix, in the square of `scratch` whose index is returned.

    Uniformization and squaring add only positive terms, so even the smallest entries keep their precision.
    """
    fastest = count * count / (2 * theta) + count * max(u, v)
    squarings = max(math.frexp(fastest * length)[1], 0)
    step, now = length * 0.5**squarings, 0
    for top in range(count + 1):
        for bottom in range(count + 1):
            scratch[now, top, bottom] = top == bottom
    for term in range(count + SERIES_TERMS, 0, -1):
        old, new, share = scratch[now], scratch[1 - now], step / term
        for top in range(count + 1):
            drift = top * (count - top) / theta
            up, down = drift + u * (count - top), drift + v * top
            stay = max(fastest - up - down, 0.0)
            more, same, fewer, row = old[min(top + 1, count)], old[top], old[max(top - 1, 0)], new[top]
            for bottom in range(count + 1):
                row[bottom] = share * (up * more[bottom] + stay * same[bottom] + down * fewer[bottom])
            row[top] += 1
        now = 1 - now
    _normalize(scratch[now], count)

    for _ in range(squarings):
        old, new = scratch[now], scratch[1 - now]
        for top in range(count + 1):
            row = new[top]
            for bottom in range(count + 1):
                row[bottom] = 0
            for middle in range(count + 1):
                chance, onward = old[top, middle], old[middle]
                for bottom in range(count + 1):
                    row[bottom] += chance * onward[bottom]
        now = 1 - now
        _normalize(new, count)  # or each squaring would double the rounding error
    return now


@compiled
def _normalize(matrix: Floats, count: int) -> None:
    for top in range(count + 1):
        row, total = matrix[top], 0.0
        for bottom in range(count + 1):
            total += row[bottom]
        for bottom in range(count + 1):
            row[bottom] *= 1 / total
