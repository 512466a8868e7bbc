"""The steps of pruning that the CPU's three passes share, on sixteen site patterns at a time.

A message is the likelihood of the data on one side of a point, for each base there. It has a row for each base, and a
row for the power of two by which they are scaled. The model is reversible, so messages pass down as they pass up.
"""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import NONE, SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes

MESSAGE = 5 * WIDTH
MatrixRow = tuple[Lanes, Lanes, Lanes, Lanes]
Message = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
Matrix = tuple[MatrixRow, MatrixRow, MatrixRow, MatrixRow]

_IDENTITY = np.eye(4, dtype=np.float32).ravel()
_FIRST_THREE = np.eye(3, WIDTH, dtype=np.float32).ravel()


@inlined
def store_matrix(matrices: Floats, start: int, spectrum: Record, length: float) -> None:
    """The transition probabilities along an edge."""
    rates = spectrum.eigenvalues
    exponents = lanes.load(_FIRST_THREE, 0) * rates[0] + lanes.load(_FIRST_THREE, WIDTH) * rates[1]
    decays = lanes.expm1((exponents + lanes.load(_FIRST_THREE, 2 * WIDTH) * rates[2]) * length)
    change = lanes.splat(0.0)
    for term in range(3):
        change = change + lanes.load(spectrum.projectors, WIDTH * term) * lanes.element(decays, term)
    lanes.store(matrices, start, lanes.maximum(lanes.load(_IDENTITY, 0) + change, SMALLEST_PROBABILITY))


@inlined
def row_at(numbers: Floats, start: int) -> MatrixRow:
    """Four numbers, each in all the lanes."""
    return (
        lanes.splat(numbers[np.uint64(start)]),
        lanes.splat(numbers[np.uint64(start + 1)]),
        lanes.splat(numbers[np.uint64(start + 2)]),
        lanes.splat(numbers[np.uint64(start + 3)]),
    )


@inlined
def matrix_at(matrices: Floats, start: int) -> Matrix:
    return (
        row_at(matrices, start),
        row_at(matrices, start + 4),
        row_at(matrices, start + 8),
        row_at(matrices, start + 12),
    )


@inlined
def load(messages: Floats, at: int) -> Message:
    return (
        lanes.load(messages, at),
        lanes.load(messages, at + WIDTH),
        lanes.load(messages, at + 2 * WIDTH),
        lanes.load(messages, at + 3 * WIDTH),
        lanes.load(messages, at + 4 * WIDTH),
    )


@inlined
def store(messages: Floats, at: int, message: Message) -> None:
    lanes.store(messages, at, message[0])
    lanes.store(messages, at + WIDTH, message[1])
    lanes.store(messages, at + 2 * WIDTH, message[2])
    lanes.store(messages, at + 3 * WIDTH, message[3])
    lanes.store(messages, at + 4 * WIDTH, message[4])


@inlined
def of_tip(bases: NDArray[np.uint8], at: int) -> Message:
    a, c = lanes.load_bit(bases, at, 1), lanes.load_bit(bases, at, 2)
    return a, c, lanes.load_bit(bases, at, 4), lanes.load_bit(bases, at, 8), lanes.splat(0.0)


@inlined
def of_nothing() -> Message:
    one = lanes.splat(1.0)
    return one, one, one, one, lanes.splat(0.0)


@inlined
def product(x: Message, y: Message) -> Message:
    return x[0] * y[0], x[1] * y[1], x[2] * y[2], x[3] * y[3], x[4] + y[4]


@inlined
def joined(messages: Floats, left: int, right: int) -> Message:
    """The product of two messages, scaled so that its largest row lies from 1 to 2."""
    a, c, g, t, exponent = product(load(messages, left), load(messages, right))
    shift, scale = lanes.split_exponent(lanes.maximum(lanes.maximum(a, c), lanes.maximum(g, t)))
    return a * scale, c * scale, g * scale, t * scale, exponent + shift


@inlined
def dot(row: MatrixRow, message: Message) -> Lanes:
    return row[0] * message[0] + row[1] * message[1] + row[2] * message[2] + row[3] * message[3]


@inlined
def passed(matrix: Matrix, x: Message) -> Message:
    """The message at the other end of an edge."""
    return dot(matrix[0], x), dot(matrix[1], x), dot(matrix[2], x), dot(matrix[3], x), x[4]


@inlined
def list_top_down(edges: NDArray[np.void], root: int, order: NDArray[np.uint16]) -> None:
    """All nodes, parents before their children."""
    order[0], count = root, 1
    for index in range(len(edges)):
        edge = edges[order[index]]
        if edge.left != NONE:
            order[count], order[count + 1] = edge.left, edge.right
            count += 2
