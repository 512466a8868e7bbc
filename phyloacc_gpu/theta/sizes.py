"""Population sizes: theta = 2 x substitution length / coalescent length."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.tree import Tree, bits_of
from phyloacc_gpu.model.problem import uniform_thetas
from phyloacc_gpu.model.species_tree import SpeciesTree

log = logging.getLogger(__name__)

MP_EST_CAPS = (7.0, 9.0)
PLAUSIBLE = (1e-5, 0.5)
"""Most of a tree's thetas lie well inside this. Lengths in substitutions give about 2, and in years far less."""

_OTHER_WAYS = "Give a tree in coalescent units, or one theta for all branches with theta.value, or leave the tree out."


@dataclass(frozen=True)
class Thetas:
    """Per branch, and NaN at the tips, which hold one lineage. `log_errors` are the standard errors of the logarithms.

    A branch that is not informed has its theta from the other branches, wholly or in large part.
    """

    values: NDArray[np.float64]
    is_informed: NDArray[np.bool_]
    log_errors: NDArray[np.float64]


INFORMED_LOG_ERROR = np.log(2) / 2
"""An estimate is informed if a factor of two is two standard errors or more."""

SPREAD = 1.0
"""The prior standard deviation of the branches' log thetas about their mean."""


def interval_factor(log_error: float) -> float:
    """The ends of an approximate 95% interval are this many times below and above the estimate.

    The prior is normal in log theta. But weak data are normal in theta on a long branch, and in 1 / theta on a short
    one, so on one side they rule out less than their standard error suggests. Both sides get that width.
    """
    from_prior = min(log_error**-2, SPREAD**-2)
    logs = np.geomspace(log_error, 2 / np.sqrt(from_prior), 200)
    deviations = np.sqrt((log_error**-2 - from_prior) * np.expm1(-logs) ** 2 + from_prior * logs**2)
    return float(np.exp(np.interp(1.96, deviations, logs)))


def first_guess(species: SpeciesTree) -> float:
    """The theta at which a typical branch is one coalescent unit long."""
    lengths = np.delete(species.lengths, species.tips)
    return float(np.clip(2 * np.median(lengths[lengths > 0]), 1e-3, 0.1)) if lengths.any() else 0.01


def coalescent_tree(species: SpeciesTree, thetas: NDArray[np.float64]) -> Tree:
    """Tips have no length in coalescent units. They get 1, as some readers need one."""
    lengths = np.nan_to_num(2 * species.lengths / thetas, nan=1.0)
    return Tree(species.parents.tolist(), list(species.names), [*lengths[:-1].tolist(), None])


def estimated_thetas(species: SpeciesTree, values: NDArray[np.float64], log_errors: NDArray[np.float64]) -> Thetas:
    """As in a coalescent tree, the root and the branches of length 0 take the mean of the others.

    The data cannot tell the root's theta from its rate.
    """
    is_own = (species.lengths > 0) & ~np.isnan(values)
    errors = np.where(is_own, log_errors, np.nan)
    is_informed = (errors <= INFORMED_LOG_ERROR) & (values < 0.9 * PLAUSIBLE[1])  # a search ends at that bound
    mean = uniform_thetas(species, values[is_own].mean())
    return Thetas(np.where(is_own, values, mean), is_informed, errors)


def thetas_from_suffixes(species: SpeciesTree, suffixes: Tree, source: str) -> Thetas:
    """`suffixes` is the model's tree as it was written, with thetas for lengths."""
    bits = bits_of(species.tip_names)
    given = dict(zip(suffixes.clades(bits), suffixes.lengths, strict=True))
    thetas = np.array([given.get(clade) for clade in species.as_tree().clades(bits)], float)
    return _with_mean_for_the_rest(species, thetas, f"{source}: no #theta is between 0 and 1. Mend or remove them.")


def thetas_from_coalescent_tree(species: SpeciesTree, coalescent: Tree, source: str) -> Thetas:
    lengths = _coalescent_lengths(species, coalescent, source)
    with np.errstate(divide="ignore", invalid="ignore"):
        measured = 2 * species.lengths / lengths
    finite = measured[(measured > 0) & (measured < np.inf)]
    for is_wrong, units in ((finite < PLAUSIBLE[0], "years"), (finite > PLAUSIBLE[1], "substitutions per site")):
        if is_wrong.sum() > len(finite) / 2:
            raise InputError(
                f"{source}: the lengths give a median theta of {np.median(finite):.2g}, so they are not in "
                f"coalescent units. They may be in {units}. {_OTHER_WAYS}"
            )
    if _looks_dated(coalescent):
        log.warning("%s is ultrametric, with long branches. Check that it is not in millions of years.", source)
    return _with_mean_for_the_rest(
        species, measured, f"{source}: no internal branch has a usable length. {_OTHER_WAYS}"
    )


def _with_mean_for_the_rest(species: SpeciesTree, measured: NDArray[np.float64], refusal: str) -> Thetas:
    usable = (measured > 0) & (measured < 1)
    usable[species.tips] = False
    if not usable.any():
        raise InputError(refusal)
    values = np.where(usable, measured, uniform_thetas(species, measured[usable].mean()))
    return Thetas(values, usable, np.full(len(values), np.nan))


def _looks_dated(tree: Tree) -> bool:
    """No number of gene trees can show that a branch is 20 coalescent units long."""
    depths = [0.0] * len(tree.parents)
    for node in reversed(range(len(depths) - 1)):
        depths[node] = depths[tree.parents[node]] + (tree.lengths[node] or 0.0)
    tips = [depth for depth, below in zip(depths, tree.children(), strict=True) if not below]
    return min(tips) > 0.99 * max(tips) and max(length or 0.0 for length in tree.lengths) > 20


def _coalescent_lengths(species: SpeciesTree, coalescent: Tree, source: str) -> NDArray[np.float64]:
    """Match branches by the tips they part, whatever the rooting, order and labels. NaN where there is no length."""
    if absent := sorted(set(species.tip_names) - set(coalescent.tip_names())):
        raise InputError(
            f"{source}: the coalescent tree lacks {len(absent)} of the model's species ({', '.join(absent[:5])}). Its "
            f"names nearest to {absent[0]} are {nearest(absent[0], coalescent.tip_names())}. "
            "Give a tree with the same names, or one theta for all branches with theta.value."
        )
    bits = bits_of(species.tip_names)
    clades = species.as_tree().clades(bits)
    everyone = clades[-1]
    # Several edges share a clade where the coalescent tree has species that the model lacks.
    edges: dict[int, list[float]] = defaultdict(list)
    for clade, length in zip(coalescent.clades(bits), _own_lengths(coalescent), strict=True):
        edges[clade].append(np.nan if length is None or length in MP_EST_CAPS else length)

    lengths = np.full(len(clades), np.nan)
    for branch, clade in enumerate(clades[:-1]):
        near, far = edges.get(clade, []), edges.get(everyone ^ clade, [])
        if not species.children[branch] or branch in species.added:
            continue
        if not near and not far:
            # A polytomy in either tree contradicts nothing.
            if species.lengths[branch] > 0:
                _refuse_conflict(species, branch, clade, list(edges), source)
        elif species.parents[branch] != species.root:
            lengths[branch] = sum(near + far)
        elif near and far:  # rooted here too; otherwise only the joint length of the root's children is known
            lengths[branch] = sum(near)
    return lengths


def _own_lengths(tree: Tree) -> list[float | None]:
    """ASTRAL knows no root. It writes the support and the length of the edge across it on both of its children."""
    lengths, (first, *others) = list(tree.lengths), tree.children()[-1]
    if len(others) == 1 and tree.labels[first] and len({(tree.labels[n], lengths[n]) for n in (first, *others)}) == 1:
        lengths[first] = lengths[others[0]] = None
    return lengths


def _refuse_conflict(species: SpeciesTree, branch: int, clade: int, others: list[int], source: str) -> None:
    everyone = 2 ** len(species.tips) - 1
    for other in others:
        quarters = (clade & other, clade & ~other, other & ~clade, everyone & ~(clade | other))
        if all(quarters):
            a, b, c, d = (species.tip_names[quarter.bit_length() - 1] for quarter in quarters)
            raise InputError(
                f"{source}: the coalescent tree lacks the clade {species.names[branch]} of the model's tree. It parts "
                f"{a} and {c} from {b} and {d}, where the model parts {a} and {b} from {c} and {d}. Give trees of one "
                "topology (astral -q scores a given one), or leave this one out to have the thetas estimated."
            )
