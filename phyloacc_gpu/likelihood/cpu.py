"""The CPU backend: pruning on explicit vectors, rescoring only the path that a move changed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import Record, entry_point, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import IDLE, NONE, SMALLEST_PROBABILITY, Capacity, blank_trees
from phyloacc_gpu.likelihood.lanes import LN2, WIDTH, Lanes
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel

ROWS = 5
"""A message is a row for each base, and a row for the power of two by which they are scaled."""

_IDENTITY = np.eye(4, dtype=np.float32).ravel()
_NODE = np.dtype(
    [
        ("message", "u4"),  # each node owns two buffers of each kind, and flips between them
        ("matrix", "u4"),
        ("stale_children", "u1"),
        ("is_stale", "?"),
        ("flipped_message", "u2"),  # these two columns list the nodes that the last call flipped
        ("flipped_matrix", "u2"),
    ],
    align=True,
)


class Workspace(NamedTuple):
    """One locus, and the messages of the gene tree that was scored last."""

    bases: NDArray[np.uint8]
    weights: NDArray[np.float32]
    block_starts: NDArray[np.int32]
    spectra: NDArray[np.void]
    nodes: NDArray[np.void]
    decays: NDArray[np.float32]
    matrices: NDArray[np.float32]
    messages: NDArray[np.float32]


def new_workspace(patterns: Patterns, spectra: NDArray[np.void]) -> Workspace:
    tips, width = patterns.bases.shape
    nodes = np.zeros(2 * tips - 1, _NODE)
    nodes["message"] = nodes["matrix"] = 2 * np.arange(len(nodes))
    sizes = 4 * len(nodes) + WIDTH, 2 * len(nodes) * 16, 2 * len(nodes) * ROWS * width
    return Workspace(patterns.bases, patterns.weights, patterns.block_starts, spectra, nodes, *map(_aligned, sizes))


def _aligned(size: int) -> NDArray[np.float32]:
    """Vectors that straddle two cache lines take twice as long to load."""
    padded = np.zeros(size + WIDTH, np.float32)
    start = -padded.ctypes.data % (4 * WIDTH) // 4
    return padded[start : start + size]


@inlined
def rescore(work: Workspace, request: Record, edges: NDArray[np.void], loglik: NDArray[np.float64]) -> tuple[int, int]:
    """Write each block's log-likelihood. Returns what `revert` needs."""
    nodes = work.nodes
    spectrum = work.spectra[request.composition]
    matrices = _update_matrices(work, spectrum, request, edges)
    for index in range(matrices):
        node = nodes[index].flipped_matrix
        while not nodes[node].is_stale and node != request.root:
            nodes[node].is_stale = True
            node = edges[node].parent
            nodes[node].stale_children += 1
    messages = 0
    for index in range(matrices):
        node = nodes[index].flipped_matrix
        while nodes[node].is_stale and nodes[node].stale_children == 0:
            nodes[node].is_stale = False
            nodes[node].message ^= 1
            nodes[messages].flipped_message = node
            messages += 1
            node = edges[node].parent
            nodes[node].stale_children -= 1
    for index in range(messages):
        _update_message(work, edges, nodes[index].flipped_message)
    _sum_at_root(work, spectrum, edges[request.root], loglik)
    return matrices, messages


@inlined
def revert(work: Workspace, flipped: tuple[int, int]) -> None:
    """Go back to the tree before the last `rescore`."""
    nodes = work.nodes
    for index in range(flipped[0]):
        nodes[nodes[index].flipped_matrix].matrix ^= 1
    for index in range(flipped[1]):
        nodes[nodes[index].flipped_message].message ^= 1


@inlined
def _update_matrices(work: Workspace, spectrum: Record, request: Record, edges: NDArray[np.void]) -> int:
    nodes, decays = work.nodes, work.decays
    count = 0
    node = request.first_changed
    while node != NONE:
        nodes[count].flipped_matrix = node
        nodes[node].matrix ^= 1
        for term in range(4):
            decays[4 * count + term] = spectrum.eigenvalues[term] * edges[node].length
        count += 1
        node = edges[node].next_changed
    for offset in range(0, 4 * count, WIDTH):
        lanes.store(decays, offset, lanes.expm1(lanes.load(decays, offset)))
    for index in range(count):
        change = lanes.splat(0.0)
        for term in range(3):
            change = change + lanes.load(spectrum.projectors, 16 * term) * decays[4 * index + term]
        matrix = lanes.maximum(lanes.load(_IDENTITY, 0) + change, lanes.splat(SMALLEST_PROBABILITY))
        lanes.store(work.matrices, 16 * nodes[nodes[index].flipped_matrix].matrix, matrix)
    return count


@inlined
def _message_start(work: Workspace, node: int) -> int:
    return int(work.nodes[node].message * ROWS * len(work.weights))


@inlined
def _join(messages: NDArray[np.float32], left: int, right: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The product of two children's messages: the four bases and the exponent."""
    return (
        lanes.load(messages, left) * lanes.load(messages, right),
        lanes.load(messages, left + WIDTH) * lanes.load(messages, right + WIDTH),
        lanes.load(messages, left + 2 * WIDTH) * lanes.load(messages, right + 2 * WIDTH),
        lanes.load(messages, left + 3 * WIDTH) * lanes.load(messages, right + 3 * WIDTH),
        lanes.load(messages, left + 4 * WIDTH) + lanes.load(messages, right + 4 * WIDTH),
    )


@inlined
def _matrix_row(matrices: NDArray[np.float32], start: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    at = np.uint64(start)
    return (
        lanes.splat(matrices[at]),
        lanes.splat(matrices[at + np.uint64(1)]),
        lanes.splat(matrices[at + np.uint64(2)]),
        lanes.splat(matrices[at + np.uint64(3)]),
    )


@inlined
def _dot(row: tuple[Lanes, Lanes, Lanes, Lanes], a: Lanes, c: Lanes, g: Lanes, t: Lanes) -> Lanes:
    return row[0] * a + row[1] * c + row[2] * g + row[3] * t


@inlined
def _update_message(work: Workspace, edges: NDArray[np.void], node: int) -> None:
    """The likelihood of the data below `node`, given each base at the top of its edge."""
    messages, width = work.messages, len(work.weights)
    start = 16 * work.nodes[node].matrix
    from_a, from_c = _matrix_row(work.matrices, start), _matrix_row(work.matrices, start + 4)
    from_g, from_t = _matrix_row(work.matrices, start + 8), _matrix_row(work.matrices, start + 12)
    is_tip = node < len(work.bases)
    target = _message_start(work, node)
    left = 0 if is_tip else _message_start(work, edges[node].left)
    right = 0 if is_tip else _message_start(work, edges[node].right)
    for chunk in range(width // WIDTH):
        offset = chunk * WIDTH * ROWS
        if is_tip:
            at = node * width + chunk * WIDTH
            a, c = lanes.load_bit(work.bases, at, 1), lanes.load_bit(work.bases, at, 2)
            g, t = lanes.load_bit(work.bases, at, 4), lanes.load_bit(work.bases, at, 8)
            exponent = lanes.splat(0.0)
        else:
            a, c, g, t, exponent = _join(messages, left + offset, right + offset)
            shift, scale = lanes.split_exponent(lanes.maximum(lanes.maximum(a, c), lanes.maximum(g, t)))
            a, c, g, t, exponent = a * scale, c * scale, g * scale, t * scale, exponent + shift
        lanes.store(messages, target + offset, _dot(from_a, a, c, g, t))
        lanes.store(messages, target + offset + WIDTH, _dot(from_c, a, c, g, t))
        lanes.store(messages, target + offset + 2 * WIDTH, _dot(from_g, a, c, g, t))
        lanes.store(messages, target + offset + 3 * WIDTH, _dot(from_t, a, c, g, t))
        lanes.store(messages, target + offset + 4 * WIDTH, exponent)


@inlined
def _sum_at_root(work: Workspace, spectrum: Record, root: Record, loglik: NDArray[np.float64]) -> None:
    left, right = _message_start(work, root.left), _message_start(work, root.right)
    frequencies = _matrix_row(spectrum.frequencies, 0)
    for block in range(len(work.block_starts) - 1):
        twos = remainder = lanes.to_double(lanes.splat(0.0))
        for pattern in range(work.block_starts[block], work.block_starts[block + 1], WIDTH):
            a, c, g, t, exponent = _join(work.messages, left + pattern * ROWS, right + pattern * ROWS)
            shift, logarithm = lanes.split_log(_dot(frequencies, a, c, g, t))
            weight = lanes.to_double(lanes.load(work.weights, pattern))
            twos = twos + weight * lanes.to_double(exponent + shift)
            remainder = remainder + weight * lanes.to_double(logarithm)
        loglik[block] = lanes.total(twos) * LN2 + lanes.total(remainder)


@entry_point
def _score_all(work: Workspace, request: NDArray[np.void], edges: NDArray[np.void], out: NDArray[np.float64]) -> None:
    """Score a tree that the workspace has not seen. This overwrites the list of changes."""
    request[0].first_changed = 0
    for node in range(len(edges)):
        edges[node].next_changed = node + 1 if node + 1 < len(edges) else NONE
    rescore(work, request[0], edges, out)


class CpuScorer:
    """The vector code behind the common interface."""

    def __init__(self, model: SubstitutionModel, compositions: NDArray[np.float64], capacity: Capacity) -> None:
        self.requests, self.edges = blank_trees(capacity.trees, capacity.tips)
        self._spectra = model.spectra(compositions)
        self._workspaces: dict[int, Workspace] = {}
        self._loglik = np.zeros((capacity.trees, capacity.blocks))

    def load(self, slot: int, patterns: Patterns) -> None:
        self._workspaces[slot] = new_workspace(patterns, self._spectra)

    def submit(self) -> None:
        for tree, slot in enumerate(self.requests["locus"].tolist()):
            if slot != IDLE:
                request, edges = self.requests[tree : tree + 1].copy(), self.edges[tree].copy()
                _score_all(self._workspaces[slot], request, edges, self._loglik[tree])

    def collect(self) -> NDArray[np.float64]:
        return self._loglik
