"""Substitutions placed on the species tree by parsimony: for pictures, and to spot biased gene conversion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree

Bases = NDArray[np.uint8]

WEAK = 0b1001
"""A or T."""

UNCHANGED, UNKNOWN = 0, 5
"""Marks. Those between them are a change to A, C, G and T."""

GBGC_P_VALUE = 0.01

_BITS = np.array([1, 2, 4, 8], np.uint8)
_IS_WEAK = (_BITS & WEAK) != 0
_MARK_OF_BASES = np.full(16, UNKNOWN, np.uint8)
_MARK_OF_BASES[_BITS] = 1, 2, 3, 4


class Bias(NamedTuple):
    """Per locus, on its accelerated branches."""

    substitutions: NDArray[np.int64]
    at_to_gc: NDArray[np.int64]
    gc_to_at: NDArray[np.int64]
    p_value: NDArray[np.float64]

    @property
    def is_flagged(self) -> NDArray[np.bool_]:
        return (2 * self.at_to_gc > self.substitutions) & (self.p_value < GBGC_P_VALUE)


def ancestral_bases(species: SpeciesTree, bases: Bases) -> Bases:
    """One base per branch and site, by Fitch's method. A tie goes to the parent's base, or else the commonest."""
    nodes = np.zeros((len(species.names), bases.shape[1]), np.uint8)
    nodes[species.tips] = bases
    commonest = _BITS[(bases == _BITS[:, None, None]).sum(axis=1, dtype=np.uint16).argmax(axis=0)]
    _fitch(species.parents, species.clade_starts, commonest, nodes)
    return nodes


@entry_point
def _fitch(parents: NDArray[np.int64], clade_starts: NDArray[np.int64], commonest: Bases, nodes: Bases) -> None:
    for branch in range(len(nodes)):
        if clade_starts[branch] < branch:  # in post-order, its two clades end just before it, one after the other
            left, right, own = nodes[clade_starts[branch - 1] - 1], nodes[branch - 1], nodes[branch]
            for site in range(len(own)):
                own[site] = left[site] & right[site] or left[site] | right[site]
    for branch in range(len(nodes) - 1, -1, -1):
        own, above = nodes[branch], commonest if parents[branch] < 0 else nodes[parents[branch]]
        for site in range(len(own)):
            allowed = np.int64(own[site])
            own[site] = allowed & above[site] or allowed & commonest[site] or allowed & -allowed


def marks(species: SpeciesTree, bases: Bases) -> Bases:
    """Per tip and site: how it differs from the root's sequence."""
    is_unchanged = ((bases & ancestral_bases(species, bases)[species.root]) != 0) & (bases != MISSING)
    return np.where(is_unchanged, np.uint8(UNCHANGED), _MARK_OF_BASES[bases])


def conversion_bias(problem: Problem, alignments: Sequence[Bases], accelerated: NDArray[np.bool_]) -> Bias:
    """Are there more changes from A or T to G or C than chance gives? `accelerated` is per locus and branch."""
    species, loci = problem.species, len(alignments)
    locus_of = np.repeat(np.arange(loci), [bases.shape[1] for bases in alignments])
    bases = np.concatenate(alignments, axis=1)
    nodes = ancestral_bases(species, bases)
    changes = np.zeros((3, loci), np.int64)
    for branch in np.flatnonzero(accelerated.any(axis=0)):
        above, below = nodes[species.parents[branch]], nodes[branch]
        sites = np.flatnonzero(above != below)
        sites = sites[accelerated[locus_of[sites], branch]]
        was_weak, is_weak = (above[sites] & WEAK) != 0, (below[sites] & WEAK) != 0
        for row, kind in enumerate((sites, sites[was_weak & ~is_weak], sites[~was_weak & is_weak])):
            changes[row] += np.bincount(locus_of[kind], minlength=loci)

    has_data = (bases != MISSING).any(axis=0)
    counts = np.stack([np.bincount(locus_of, has_data & (nodes[species.root] == bit), loci) for bit in _BITS], axis=1)
    composition = (counts + 1) / (counts + 1).sum(axis=1, keepdims=True)
    # The locus may be drifting to the neutral composition, or resting at its own. The test allows for either.
    expected = np.maximum(*(_at_to_gc_share(problem, composition, aim) for aim in (None, composition)))
    return Bias(changes[0], changes[1], changes[2], special.bdtrc(changes[1] - 1, changes[0], expected))


def _at_to_gc_share(
    problem: Problem, composition: NDArray[np.float64], equilibrium: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    model = problem.substitution
    rates = model.exchangeabilities * (model.frequencies if equilibrium is None else equilibrium[:, None, :])
    flows = composition[:, :, None] * rates
    return flows[:, _IS_WEAK][:, :, ~_IS_WEAK].sum(axis=(1, 2)) / flows.sum(axis=(1, 2))
