"""The order in which to pass a network's nodes, and what that will cost."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from phyloacc_gpu.networks.network import Place

_MATRIX_PASSES = 15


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
