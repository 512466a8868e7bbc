"""What an edge, a reticulation and the root do to a sample, as matrices.

Each maps the probabilities of labelled samples, indexed by their ones. Along an edge, a sample of fixed size changes as
a Moran population does (Kamm, Terhorst and Song 2017). No entry is negative, so large samples lose no digits.
"""

import math

import numpy as np

from phyloacc_gpu.jit import compiled, entry_point
from phyloacc_gpu.networks.pseudo.arithmetic import Floats

_TAYLOR_TERMS = 18


@compiled
def add_generator_product(matrix: Floats, theta: float, u: float, v: float, scale: float, result: Floats) -> None:
    """result += scale x generator x matrix."""
    lineages = len(matrix) - 1
    for ones in range(lineages + 1):
        zeros = lineages - ones
        loss, gain = scale * ones * ((ones - 1) / theta + u), scale * zeros * ((zeros - 1) / theta + v)
        stay = scale * (2 * ones * zeros / theta + ones * v + zeros * u)
        fewer, more = max(ones - 1, 0), min(ones + 1, lineages)
        for column in range(lineages + 1):
            moved = loss * matrix[fewer, column] + gain * matrix[more, column]
            result[ones, column] += moved - stay * matrix[ones, column]


@entry_point
def edge_matrix(lineages: int, length: float, theta: float, u: float, v: float) -> Floats:
    """By scaling and squaring. Rows are the sample at the edge's foot."""
    size = lineages + 1
    squarings = max(0, math.frexp(length * lineages * (lineages / theta + u + v))[1])
    matrix, scratch = np.eye(size), np.empty((size, size))
    for power in range(_TAYLOR_TERMS, 0, -1):
        for row in range(size):
            for column in range(size):
                scratch[row, column] = row == column
        add_generator_product(matrix, theta, u, v, math.ldexp(length, -squarings) / power, scratch)
        matrix, scratch = scratch, matrix
    for _ in range(squarings):
        scratch.fill(0)
        for row in range(size):
            for middle in range(size):
                weight = matrix[row, middle]
                for column in range(size):
                    scratch[row, column] += weight * matrix[middle, column]
        matrix, scratch = scratch, matrix
    return matrix


@entry_point
def equilibrium(lineages: int, theta: float, u: float, v: float) -> Floats:
    """Moments of a beta distribution."""
    probabilities = np.ones(lineages + 1)
    for ones in range(lineages + 1):
        for drawn in range(lineages):
            like = theta * u + drawn if drawn < ones else theta * v + (drawn - ones)
            probabilities[ones] *= like / (theta * (u + v) + drawn)
    return probabilities
