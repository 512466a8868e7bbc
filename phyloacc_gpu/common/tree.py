"""A rooted tree as flat lists, as it was written in a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Tree:
    """Nodes are in post-order, so the root is last. Its parent is -1."""

    parents: list[int]
    labels: list[str | None]
    lengths: list[float | None]

    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[:-1]):
            children[parent].append(node)
        return children

    def tip_names(self) -> list[str]:
        return [label or "" for label, below in zip(self.labels, self.children(), strict=True) if not below]

    def clades(self, bit_of_tip: dict[str, int]) -> list[int]:
        """The tips below each node, as a bit set. Tips without a bit are left out."""
        clades = [0] * len(self.parents)
        for node, below in enumerate(self.children()):
            if not below:
                clades[node] = bit_of_tip.get(self.labels[node] or "", 0)
            for child in below:
                clades[node] |= clades[child]
        return clades


def bits_of(names: Sequence[str]) -> dict[str, int]:
    return {name: 1 << index for index, name in enumerate(names)}


def tree_from_parents(parents: Sequence[int], labels: Sequence[str | None], lengths: Sequence[float | None]) -> Tree:
    """Put nodes of any order into post-order. The root's parent is -1. Nodes beyond the labels get none."""
    children: dict[int, list[int]] = {node: [] for node in range(-1, len(parents))}
    for node, parent in enumerate(parents):
        children[parent].append(node)
    order, stack = [], children[-1]
    while stack:
        order.append(stack.pop())
        stack.extend(children[order[-1]])
    order.reverse()
    rank = {-1: -1} | {node: position for position, node in enumerate(order)}
    return Tree(
        [rank[parents[node]] for node in order],
        [labels[node] if node < len(labels) else None for node in order],
        [*(lengths[node] for node in order[:-1]), None],
    )
