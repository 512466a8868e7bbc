"""What a species' sample shows, and what drift and mutation do to it, for both likelihoods.

With x the frequency of allele 1 and y = 1 - x, the chance of what n gene copies show is a polynomial in the basis
x^r y^(n-r). Along an edge its coefficients change as a Moran population of size n does. No step subtracts, so large
samples and tiny probabilities keep their digits.
"""

import functools
import math

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled
from phyloacc_gpu.networks.markers import MarkerModel

RELATIVE_STEP = 1e-5
"""Of the central differences that give the matrices' slopes, which are then good to about 1e-9."""
SERIES_TERMS = 17
"""Beyond those that reach the far corner. With a step of at most one expected event, the rest is under 1e-15."""


@functools.cache
def binomials(largest: int) -> Doubles:
    table = np.zeros((largest + 1, largest + 1))
    table[:, 0] = 1
    for count in range(1, largest + 1):
        table[count, 1:] = table[count - 1, 1:] + table[count - 1, :-1]
    return table


def sample_polynomial(most: int, sampled: int, ones: int, model: MarkerModel) -> Doubles:
    """The chance of one labelled column. What is missing, up to `most`, counts as (x + y) = 1."""
    copies = model.copies_per_unit
    anything = _power((1, 1), copies).tolist()
    zero = [1] + [0] * copies if model.dominant != 0 else [*anything[:-1], 0]
    one = [whole - part for whole, part in zip(anything, zero, strict=True)]
    shown = np.convolve(_power(tuple(zero), sampled - ones), _power(tuple(one), ones))
    return np.convolve(shown, _power((1, 1), copies * (most - sampled)))


@functools.cache
def _power(base: tuple[float, ...], exponent: int) -> Doubles:
    return functools.reduce(np.convolve, [base] * exponent, np.ones(1))


@compiled
def fill_edge_matrix(
    count: int, length: float, theta: float, u: float, v: float, choose: Doubles, scratch: Doubles, matrix: Doubles
) -> None:
    """`matrix` is flat, with a row for each number of ones at the edge's top. `scratch` is two squares as large."""
    chances = scratch[_transitions(count, length, theta, u, v, scratch)]
    for top in range(count + 1):
        for bottom in range(count + 1):
            matrix[top * (count + 1) + bottom] = choose[count, top] / choose[count, bottom] * chances[top, bottom]


@compiled
def fill_equilibrium(count: int, theta: float, u: float, v: float, moments: Doubles) -> None:
    """In an endless population, x is Beta(theta u, theta v)."""
    for ones in range(count + 1):
        moments[ones] = 1.0
        for drawn in range(count):
            like = theta * u + drawn if drawn < ones else theta * v + (drawn - ones)
            moments[ones] *= like / (theta * (u + v) + drawn)


@compiled
def _transitions(count: int, length: float, theta: float, u: float, v: float, scratch: Doubles) -> int:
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
def _normalize(matrix: Doubles, count: int) -> None:
    for top in range(count + 1):
        row, total = matrix[top], 0.0
        for bottom in range(count + 1):
            total += row[bottom]
        for bottom in range(count + 1):
            row[bottom] *= 1 / total
