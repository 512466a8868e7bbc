"""The species tree: rooted, binary, named, with lengths in neutral substitutions per site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.tree import Tree, bits_of, tree_from_parents


@dataclass(frozen=True)
class SpeciesTree:
    """Branches are named by the node under them and numbered in post-order, so a clade is a range.

    `added` are the branches of length 0 that stand for a polytomy.
    """

    names: list[str]
    parents: NDArray[np.int64]
    lengths: NDArray[np.float64]
    added: tuple[int, ...] = ()

    @property
    def root(self) -> int:
        return len(self.names) - 1

    def as_tree(self) -> Tree:
        return Tree(self.parents.tolist(), list(self.names), [*self.lengths[:-1].tolist(), None])

    @cached_property
    def children(self) -> list[list[int]]:
        return self.as_tree().children()

    @cached_property
    def tips(self) -> NDArray[np.int64]:
        return np.flatnonzero([not below for below in self.children])

    @cached_property
    def tip_names(self) -> list[str]:
        return [self.names[tip] for tip in self.tips]

    @cached_property
    def clade_starts(self) -> NDArray[np.int64]:
        """The clade of branch `b` is `clade_starts[b]` to `b`, both included."""
        starts = np.arange(len(self.names))
        for branch, below in enumerate(self.children):
            if below:
                starts[branch] = starts[below[0]]
        return starts

    @cached_property
    def heights(self) -> NDArray[np.float64]:
        """The root is at 0, and all other nodes are below it."""
        heights = np.zeros(len(self.names))
        for branch in reversed(range(self.root)):
            heights[branch] = heights[self.parents[branch]] - self.lengths[branch]
        return heights

    def tips_below(self, marked: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each branch, how many of its tips are `marked` (one flag per branch)."""
        running = np.concatenate([[0], np.cumsum(marked & (self.clade_starts == np.arange(len(marked))))])
        return np.asarray(running[1:] - running[self.clade_starts])

    def branch(self, name: str, option: str) -> int:
        return _index(name, self.names, option)

    def clades(self, names: Sequence[str], option: str) -> NDArray[np.bool_]:
        """Flag the named branches and all below them."""
        marked = np.zeros(len(self.names), dtype=bool)
        for name in names:
            branch = self.branch(name, option)
            marked[self.clade_starts[branch] : branch + 1] = True
        return marked


def species_tree(tree: Tree, outgroup: Sequence[str], source: str) -> SpeciesTree:
    """Check a tree from `source`, root it on the outgroup if it is unrooted, make it binary, and name its nodes."""
    if len(tree.tip_names()) < 2:
        raise InputError(f"{source}: the tree needs at least two species.")
    tips_below = tree.clades(bits_of(tree.tip_names()))
    for node, length in enumerate(tree.lengths):
        if tips_below[node] != tips_below[-1] and (length is None or not 0 <= length < np.inf):
            raise InputError(
                f"{source}: in the tree, {_describe(tree, node)} has the length {length}. "
                "Every branch needs a length of 0 or more."
            )
    tree = _without_knuckles(tree)
    if len(tree.children()[-1]) > 2:
        tree = _rooted(tree, outgroup, source)
    tree = _resolved(replace(tree, labels=list(_branch_names(tree))))  # so that no added node changes a real one's name
    lengths = [length or 0.0 for length in tree.lengths[:-1]]
    if not any(lengths):
        raise InputError(f"{source}: every branch of the tree has length 0. Give lengths in substitutions per site.")
    added = tuple(node for node, length in enumerate(tree.lengths[:-1]) if length is None)
    return SpeciesTree(_branch_names(tree), np.array(tree.parents), np.array([*lengths, 0.0]), added)


def _without_knuckles(tree: Tree) -> Tree:
    """A node with one child, as pruning leaves it, becomes part of its child's branch."""
    children, parents, lengths = tree.children(), list(tree.parents), list(tree.lengths)
    for node in reversed(range(len(parents))):
        if len(children[node]) == 1:
            (child,) = children[node]
            parents[child], lengths[child] = parents[node], (lengths[child] or 0.0) + (lengths[node] or 0.0)
    kept = [node for node, below in enumerate(children) if len(below) != 1]
    rank = {-1: -1} | {node: position for position, node in enumerate(kept)}
    return Tree(
        [rank[parents[node]] for node in kept], [tree.labels[node] for node in kept], [lengths[node] for node in kept]
    )


def _resolved(tree: Tree) -> Tree:
    """Join a polytomy's children in the order of their names, so that the file's order does not matter.

    The new nodes have no length.
    """
    parents, lengths = list(tree.parents), list(tree.lengths)
    least_names: list[str] = []
    for node, below in enumerate(tree.children()):
        least_names.append(min((least_names[child] for child in below), default=tree.labels[node] or ""))
        if len(below) > 2:
            joined, *middle, _ = sorted(below, key=least_names.__getitem__)
            for child in middle:
                parents[joined] = parents[child] = len(parents)
                joined = len(parents)
                parents.append(node)
                lengths.append(None)
    return tree_from_parents(parents, tree.labels, lengths)


def _describe(tree: Tree, node: int) -> str:
    children = tree.children()
    first = last = node
    while children[first]:
        first = children[first][0]
    while children[last]:
        last = children[last][-1]
    return f"the tip {tree.labels[node]}" if first == node else f"the clade {tree.labels[first]}..{tree.labels[last]}"


def _branch_names(tree: Tree) -> list[str]:
    """Keep each label that can serve as a name. Name other nodes by the first tip of each child, as PHAST does."""
    uses = Counter(tree.labels)
    names: list[str] = []
    first_tips: list[str] = []
    for label, below in zip(tree.labels, tree.children(), strict=True):
        first_tips.append(first_tips[below[0]] if below else label or "")
        is_support = not (label or "").strip("0123456789./")
        if below and (is_support or uses[label] > 1):
            label = "-".join(first_tips[child] for child in below[:2])
            while uses[label]:
                label += "_"
            uses[label] += 1
        names.append(label or "")
    return names


def _rooted(tree: Tree, outgroup: Sequence[str], source: str) -> Tree:
    """Root the tree on the edge that parts the outgroup from all other species."""
    clades, names = tree.clades(bits_of(tree.tip_names())), _branch_names(tree)
    wanted = 0
    for name in outgroup:
        wanted |= clades[_index(name, names, "species.outgroup")]
    for node, clade in enumerate(clades[:-1]):
        if wanted in (clade, clades[-1] ^ clade):
            return _root_above(tree, node)
    for node, below in enumerate(tree.children()):  # the edge may be hidden in a polytomy
        for side in (wanted, clades[-1] ^ wanted):
            inside = {child for child in below if clades[child] & side}
            if 0 < side == sum(clades[child] for child in inside) < clades[-1]:
                parents = [len(clades) if child in inside else parent for child, parent in enumerate(tree.parents)]
                return _root_above(Tree([*parents, node], [*tree.labels, None], [*tree.lengths, 0.0]), len(clades))
    raise InputError(
        f"{source}: the tree has {len(tree.children()[-1])} children at its root, and species.outgroup does not say "
        "where to root it. Set species.outgroup to the species on one side of a branch, or give a rooted tree."
    )


def _index(name: str, names: list[str], option: str) -> int:
    if name not in names:
        raise InputError(f"{option}: the tree has no '{name}'. The nearest names are {nearest(name, names)}.")
    return names.index(name)


def _root_above(tree: Tree, node: int) -> Tree:
    """Put a new root midway along the edge above `node`. The nodes may be in any order."""
    parents, labels, lengths = [*tree.parents, -1], list(tree.labels), [*tree.lengths, None]
    root = len(tree.parents)
    half = (tree.lengths[node] or 0.0) / 2
    parents[node], lengths[node] = root, half
    # The edges from here to the old root turn round, and the clades on the way are new ones.
    new_parent, length, current = root, half, tree.parents[node]
    while current != -1:
        parents[current], lengths[current], labels[current] = new_parent, length, None
        new_parent, length, current = current, tree.lengths[current] or 0.0, tree.parents[current]
    return tree_from_parents(parents, labels, lengths)
