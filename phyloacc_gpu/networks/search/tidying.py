"""From the arrays of a `Dated` network to those of a `Draft`, and back as `Draft.finish` describes."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, entry_point, inlined
from phyloacc_gpu.networks.network import NONE, Parents

_GOLDEN_BITS = 0x61C8864680B583EB
"""An odd number whose bits follow the golden ratio, as in Fibonacci hashing."""
_SUM_BITS = 16
"""So many are kept free, so that a sum over the nodes cannot overflow."""
_SPARE_NODES = 2
"""The most that a move adds."""


@entry_point
def editable(parents: Parents, leaves: int, values: Doubles) -> tuple[Parents, Doubles, Doubles]:
    """Each node's parents, height and first gamma, with room for more nodes."""
    room, next_gamma = len(parents) + _SPARE_NODES, len(parents) - leaves
    rows, heights, gammas = np.full((room, 2), NONE, np.int32), np.zeros(room), np.zeros(room)
    for node in range(len(parents)):
        rows[node, 0], rows[node, 1] = parents[node, 0], parents[node, 1]
        if node >= leaves:
            heights[node] = values[node - leaves]
        if parents[node, 1] != NONE:
            gammas[node], next_gamma = values[next_gamma], next_gamma + 1
    return rows, heights, gammas


@entry_point
def tidied(
    parents: Parents, heights: Doubles, gammas: Doubles, leaves: int, least_gamma: float, allow_any: bool
) -> tuple[Parents, Doubles, int]:
    """The parents, or none, the values but for theta, and the key: a sum of hashes of the topology below each node."""
    order, below = _in_order(parents, leaves)
    hybrids = 0
    for node in order:
        left, right = parents[node, 0], parents[node, 1]
        if right != NONE:
            is_adjacent = left in (right, parents[right, 0], parents[right, 1])
            if not allow_any and (is_adjacent or right in (parents[left, 0], parents[left, 1])):
                order = order[:0]
            heights[node], hybrids = min(heights[node], heights[left], heights[right]), hybrids + 1

    inner, ranks = max(len(order) - leaves, 0), np.empty(len(parents), np.int64)
    rows, shapes = np.full((len(order), 2), NONE, np.int32), np.empty(len(order), np.int64)
    values, next_gamma = np.empty(inner + hybrids + 1), inner
    for rank, node in enumerate(order):
        ranks[node] = shapes[rank] = rank
        if node >= leaves:
            first, last = below[node, 0], below[node, 1]
            values[rank - leaves] = heights[node] = max(heights[node], heights[first], heights[last])
            shapes[rank] = _scrambled(shapes[ranks[first]]) + _scrambled(shapes[ranks[last]])
        if parents[node, 1] != NONE:
            values[next_gamma] = min(max(gammas[node], least_gamma), 1 - least_gamma)
            next_gamma += 1
    key = 0
    for rank, node in enumerate(order):
        key += _scrambled(shapes[rank])
        for side in range(2):
            if parents[node, side] != NONE:
                rows[rank, side] = ranks[parents[node, side]]
    return rows, values, key


@entry_point
def clades_hash(parents: Parents, leaves: int) -> int:
    """A sum over the nodes, of hashes of the leaves below each. A slide changes it alike whatever lies farther off."""
    below, total = np.zeros(len(parents), np.int64), 0
    for node in range(len(parents) - 1):
        if node < leaves:
            below[node] = _scrambled(node)
        for side in range(1 + (parents[node, 1] != NONE)):
            below[parents[node, side]] += below[node]
        total += _scrambled(below[node]) >> _SUM_BITS
    return total


@inlined
def _scrambled(number: int) -> int:
    """Multiplies and folds the bits, so that sums of different numbers do not come out alike."""
    for _ in range(3):
        number = (number + 1) * _GOLDEN_BITS
        number ^= number >> 32 & 2**32 - 1
    return number


@allocating
def _in_order(parents: Parents, leaves: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The nodes that branch, each before its parents (Kahn's sort), and each node's first and last child.

    `parents` is changed to pass over the other nodes. A cycle, a dead end or a second root leaves no order.
    """
    nodes = len(parents)
    waiting, is_kept = np.zeros(nodes, np.int64), np.empty(nodes, np.bool_)
    for node in range(nodes):
        for side in range(2):
            if parents[node, side] != NONE:
                waiting[parents[node, side]] += 1
    order, below, kept = np.empty(nodes, np.int64), np.full((nodes, 2), NONE), 0
    for node in range(nodes):
        if node >= leaves and not waiting[node]:
            return order[:0], below
        order[node], is_kept[node] = node, node < leaves or parents[node, 1] != NONE or waiting[node] == 2
        kept += is_kept[node]

    done, ready, roots = 0, leaves, 0
    while done < ready:
        node, done = order[done], done + 1
        for side in range(1 + (parents[node, 1] != NONE)):
            parent = parents[node, side]
            while parent != NONE and not is_kept[parent]:
                parent = parents[parent, 0]
            if parent == NONE:
                parents[node, 0] = parents[node, 1] = NONE
                roots += 1
                break
            parents[node, side], below[parent, 1] = parent, node
            if below[parent, 0] == NONE:
                below[parent, 0] = node
            waiting[parent] -= 1
            if not waiting[parent]:
                order[ready], ready = parent, ready + 1
    return order[: ready if ready == kept and roots == 1 else 0], below
