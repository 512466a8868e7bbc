"""Scoring one topology under sixteen sets of edge lengths at once, a set to a lane.

Within a small clade, most sites of a conserved element look alike. So each node has a message for each *class* of
sites that agree in its clade (the site repeats of Kobert et al. 2017). Patterns are taken a slab at a time, which keeps
the messages in the cache and a class's number in a byte.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.interface import NONE, SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import LN2, WIDTH, Lanes
from phyloacc_gpu.likelihood.messages import MESSAGE
from phyloacc_gpu.model.locus import Patterns

SLAB = 256
_PLACE = np.dtype([("node", "u2"), ("size", "u2"), ("position", "u2")])
"""`node` lists the order of pruning. The others are by node."""


class Repeats(NamedTuple):
    top_down: NDArray[np.uint16]
    places: NDArray[np.void]
    class_counts: NDArray[np.uint16]  # by slab and node
    keys: NDArray[np.uint16]  # by slab, node and class: a tip's bases, or the children's classes
    class_weights: Floats  # by slab and class of the root
    classes: NDArray[np.uint8]  # by node and pattern of one slab
    class_of_key: NDArray[np.uint8]
    stack: Floats


def new_repeats(tips: int, patterns: int, blocks: int) -> Repeats:
    """For loci of up to so many patterns."""
    nodes, slabs = 2 * tips - 1, patterns // SLAB + blocks
    return Repeats(
        np.zeros(nodes, np.uint16),
        np.zeros(nodes, _PLACE),
        np.zeros(slabs * nodes, np.uint16),
        np.zeros(slabs * nodes * SLAB, np.uint16),
        np.zeros(slabs * SLAB, np.float32),
        np.zeros(nodes * SLAB, np.uint8),
        np.zeros(SLAB * SLAB, np.uint8),
        lanes.aligned(2 * (tips.bit_length() + 1) * SLAB * MESSAGE),
    )


@compiled
def find_repeats(work: Repeats, patterns: Patterns, edges: NDArray[np.void], root: int) -> None:
    """Once for each topology."""
    bases, weights, block_starts = patterns
    _order_for_pruning(work, edges, root)
    classes, keys, slab = work.classes, work.keys, 0
    for block in range(len(block_starts) - 1):
        for first in range(block_starts[block], block_starts[block + 1], SLAB):
            width = np.uint64(min(SLAB, block_starts[block + 1] - first))
            for place in work.places:
                node, count = place.node, np.uint64(0)
                own, start = np.uint64(node * SLAB), np.uint64((slab * len(edges) + node) * SLAB)
                left, right = np.uint64(edges[node].left * SLAB), np.uint64(edges[node].right * SLAB)
                is_tip = edges[node].left == NONE
                for base in range(4 * is_tip):  # a tip's first classes are the four bases
                    keys[start + count], work.class_of_key[1 << base] = 1 << base, base
                    count += np.uint64(1)
                for pattern in range(width):
                    if is_tip:
                        key = np.uint16(bases[node, np.uint64(first) + pattern])
                    else:
                        key = np.uint16(classes[left + pattern] * SLAB + classes[right + pattern])
                    # The table is never cleared: an entry counts only if its class points back to it.
                    known = np.uint64(work.class_of_key[key])
                    if not (known < count) & (keys[start + known] == key):
                        known, keys[start + count], work.class_of_key[key] = count, key, count
                        count += np.uint64(1)
                    classes[own + pattern] = known
                work.class_counts[slab * len(edges) + node] = count
            for pattern in range(SLAB):
                work.class_weights[slab * SLAB + pattern] = 0
            for pattern in range(signed(width)):
                work.class_weights[slab * SLAB + classes[root * SLAB + pattern]] += weights[first + pattern]
            slab += 1


@inlined
def _order_for_pruning(work: Repeats, edges: NDArray[np.void], root: int) -> None:
    """A post-order that takes the larger child first, so that at most log2(tips) + 1 results wait."""
    places = work.places
    messages.list_top_down(edges, root, work.top_down)
    for index in range(len(edges) - 1, -1, -1):
        node = work.top_down[index]
        left, right = edges[node].left, edges[node].right
        places[node].size = 1 if left == NONE else 1 + places[left].size + places[right].size
    places[root].position = len(edges) - 1
    for node in work.top_down:
        position, left, right = places[node].position, edges[node].left, edges[node].right
        places[position].node = node
        if left != NONE:
            smaller, larger = (left, right) if places[left].size < places[right].size else (right, left)
            places[smaller].position, places[larger].position = position - 1, position - 1 - places[smaller].size


@compiled
def score_lanes(
    work: Repeats,
    block_starts: NDArray[np.int32],
    spectrum: Record,
    edges: NDArray[np.void],
    lengths: Floats,
    loglik: NDArray[np.float64],
) -> None:
    """`lengths` is by node and lane, and `loglik` by block and lane."""
    stack, slab = work.stack, 0
    for block in range(len(block_starts) - 1):
        total = lanes.to_double(lanes.splat(0.0))
        for _ in range(block_starts[block], block_starts[block + 1], SLAB):
            # Each level of the stack has two halves, so that a parent can take the place of its first child.
            level, halves = -1, 0
            for position in range(len(edges)):
                node = work.places[position].node
                start, count = (slab * len(edges) + node) * SLAB, work.class_counts[slab * len(edges) + node]
                matrix = _matrix(spectrum, lanes.load(lengths, node * WIDTH))
                if edges[node].left == NONE:
                    level += 1
                    _store_columns(stack, _start(level, halves), matrix)
                    for index in range(4, count):
                        observed = _observed(work.keys[np.uint64(start + index)])
                        messages.store(
                            stack, _start(level, halves) + index * MESSAGE, messages.passed(matrix, observed)
                        )
                    continue
                left, right = _start(level - 1, halves), _start(level, halves)
                if edges[node].left == work.places[position - 1].node:
                    left, right = right, left
                level -= 1
                halves ^= 1 << level
                for index in range(count):
                    key = signed(work.keys[np.uint64(start + index)])
                    below = messages.joined(stack, left + (key >> 8) * MESSAGE, right + (key & 255) * MESSAGE)
                    if position < len(edges) - 1:
                        messages.store(stack, _start(level, halves) + index * MESSAGE, messages.passed(matrix, below))
                    else:
                        site = lanes.log(messages.dot(messages.row_at(spectrum.frequencies, 0), below))
                        weight = lanes.to_double(lanes.splat(work.class_weights[slab * SLAB + index]))
                        total = total + weight * lanes.to_double(site + below[4] * LN2)
            slab += 1
        lanes.store(loglik, block * WIDTH, total)


@inlined
def _start(level: int, halves: int) -> int:
    return (2 * level + (halves >> level & 1)) * SLAB * MESSAGE


@inlined
def _store_columns(stack: Floats, at: int, matrix: messages.Matrix) -> None:
    """The messages from a tip that has one base."""
    (a, c, g, t), unscaled = matrix, lanes.splat(0.0)
    for base in range(4):
        messages.store(stack, at + base * MESSAGE, (a[base], c[base], g[base], t[base], unscaled))


@inlined
def _observed(bases: int) -> messages.Message:
    a, c = lanes.splat(bases & 1), lanes.splat(bases >> 1 & 1)
    return a, c, lanes.splat(bases >> 2 & 1), lanes.splat(bases >> 3), lanes.splat(0.0)


@inlined
def _matrix(spectrum: Record, lengths: Lanes) -> messages.Matrix:
    rates = spectrum.eigenvalues
    decays = lanes.expm1(lengths * rates[0]), lanes.expm1(lengths * rates[1]), lanes.expm1(lengths * rates[2])
    return _row(spectrum, decays, 0), _row(spectrum, decays, 1), _row(spectrum, decays, 2), _row(spectrum, decays, 3)


@inlined
def _row(spectrum: Record, decays: tuple[Lanes, Lanes, Lanes], base: int) -> messages.MatrixRow:
    x, y = messages.row_at(spectrum.projectors[0], 4 * base), messages.row_at(spectrum.projectors[1], 4 * base)
    z, (u, v, w) = messages.row_at(spectrum.projectors[2], 4 * base), decays
    return (
        lanes.maximum(x[0] * u + y[0] * v + z[0] * w + np.float32(base == 0), SMALLEST_PROBABILITY),
        lanes.maximum(x[1] * u + y[1] * v + z[1] * w + np.float32(base == 1), SMALLEST_PROBABILITY),
        lanes.maximum(x[2] * u + y[2] * v + z[2] * w + np.float32(base == 2), SMALLEST_PROBABILITY),
        lanes.maximum(x[3] * u + y[3] * v + z[3] * w + np.float32(base == 3), SMALLEST_PROBABILITY),
    )
