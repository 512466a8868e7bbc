"""The profiles of all edges, from one inside and one outside pass.

With the other edges held, a site's likelihood as a function of one edge's length t is c + sum_k c_k expm1(lambda_k t).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.interface import KNOTS, NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.messages import MESSAGE
from phyloacc_gpu.model.locus import Patterns

_BELOW, _UP, _DOWN = (part * MESSAGE for part in range(3))
"""A node's messages: from its clade at the bottom of its edge and at the top, and from outside at the bottom."""
_MATRIX = 3 * MESSAGE
_DECAYS = _MATRIX + WIDTH
_SUMS = _DECAYS + 4 * KNOTS
_PRODUCTS = _SUMS + KNOTS * WIDTH
_STRIDE = _PRODUCTS + KNOTS * WIDTH

FACTORS, LARGEST_RATIO = 3, 1e12
"""Logarithms are slow, so sites that occur once have their ratios multiplied first. So many fit in single precision."""


class Profiler(NamedTuple):
    order: NDArray[np.uint16]
    rooms: Floats  # one for each node


def new_profiler(tips: int) -> Profiler:
    return Profiler(np.zeros(2 * tips - 1, np.uint16), lanes.aligned((2 * tips - 1) * _STRIDE))


@compiled
def profile(
    work: Profiler,
    patterns: Patterns,
    spectrum: Record,
    edges: NDArray[np.void],
    root: int,
    lengths: Floats,
    knots: Floats,
) -> None:
    """Replace each length in `knots`, KNOTS to a node, by the gain in log-likelihood if its edge takes that length."""
    (order, rooms), (bases, weights, _) = work, patterns
    messages.list_top_down(edges, root, order)
    for node in order[1:]:
        room = node * _STRIDE
        messages.store_matrix(rooms, room + _MATRIX, spectrum, lengths[node])
        for knot in range(KNOTS):
            lanes.store(rooms, room + _SUMS + knot * WIDTH, lanes.splat(0.0))
            lanes.store(rooms, room + _PRODUCTS + knot * WIDTH, lanes.splat(1.0))
            for term in range(4):
                exponent = spectrum.eigenvalues[term] * knots[np.uint64(node * KNOTS + knot)]
                rooms[np.uint64(room + _DECAYS + 4 * knot + term)] = exponent
        for at in range(room + _DECAYS, room + _SUMS, WIDTH):
            lanes.store(rooms, at, lanes.expm1(lanes.load(rooms, at)))
    messages.store(rooms, root * _STRIDE + _DOWN, messages.of_nothing())

    factors = 0
    for first in range(len(weights) - WIDTH, -1, -WIDTH):
        counts, factors = lanes.load(weights, first), factors + 1
        may_wait = first > 0 and factors < FACTORS and _may_wait(weights, first)
        factors *= may_wait
        for index in range(len(order) - 1, 0, -1):
            node = order[index]
            room, left, right = node * _STRIDE, edges[node].left, edges[node].right
            if left == NONE:
                below = messages.of_tip(bases, node * len(weights) + first)
            else:
                below = messages.joined(rooms, left * _STRIDE + _UP, right * _STRIDE + _UP)
            messages.store(rooms, room + _BELOW, below)
            messages.store(rooms, room + _UP, messages.passed(messages.matrix_at(rooms, room + _MATRIX), below))
        for index in range(1, len(order)):
            node = order[index]
            room, sibling = node * _STRIDE, order[index + 1 if index % 2 else index - 1]
            above = messages.joined(rooms, edges[node].parent * _STRIDE + _DOWN, sibling * _STRIDE + _UP)
            if edges[node].left != NONE:
                messages.store(rooms, room + _DOWN, messages.passed(messages.matrix_at(rooms, room + _MATRIX), above))
            _add_sites(rooms, room, spectrum, above, counts, may_wait)

    for node in order[1:]:
        for knot in range(KNOTS):
            knots[np.uint64(node * KNOTS + knot)] = lanes.total(
                lanes.load(rooms, node * _STRIDE + _SUMS + knot * WIDTH)
            )


@inlined
def _may_wait(weights: Floats, first: int) -> bool:
    """Whether these sixteen patterns can share a logarithm with those before them. Padding has a ratio of 1."""
    verdict = True
    for pattern in range(first, first + WIDTH):
        verdict &= (weights[pattern] <= 1) & (weights[pattern - WIDTH] == 1)
    return verdict


@inlined
def _add_sites(
    rooms: Floats, room: int, spectrum: Record, above: messages.Message, weights: lanes.Lanes, may_wait: bool
) -> None:
    frequencies, below = messages.row_at(spectrum.frequencies, 0), messages.load(rooms, room + _BELOW)
    inverse = 1.0 / messages.dot(frequencies, messages.product(above, messages.load(rooms, room + _UP)))
    unchanged = messages.dot(frequencies, messages.product(above, below)) * inverse
    axes = (
        messages.row_at(spectrum.axes[0], 0),
        messages.row_at(spectrum.axes[1], 0),
        messages.row_at(spectrum.axes[2], 0),
    )
    first = messages.dot(axes[0], above) * messages.dot(axes[0], below) * inverse
    second = messages.dot(axes[1], above) * messages.dot(axes[1], below) * inverse
    third = messages.dot(axes[2], above) * messages.dot(axes[2], below) * inverse
    for knot in range(KNOTS):
        decays, at = messages.row_at(rooms, room + _DECAYS + 4 * knot), room + knot * WIDTH
        ratio = unchanged + first * decays[0] + second * decays[1] + third * decays[2]
        ratio = lanes.minimum(lanes.maximum(ratio, 1 / LARGEST_RATIO), LARGEST_RATIO)
        ratio = ratio * lanes.load(rooms, at + _PRODUCTS)
        if not may_wait:
            lanes.store(rooms, at + _SUMS, lanes.load(rooms, at + _SUMS) + weights * lanes.log(ratio))
            ratio = lanes.splat(1.0)
        lanes.store(rooms, at + _PRODUCTS, ratio)
