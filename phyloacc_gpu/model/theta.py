"""Population sizes: theta = 2 x substitution length / coalescent length."""

import logging
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.tree import Tree

log = logging.getLogger(__name__)

MP_EST_CAPS = (7.0, 9.0)


def uniform_thetas(species: SpeciesTree, value: float) -> NDArray[np.float64]:
    """One theta for every internal branch. Tips hold one lineage, so they have none."""
    thetas = np.full(len(species.names), value)
    thetas[species.tips] = np.nan
    return thetas


def thetas_from_coalescent_tree(species: SpeciesTree, coalescent: Tree, source: str) -> NDArray[np.float64]:
    with np.errstate(divide="ignore", invalid="ignore"):
        measured = 2 * species.lengths / _coalescent_lengths(species, coalescent, source)
    usable = (measured > 0) & (measured < 1)
    usable[species.tips] = False
    if not usable.any():
        raise InputError(
            f"{source}: no internal branch gives a theta between 0 and 1. Check that the lengths are in coalescent "
            "units, or give one theta for all branches with theta.value."
        )
    thetas = uniform_thetas(species, measured[usable].mean())
    filled = [species.names[branch] for branch in np.flatnonzero(~usable & ~np.isnan(thetas))]
    log.info("These branches take the mean theta of the others, %.6g: %s", thetas[species.root], ", ".join(filled))
    return np.where(usable, measured, thetas)


def _coalescent_lengths(species: SpeciesTree, coalescent: Tree, source: str) -> NDArray[np.float64]:
    """Match branches by the tips they part, whatever the rooting, order and labels. NaN where there is no length."""
    absent = sorted(set(species.tip_names) - set(coalescent.tip_names()))
    if absent:
        raise InputError(
            f"{source}: the coalescent tree lacks {len(absent)} of the model's species ({', '.join(absent[:5])}). "
            "Give a tree with the same names, or one theta for all branches with theta.value."
        )
    bits = {name: 1 << index for index, name in enumerate(species.tip_names)}
    clades = species.as_tree().clades(bits)
    everyone = clades[-1]
    # Several edges share a clade where the coalescent tree has species that the model lacks.
    edges: dict[int, list[float]] = defaultdict(list)
    for clade, length in zip(coalescent.clades(bits), coalescent.lengths, strict=True):
        edges[clade].append(np.nan if length is None or length in MP_EST_CAPS else length)

    lengths = np.full(len(clades), np.nan)
    for branch, clade in enumerate(clades[:-1]):
        near, far = edges[clade], edges[everyone ^ clade]
        if not near and not far:
            raise InputError(
                f"{source}: the coalescent tree lacks the clade {species.names[branch]} of the model's tree. "
                "The two trees must have the same topology."
            )
        if species.parents[branch] != species.root:
            lengths[branch] = sum(near + far)
        elif near and far:  # rooted here too; otherwise only the joint length of the root's children is known
            lengths[branch] = sum(near)
    return lengths
