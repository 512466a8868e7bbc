"""A network's topology as a flat list of steps over rows of coefficients, their order, and what they will cost."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.network import Place

CLIMB, SPLIT, CLOSE, JOIN, ROOT, RESCALE = range(6)
KIND, TARGET, SOURCE, OTHER, OUTER, INNER, FIRST, SECOND = range(8)
"""A step's columns: its kind, the first row or weight of its three operands, and the extents of its four loops."""

RESCALE_AFTER = 12
"""So few gene copies cannot underflow."""
_MATRIX_PASSES = 15


class RowPlan(NamedTuple):
    """The leaves' rows come first, and the site's probability is the last.

    `matrices` holds the node, the column, the gene copies and the first weight of each transition matrix. The root's
    comes last, and has one row.
    """

    steps: NDArray[np.int64]
    matrices: NDArray[np.int64]
    rows: int
    weights: int


class _Table(NamedTuple):
    """A polynomial in the frequencies on several edges.

    It has a dense block, given by its first row and its size, for each way to share the gene copies among the edges.
    """

    edges: tuple[Place, ...]
    blocks: dict[tuple[int, ...], tuple[int, int]]
    unscaled_copies: int


def make_plan(below: Sequence[Sequence[Place]], copies: Sequence[int], order: Sequence[int]) -> RowPlan:
    planner = _Planner()
    tables = {
        (leaf, 0): _Table(((leaf, 0),), {(count,): planner.block(count + 1)}, count)
        for leaf, count in enumerate(copies)
    }
    for node in order:
        first, second = below[node][0], below[node][-1]
        table = planner.climb(tables[first], first)
        if first == second:
            table = planner.split(table, node)
        elif tables[first] is tables[second]:
            table = planner.close(planner.climb(table, second), node)
        else:
            table = planner.join(table, planner.climb(tables[second], second), node)
        tables.update(dict.fromkeys(table.edges, table))
    return planner.finish(tables[order[-1], 0])


class _Planner:
    def __init__(self) -> None:
        self.steps: list[int] = []
        self.matrices: dict[tuple[int, int, int], int] = {}
        self.rows = self.weights = 0

    def block(self, size: int) -> tuple[int, int]:
        self.rows += size
        return self.rows - size, size

    def climb(self, table: _Table, edge: Place) -> _Table:
        """From the bottom of an edge to its top. The edge becomes the table's last."""
        axis, blocks = table.edges.index(edge), {}
        for counts, (source, size) in table.blocks.items():
            count, later, inner = counts[axis], counts[axis + 1 :], 1
            for other in later:
                inner *= other + 1
            weights = self.matrices.setdefault((*edge, count), self.weights)
            if weights == self.weights:
                self.weights += (count + 1) ** 2
            target, _ = blocks[(*counts[:axis], *later, count)] = self.block(size)
            self.steps += CLIMB, target, source, weights, size // inner // (count + 1), inner, count + 1, count + 1
        return _Table((*table.edges[:axis], *table.edges[axis + 1 :], edge), blocks, table.unscaled_copies)

    def split(self, table: _Table, node: int) -> _Table:
        """Share the last edge's copies between the two edges above a reticulation."""
        blocks = {}
        for counts, (source, size) in table.blocks.items():
            outer = size // (counts[-1] + 1)
            for left in range(counts[-1] + 1):
                right = counts[-1] - left
                target, _ = blocks[(*counts[:-1], left, right)] = self.block(outer * (left + 1) * (right + 1))
                self.steps += SPLIT, target, source, 0, outer, 1, left + 1, right + 1
        return _Table((*table.edges[:-1], (node, 0), (node, 1)), blocks, table.unscaled_copies)

    def close(self, table: _Table, node: int) -> _Table:
        """The last two edges meet, so their frequencies are one."""
        blocks: dict[tuple[int, ...], tuple[int, int]] = {}
        for (*others, left, right), (source, size) in table.blocks.items():
            outer, counts = size // (left + 1) // (right + 1), (*others, left + right)
            if counts not in blocks:
                blocks[counts] = self.block(outer * (left + right + 1))
            self.steps += CLOSE, blocks[counts][0], source, 0, outer, 1, left + 1, right + 1
        return _Table((*table.edges[:-2], (node, 0)), blocks, table.unscaled_copies)

    def join(self, first: _Table, second: _Table, node: int) -> _Table:
        """The last edges of two tables meet, so their polynomials multiply."""
        blocks: dict[tuple[int, ...], tuple[int, int]] = {}
        start = self.rows
        for (own, (source, size)), (others, (other, other_size)) in itertools.product(
            first.blocks.items(), second.blocks.items()
        ):
            left, right = own[-1] + 1, others[-1] + 1
            outer, inner, counts = size // left, other_size // right, (*own[:-1], *others[:-1], own[-1] + others[-1])
            if counts not in blocks:
                blocks[counts] = self.block(outer * inner * (left + right - 1))
            self.steps += JOIN, blocks[counts][0], source, other, outer, inner, left, right
        unscaled_copies = first.unscaled_copies + second.unscaled_copies
        if unscaled_copies > RESCALE_AFTER:
            factors, _ = self.block(1)
            self.steps += RESCALE, start, start, factors, factors - start, 0, 0, 0
            unscaled_copies = 0
        return _Table((*first.edges[:-1], *second.edges[:-1], (node, 0)), blocks, unscaled_copies)

    def finish(self, table: _Table) -> RowPlan:
        (((count,), (source, size)),) = table.blocks.items()
        self.matrices[(*table.edges[0], count)] = self.weights
        self.steps += ROOT, self.block(1)[0], source, self.weights, 1, 1, 1, size
        matrices = np.array([(*key, first) for key, first in self.matrices.items()], np.int64)
        return RowPlan(np.array(self.steps, np.int64).reshape(-1, SECOND + 1), matrices, self.rows, self.weights + size)


class Cost(NamedTuple):
    """Estimates. Rows and products are for each site pattern, and the matrices serve all patterns."""

    blocks: float
    rows: float
    products: float
    weights: float
    matrix_products: float


def order_nodes(below: Sequence[Sequence[Place]], copies: Sequence[int]) -> tuple[list[int], Cost]:
    """Inner nodes, each after its children. The next is always the one that leaves the smallest table."""
    reach: list[int] = []
    upper_end: dict[Place, int] = {}
    taken = 0
    for count in copies:
        reach.append(((1 << count) - 1) << taken)
        taken += count
    for node in range(len(copies), len(below)):
        reach.append(reach[below[node][0][0]] | reach[below[node][-1][0]])
        upper_end.update(dict.fromkeys(below[node], node))

    tables: dict[Place, tuple[Place, ...]] = {(leaf, 0): ((leaf, 0),) for leaf in range(len(copies))}

    def outcome(node: int) -> tuple[tuple[float, float], int, tuple[Place, ...]]:
        first, second = tables[below[node][0]], tables[below[node][-1]]
        kept = [edge for edge in (first if first is second else first + second) if edge not in below[node]]
        edges = (*kept, (node, 0), (node, 1)) if len(below[node]) == 1 else (*kept, (node, 0))
        return _size(tuple([reach[child] for child, _ in edges])), node, edges

    def outcomes(nodes: Sequence[int]) -> dict[int, tuple[tuple[float, float], int, tuple[Place, ...]]]:
        return {node: outcome(node) for node in nodes if below[node][0] in tables and below[node][-1] in tables}

    ready = outcomes(range(len(copies), len(below)))
    order, all_blocks, all_rows, products = [], 0.0, 0.0, 0.0
    weights, matrix_products = 0.0, sum((count + 1.0) ** 3 for count in copies) * _MATRIX_PASSES
    while ready:
        (rows, blocks), node, edges = min(ready.values())
        del ready[node]
        order.append(node)
        tables.update(dict.fromkeys(edges, edges))
        ready.update(outcomes([upper_end[edge] for edge in edges if edge in upper_end]))
        all_blocks, all_rows = all_blocks + 2 * blocks, all_rows + 2 * rows
        width = reach[node].bit_count() + 1
        products += rows * (width + 1)
        weights += min(blocks, width) * width**2
        matrix_products += min(blocks, width / 4 + 1) * width**3 * _MATRIX_PASSES
    return order, Cost(all_blocks, all_rows, products, weights, matrix_products)


@functools.lru_cache(maxsize=2**14)
def _size(reaches: tuple[int, ...]) -> tuple[float, float]:
    """Roughly the rows and blocks of a table, from the set of gene copies that can pass through each of its edges."""
    if len(reaches) == 1:
        return reaches[0].bit_count() + 1, 1
    groups = [functools.reduce(int.__or__, reaches)]
    for reach in reaches:
        groups = [part for group in groups for part in (group & reach, group & ~reach) if part]
    blocks, widths = 1.0, [1.0] * len(reaches)
    for group in groups:
        routes = [index for index, reach in enumerate(reaches) if reach & group]
        blocks *= min(math.comb(group.bit_count() + len(routes) - 1, len(routes) - 1), 1e100)
        for index in routes:
            widths[index] += group.bit_count() / len(routes)
    return min(blocks * math.prod(widths), 1e100), min(blocks, 1e100)
