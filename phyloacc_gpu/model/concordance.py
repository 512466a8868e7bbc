"""Site concordance factors: the share of a quartet's decisive sites that agree with the species tree."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.model.locus import Loci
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


def site_concordance(loci: Loci, quartets: Quartets) -> NDArray[np.float64]:
    """Per locus and branch, the mean over the quartets that have a decisive site. NaN if none has."""
    factors = np.full((len(loci.deleted), len(quartets.starts) - 1), np.nan)
    planes = np.empty((np.diff(loci.starts).max() // 64 + 1, 3, loci.columns.shape[1]), np.uint64)
    _site_concordance(loci, quartets.tips, quartets.starts, planes, factors)
    return factors


@inlined
def _count(bits: np.uint64) -> int:
    count = 0
    while bits:  # LLVM makes one instruction of this
        bits &= bits - np.uint64(1)
        count += 1
    return count


@compiled
def _fill_planes(columns: NDArray[np.uint8], planes: NDArray[np.uint64]) -> None:
    """A bit per site: whether the tip has one known base, and the two bits of that base's number."""
    for site in range(len(columns)):
        column, shift = columns[site], np.uint64(site % 64)
        known, low, high = planes[site // 64, 0], planes[site // 64, 1], planes[site // 64, 2]
        if shift == 0:
            for tip in range(len(column)):
                known[tip] = low[tip] = high[tip] = 0
        for tip in range(len(column)):
            known[tip] |= np.uint64(0b100010110 >> column[tip] & 1) << shift
            low[tip] |= np.uint64(column[tip] & 0b1010 != 0) << shift
            high[tip] |= np.uint64(column[tip] & 0b1100 != 0) << shift


@entry_point
def _site_concordance(
    loci: Loci,
    quartets: NDArray[np.uint16],
    starts: NDArray[np.int64],
    planes: NDArray[np.uint64],
    factors: NDArray[np.float64],
) -> None:
    for locus in range(len(factors)):
        columns = loci.columns[loci.starts[locus] : loci.starts[locus + 1]]
        _fill_planes(columns, planes)
        for branch in range(len(starts) - 1):
            total, used = 0.0, 0
            for quartet in range(starts[branch], starts[branch + 1]):
                concordant, decisive = _count_sites(planes, (len(columns) + 63) // 64, quartets[quartet])
                if decisive:
                    total += concordant / decisive
                    used += 1
            if used:
                factors[locus, branch] = total / used


@inlined
def _count_sites(planes: NDArray[np.uint64], words: int, quartet: NDArray[np.uint16]) -> tuple[int, int]:
    """The concordant ones, and the decisive ones."""
    a, b, c, d = quartet[0], quartet[1], quartet[2], quartet[3]
    concordant = decisive = 0
    for word in range(words):
        known, low, high = planes[word, 0], planes[word, 1], planes[word, 2]
        # Four bases cancel out if they are all equal, all different, or two bases twice each.
        ab = (low[a] ^ low[b]) | (high[a] ^ high[b])
        ac = (low[a] ^ low[c]) | (high[a] ^ high[c])
        ad = (low[a] ^ low[d]) | (high[a] ^ high[d])
        odd = (low[a] ^ low[b] ^ low[c] ^ low[d]) | (high[a] ^ high[b] ^ high[c] ^ high[d])
        paired = known[a] & known[b] & known[c] & known[d] & ~odd & (ab | ac) & ~(ab & ac & ad)
        decisive += _count(paired)
        concordant += _count(paired & ~ab)
    return concordant, decisive
