"""Site concordance factors: the share of a quartet's decisive sites that agree with the species tree."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point, inlined
from phyloacc_gpu.model.species_tree import SpeciesTree


@dataclass(frozen=True)
class Quartets:
    """Tips (a, b, c, d) that the species tree parts as ab|cd. Those of branch `b` are `starts[b]:starts[b + 1]`."""

    tips: NDArray[np.uint16]
    starts: NDArray[np.int64]


def groups_around(species: SpeciesTree, branch: int) -> list[NDArray[np.int64]]:
    """The four sets of tips that meet at an internal branch: its children's, its sister's, and the rest.

    Under the root, the last two are the sister's children. Empty where there are not four.
    """
    if branch == species.root or not species.children[branch]:
        return []
    parent = species.parents[branch]
    (sister,) = set(species.children[parent]) - {branch}

    def below(clade: int) -> NDArray[np.bool_]:
        return (species.clade_starts[clade] <= species.tips) & (species.tips <= clade)

    far = (
        [below(child) for child in species.children[sister]]
        if parent == species.root
        else [below(sister), ~below(parent)]
    )
    return [np.flatnonzero(group) for group in (*map(below, species.children[branch]), *far)] if far else []


def draw_quartets(species: SpeciesTree, most: int, seed: int) -> Quartets:
    """All quartets of each branch, or `most` distinct ones if there are more."""
    random = np.random.default_rng(seed)
    tips = [np.empty((0, 4), np.uint16)] * len(species.names)
    for branch in range(species.root):
        if groups := groups_around(species, branch):
            sizes = [len(group) for group in groups]
            chosen = np.unravel_index(
                random.choice(math.prod(sizes), min(math.prod(sizes), most), replace=False), sizes
            )
            tips[branch] = np.column_stack([group[picks] for group, picks in zip(groups, chosen, strict=True)])
    return Quartets(np.concatenate(tips).astype(np.uint16), np.cumsum([0, *map(len, tips)]))


def site_concordance(bases: NDArray[np.uint8], quartets: Quartets) -> NDArray[np.float64]:
    """Per branch, the mean over its quartets that have a decisive site. NaN if none has."""
    return _site_concordance(bases, quartets.tips, quartets.starts)


@inlined
def _count(bits: np.uint64) -> int:
    count = 0
    while bits:  # LLVM makes one instruction of this
        bits &= bits - np.uint64(1)
        count += 1
    return count


@entry_point
def _site_concordance(
    bases: NDArray[np.uint8], quartets: NDArray[np.uint16], starts: NDArray[np.int64]
) -> NDArray[np.float64]:
    tips, sites = bases.shape
    # A bit per site: whether the tip has one known base, and the two bits of that base's number.
    planes = np.zeros((tips, (sites + 63) // 64, 3), np.uint64)
    for tip in range(tips):
        for site in range(sites):
            base, shift = bases[tip, site], np.uint64(site % 64)
            planes[tip, site // 64, 0] |= np.uint64(0b100010110 >> base & 1) << shift
            planes[tip, site // 64, 1] |= np.uint64(base & 0b1010 != 0) << shift
            planes[tip, site // 64, 2] |= np.uint64(base & 0b1100 != 0) << shift

    factors = np.full(len(starts) - 1, np.nan)
    for branch in range(len(factors)):
        total, used = 0.0, 0
        for quartet in range(starts[branch], starts[branch + 1]):
            a, b, c, d = quartets[quartet, 0], quartets[quartet, 1], quartets[quartet, 2], quartets[quartet, 3]
            concordant = decisive = 0
            for word in range(planes.shape[1]):
                row = planes[:, word]
                # Four bases cancel out if they are all equal, all different, or two bases twice each.
                ab = (row[a, 1] ^ row[b, 1]) | (row[a, 2] ^ row[b, 2])
                ac = (row[a, 1] ^ row[c, 1]) | (row[a, 2] ^ row[c, 2])
                ad = (row[a, 1] ^ row[d, 1]) | (row[a, 2] ^ row[d, 2])
                odd = (row[a, 1] ^ row[b, 1] ^ row[c, 1] ^ row[d, 1]) | (row[a, 2] ^ row[b, 2] ^ row[c, 2] ^ row[d, 2])
                paired = row[a, 0] & row[b, 0] & row[c, 0] & row[d, 0] & ~odd & (ab | ac) & ~(ab & ac & ad)
                decisive += _count(paired)
                concordant += _count(paired & ~ab)
            if decisive:
                total += concordant / decisive
                used += 1
        if used:
            factors[branch] = total / used
    return factors
