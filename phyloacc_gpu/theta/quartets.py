"""Thetas from gene trees. Around a branch of t coalescent units, a quartet is discordant with chance 2/3 exp(-t)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.model.concordance import groups_around
from phyloacc_gpu.model.problem import uniform_thetas
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.theta.sizes import INFORMED_LOG_ERROR, Thetas, estimated_thetas

_NO_GROUP = 4
_TAIL = 0.025


def discordance(species: SpeciesTree, gene_trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Per gene tree and branch, the discordant share of all the resolved quartets around it. NaN if there are none."""
    group_of = np.full((len(species.names), len(species.tips) + 1), _NO_GROUP, np.int8)
    for branch in range(species.root):
        for group, tips in enumerate(groups_around(species, branch)):
            group_of[branch, tips] = group
    tip_of = {name: tip for tip, name in enumerate(species.tip_names)}

    def shares(tree: Tree) -> NDArray[np.float64]:
        labels = (None if below else label for label, below in zip(tree.labels, tree.children(), strict=True))
        return _discordance(
            np.array(tree.parents), np.array([tip_of.get(label or "", -1) for label in labels]), group_of
        )

    return np.array(list(map(shares, gene_trees)))


@entry_point
def _discordance(
    parents: NDArray[np.int64], tips: NDArray[np.int64], group_of: NDArray[np.int8]
) -> NDArray[np.float64]:
    """`tips` is -1 for a node that is no tip of the species tree, and the last column of `group_of` is for those."""
    shares = np.full(len(group_of), np.nan)
    below, above, together = (
        np.empty((len(parents), _NO_GROUP + 1)),
        np.empty((len(parents), 4)),
        np.empty(len(parents)),
    )
    for branch in np.flatnonzero(group_of[:, 0] != _NO_GROUP):
        below[:] = 0
        for node in range(len(parents) - 1):
            below[node, group_of[branch, tips[node]]] += 1
            for group in range(4):
                below[parents[node], group] += below[node, group]
        for node in range(len(parents)):
            for group in range(4):
                above[node, group] = below[-1, group] - below[node, group]
        discordant = _quartets(parents, below, above, together, 2, 1, 3) + _quartets(
            parents, below, above, together, 3, 1, 2
        )
        shares[branch] = discordant / (discordant + _quartets(parents, below, above, together, 1, 2, 3))
    return shares


@compiled
def _quartets(
    parents: NDArray[np.int64],
    below: NDArray[np.float64],
    above: NDArray[np.float64],
    together: NDArray[np.float64],
    b: int,
    c: int,
    d: int,
) -> float:
    """Count the quartets 0b|cd. Each has one node from which 0, b and the pair cd lie beyond three different edges."""
    for node in range(len(parents)):  # `together` counts the pairs of 0 and b that lie beyond the same edge
        together[node] = above[node, 0] * above[node, b]
    for node in range(len(parents) - 1):
        together[parents[node]] += below[node, 0] * below[node, b]
    count = 0.0
    for node in range(len(parents) - 1):
        on_either_side = above[node, 0] * above[node, b] + below[node, 0] * below[node, b]
        count += (on_either_side - together[parents[node]]) * below[node, c] * below[node, d]
        count += (on_either_side - together[node]) * above[node, c] * above[node, d]
    return count


def thetas_from_discordance(species: SpeciesTree, shares: NDArray[np.float64]) -> Thetas | None:
    """A branch that is not informed takes the mean of those that are, as far as its own gene trees allow.

    None if no branch is informed. Each gene tree counts as one trial, which overstates the errors a little.
    """
    trees, discordant = (~np.isnan(shares)).sum(axis=0), np.nansum(shares, axis=0)
    is_measured = (trees > 0) & (species.lengths > 0)
    # Gene trees have no root, so they give only the joint length of the root's children.
    is_under_root = species.parents == species.root
    lengths = np.where(is_under_root, species.lengths[is_under_root].sum(), species.lengths)

    def theta(share: NDArray[np.float64]) -> NDArray[np.float64]:
        return 2 * lengths / np.abs(np.log(np.minimum(1.5 * share, 1)))

    with np.errstate(divide="ignore", invalid="ignore"):
        share = discordant / trees
        values = theta(share)
        errors = np.sqrt((1 - share) / discordant) * values / (2 * lengths)
        # Without discordance a branch may be of any length, so its theta has no lower limit.
        lowest = theta(np.nan_to_num(special.betaincinv(discordant, trees - discordant + 1, _TAIL)))
        highest = theta(special.betaincinv(discordant + 0.5, trees - discordant + 0.5, 1 - _TAIL))
    is_informed = is_measured & ~is_under_root & (errors <= INFORMED_LOG_ERROR) & (values < 1)
    if not is_informed.any():
        return None
    mean = uniform_thetas(species, values[is_informed].mean())
    allowed = np.where(is_measured & (lowest < 1), np.clip(mean, lowest, highest), mean)
    return estimated_thetas(species, np.where(is_informed, values, allowed), np.where(is_informed, errors, np.nan))
