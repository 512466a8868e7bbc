"""Rescoring a gene tree after a local change, at a cost that does not grow with the tree's depth.

The *focus* is a node above all the changes. Each node on the path from the root to it holds the message from outside
its clade, so a change is scored at the focus and nothing above is touched. A node's own message, from inside its clade,
is brought up to date only when it is needed. Moves that go through the tree in order shift the focus little.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import LN2, WIDTH
from phyloacc_gpu.likelihood.messages import MESSAGE, Floats
from phyloacc_gpu.model.locus import Patterns

_NODE = np.dtype(
    [
        ("message", "u4"),  # the number of a buffer
        ("matrix", "u4"),  # each node owns two, and flips between them
        ("depth", "u2"),  # its place on the path, or NONE
        ("is_stale", "?"),
        ("is_changed", "?"),  # by the present move
        ("is_above_change", "?"),
        # The other columns are lists. They hold the path, and what `revert` needs.
        ("was_stale", "?"),
        ("on_path", "u2"),
        ("flipped", "u2"),
        ("rewritten", "u2"),
        ("spare", "u4"),
    ],
    align=True,
)
_COUNTS = np.dtype([("path", "i8"), ("flipped", "i8"), ("rewritten", "i8"), ("has_new_root", "?")], align=True)


class Focus(NamedTuple):
    """The messages of the gene tree that was scored last."""

    counts: NDArray[np.void]
    nodes: NDArray[np.void]
    matrices: Floats
    buffers: Floats  # each node's message, as many spares, and then the outside messages by depth


def new_focus(tips: int, patterns: int) -> Focus:
    """For loci of up to so many patterns."""
    nodes = 2 * tips - 1
    buffers = lanes.aligned((2 * nodes + tips) * patterns // WIDTH * MESSAGE)
    return Focus(np.zeros(1, _COUNTS), np.zeros(nodes, _NODE), lanes.aligned(2 * nodes * WIDTH), buffers)


@inlined
def forget(work: Focus) -> None:
    """The next request must list every node as changed."""
    work.counts[0].path = 0
    for index in range(len(work.nodes)):
        node = work.nodes[index]
        node.message, node.spare, node.matrix, node.depth = index, len(work.nodes) + index, 2 * index, NONE
        node.is_changed = node.is_above_change = False


@compiled
def rescore(
    work: Focus,
    patterns: Patterns,
    spectrum: Record,
    request: Record,
    edges: NDArray[np.void],
    loglik: NDArray[np.float64],
) -> None:
    """Write each block's log-likelihood."""
    nodes, counts, size = work.nodes, work.counts[0], len(patterns.weights) // WIDTH * MESSAGE
    outside = 2 * len(nodes) * size
    counts.flipped = counts.rewritten = 0
    sound, node = counts.path, request.first_changed
    while node != NONE:
        nodes[counts.flipped].flipped = node
        counts.flipped += 1
        nodes[node].is_changed = True
        nodes[node].matrix ^= 1
        messages.store_matrix(work.matrices, WIDTH * nodes[node].matrix, spectrum, edges[node].length)
        sound, node = min(sound, nodes[node].depth), edges[node].next_changed
    _shorten_path(work, sound)
    counts.has_new_root = sound == 0
    if counts.has_new_root:
        _lengthen_path(work, request.root)
        for offset in range(0, size, MESSAGE):
            messages.store(work.buffers, outside + offset, messages.of_nothing())

    depth, deepest = counts.path - 1, 0
    for index in range(counts.flipped):
        node = nodes[index].flipped
        while nodes[node].depth == NONE and not nodes[node].is_above_change:
            nodes[node].is_above_change = True
            node = edges[node].parent
        if nodes[node].depth != NONE:
            depth, deepest = min(depth, nodes[node].depth), max(deepest, nodes[node].depth)
    for index in range(depth + 1, deepest + 1):
        nodes[nodes[index].on_path].is_above_change = True
    _shorten_path(work, depth + 1)

    while True:
        focus = nodes[depth].on_path
        left, right = edges[focus].left, edges[focus].right
        near, far = (left, right) if nodes[left].is_above_change else (right, left)
        is_lowest = nodes[near].is_above_change == nodes[far].is_above_change or nodes[near].is_changed
        _refresh(work, patterns, edges, far)
        if is_lowest:
            break
        above = outside + depth * size
        _pass(work, size, near, above, nodes[far].message * size, above + size)
        _lengthen_path(work, near)
        depth += 1
    _refresh(work, patterns, edges, near)
    for index in range(counts.flipped):
        nodes[nodes[index].flipped].is_changed = False
    _sum(
        work, patterns, spectrum, outside + depth * size, nodes[near].message * size, nodes[far].message * size, loglik
    )


@inlined
def revert(work: Focus) -> None:
    """Go back to the tree before the last `rescore`."""
    nodes, counts = work.nodes, work.counts[0]
    for index in range(counts.flipped):
        nodes[nodes[index].flipped].matrix ^= 1
    for index in range(counts.rewritten):
        note, node = nodes[index], nodes[nodes[index].rewritten]
        node.message, note.spare, node.is_stale = note.spare, node.message, note.was_stale
    if counts.has_new_root:
        _shorten_path(work, 0)


@inlined
def _shorten_path(work: Focus, length: int) -> None:
    for depth in range(length, work.counts[0].path):
        work.nodes[work.nodes[depth].on_path].depth = NONE
    work.counts[0].path = length


@inlined
def _lengthen_path(work: Focus, node: int) -> None:
    depth, joining = work.counts[0].path, work.nodes[node]
    work.nodes[depth].on_path, work.counts[0].path = node, depth + 1
    joining.depth, joining.is_stale, joining.is_above_change = depth, True, False


@compiled
def _refresh(work: Focus, patterns: Patterns, edges: NDArray[np.void], top: int) -> None:
    """Bring the messages of a clade up to date. Those that the move has changed go into spare buffers."""
    nodes, counts, size = work.nodes, work.counts[0], len(patterns.weights) // WIDTH * MESSAGE
    index = signed(top)
    while nodes[top].is_stale | nodes[top].is_above_change:
        node, left, right = nodes[index], signed(edges[index].left), signed(edges[index].right)
        if left != NONE and nodes[left].is_stale | nodes[left].is_above_change:
            index = left
        elif left != NONE and nodes[right].is_stale | nodes[right].is_above_change:
            index = right
        else:
            if node.is_above_change:
                note = nodes[counts.rewritten]
                note.rewritten, note.was_stale, note.spare, node.message = (
                    index,
                    node.is_stale,
                    node.message,
                    note.spare,
                )
                counts.rewritten += 1
            if left == NONE:
                _pass_from_tip(work, patterns, index, node.message * size)
            else:
                _pass(work, size, index, nodes[left].message * size, nodes[right].message * size, node.message * size)
            node.is_stale = node.is_above_change = False
            index = signed(edges[index].parent)


@inlined
def _pass(work: Focus, size: int, node: int, first: int, second: int, target: int) -> None:
    """Join two messages at one end of a node's edge, and take them to the other."""
    matrix = messages.matrix_at(work.matrices, WIDTH * work.nodes[node].matrix)
    for offset in range(0, size, MESSAGE):
        joined = messages.joined(work.buffers, first + offset, second + offset)
        messages.store(work.buffers, target + offset, messages.passed(matrix, joined))


@inlined
def _pass_from_tip(work: Focus, patterns: Patterns, tip: int, target: int) -> None:
    matrix = messages.matrix_at(work.matrices, WIDTH * work.nodes[tip].matrix)
    for chunk in range(len(patterns.weights) // WIDTH):
        observed = messages.of_tip(patterns.bases, tip * len(patterns.weights) + chunk * WIDTH)
        messages.store(work.buffers, target + chunk * MESSAGE, messages.passed(matrix, observed))


@inlined
def _sum(
    work: Focus, patterns: Patterns, spectrum: Record, outside: int, left: int, right: int, loglik: NDArray[np.float64]
) -> None:
    frequencies = messages.row_at(spectrum.frequencies, 0)
    for block in range(len(patterns.block_starts) - 1):
        twos = remainder = lanes.to_double(lanes.splat(0.0))
        for chunk in range(patterns.block_starts[block] // WIDTH, patterns.block_starts[block + 1] // WIDTH):
            offset = chunk * MESSAGE
            inside = messages.product(
                messages.load(work.buffers, left + offset), messages.load(work.buffers, right + offset)
            )
            whole = messages.product(inside, messages.load(work.buffers, outside + offset))
            shift, logarithm = lanes.split_log(messages.dot(frequencies, whole))
            weight = lanes.to_double(lanes.load(patterns.weights, chunk * WIDTH))
            twos = twos + weight * lanes.to_double(whole[4] + shift)
            remainder = remainder + weight * lanes.to_double(logarithm)
        loglik[block] = lanes.total(twos) * LN2 + lanes.total(remainder)
