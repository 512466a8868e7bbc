"""Thetas from gene trees. Around a branch of t coalescent units, a quartet is discordant with chance 2/3 exp(-t)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.model.concordance import groups_around
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.theta import INFORMED_LOG_ERROR, Thetas, estimated_thetas, uniform_thetas
from phyloacc_gpu.model.tree import Tree

_TAILS = np.array([[0.025], [0.975]])


def discordance(species: SpeciesTree, gene_trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Per gene tree and branch, the discordant share of all the resolved quartets around it. NaN if there are none."""
    members = np.zeros((len(species.tips), 4, len(species.names)))
    for branch in range(species.root):
        for group, tips in enumerate(groups_around(species, branch)):
            members[tips, group, branch] = 1
    member_of = dict(zip(species.tip_names, members, strict=True))
    return np.array([_discordance(tree, member_of) for tree in gene_trees])


def _discordance(tree: Tree, member_of: dict[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    below = np.zeros((len(tree.parents), *next(iter(member_of.values())).shape))
    for node, children in enumerate(tree.children()):
        below[node] = below[children].sum(axis=0) if children else member_of.get(tree.labels[node] or "", 0)
    # Each edge is seen from both of its ends, and leads to so many tips of each group.
    edges, everyone = np.arange(len(below) - 1), below[-1]
    seen_from, beyond = np.concatenate([tree.parents[:-1], edges]), np.concatenate([below[:-1], everyone - below[:-1]])

    def quartets(a: int, b: int, c: int, d: int) -> NDArray[np.float64]:
        """ab|cd has one node from which a, b and the pair cd lie beyond three different edges."""
        together, at_node = beyond[:, a] * beyond[:, b], np.zeros_like(below[:, 0])
        np.add.at(at_node, seen_from, together)
        apart = (everyone[a] - beyond[:, a]) * (everyone[b] - beyond[:, b]) - (at_node[seen_from] - together)
        return (apart * beyond[:, c] * beyond[:, d]).sum(axis=0)

    discordant = quartets(0, 2, 1, 3) + quartets(0, 3, 1, 2)
    with np.errstate(invalid="ignore"):
        return discordant / (discordant + quartets(0, 1, 2, 3))


def thetas_from_discordance(species: SpeciesTree, shares: NDArray[np.float64]) -> Thetas | None:
    """A branch that is not informed takes the mean of those that are, as far as its own gene trees allow.

    None if no branch is informed. Each gene tree counts as one trial, which overstates the errors a little.
    """
    trees, discordant = (~np.isnan(shares)).sum(axis=0), np.nansum(shares, axis=0)
    # Gene trees have no root, so they give only the joint length of the root's children.
    is_measured = (trees > 0) & (species.lengths > 0) & (species.parents != species.root)

    def theta(share: NDArray[np.float64]) -> NDArray[np.float64]:
        return 2 * species.lengths / np.abs(np.log(np.minimum(1.5 * share, 1)))

    with np.errstate(divide="ignore", invalid="ignore"):
        share = discordant / trees
        values = theta(share)
        errors = np.sqrt((1 - share) / discordant) * values / (2 * species.lengths)
        lowest, highest = theta(special.betaincinv(discordant + 0.5, trees - discordant + 0.5, _TAILS))
    is_informed = is_measured & (errors <= INFORMED_LOG_ERROR) & (values < 1)
    if not is_informed.any():
        return None
    mean = uniform_thetas(species, values[is_informed].mean())
    allowed = np.where(is_measured & (lowest < 1), np.clip(mean, lowest, highest), mean)
    return estimated_thetas(species, np.where(is_informed, values, allowed), np.where(is_informed, errors, np.nan))
