"""The tree on which a neutral model is fitted."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from phyloacc_gpu.common.tree import Tree, bits_of, tree_from_parents
from phyloacc_gpu.model.species_tree import SpeciesTree, species_tree


def topology(tree: Tree, present: Collection[str], outgroup: Sequence[str], source: str) -> tuple[SpeciesTree, bool]:
    """The binary tree of the `present` tips, and whether its root is real. The fit does not depend on the root."""
    clades = tree.clades(bits_of(list(present)))
    absent = {label for label, clade in zip(tree.labels, clades, strict=True) if not clade}
    tree = _only([node for node, clade in enumerate(clades) if clade], replace(tree, lengths=[1.0] * len(clades)))
    outgroup = [name for name in outgroup if name not in absent]
    if is_rooted := has_root(tree) or bool(outgroup):
        return species_tree(tree, outgroup, source), is_rooted
    bits = bits_of(tree.tip_names())
    first_clade = tree.clades(bits)[_first_split(tree)[0]]
    return species_tree(tree, [name for name, bit in bits.items() if bit & first_clade], source), is_rooted


def has_root(tree: Tree) -> bool:
    return len(_first_split(tree)) == 2


def _first_split(tree: Tree) -> list[int]:
    return next((below for below in reversed(tree.children()) if len(below) > 1), [])


def unrooted(species: SpeciesTree) -> Tree:
    """With three children at the root, as the user gave it, so that a run roots it on its own outgroup."""
    tree, pair = species.as_tree(), species.children[-1]
    other, inner = pair if species.children[pair[1]] else reversed(pair)
    parents = [species.root if parent == inner else parent for parent in tree.parents]
    tree.lengths[other] = float(species.lengths[pair].sum())
    return _only([node for node in range(len(parents)) if node != inner], replace(tree, parents=parents))


def _only(nodes: list[int], tree: Tree) -> Tree:
    rank = {-1: -1} | {node: position for position, node in enumerate(nodes)}
    labels, lengths = [tree.labels[node] for node in nodes], [tree.lengths[node] for node in nodes]
    return tree_from_parents([rank[tree.parents[node]] for node in nodes], labels, lengths)
