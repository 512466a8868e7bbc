"""Site concordance factors: the share of a quartet's decisive sites that agree with the species tree."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point, inlined, signed
from phyloacc_gpu.model.locus import Loci, starts_of
from phyloacc_gpu.model.species_tree import SpeciesTree

Words = NDArray[np.uint64]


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
    first_words, branches = starts_of(-(-np.diff(loci.starts) // 64)), len(quartets.starts) - 1
    planes = np.zeros((loci.columns.shape[1], 3, first_words[-1]), np.uint64)
    totals, used = np.zeros((2, branches, len(loci.deleted)))
    _fill_planes(loci, first_words, np.zeros((3, len(planes)), np.uint64), planes)
    counts = np.zeros(first_words[-1] + 1, np.uint64)
    _add_shares(planes, first_words, quartets.tips, quartets.starts, counts, totals, used)
    return np.divide(totals.T, used.T, out=np.full(used.T.shape, np.nan), where=used.T > 0)


@intrinsic
def _count(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@entry_point
def _fill_planes(loci: Loci, first_words: NDArray[np.int64], words: Words, planes: Words) -> None:
    """A bit per site: whether the tip has one known base, and the two bits of that base's number."""
    known, low, high = words[0], words[1], words[2]
    for locus in range(len(first_words) - 1):
        columns = loci.columns[loci.starts[locus] : loci.starts[locus + 1]]
        for site in range(len(columns)):
            column, shift = columns[site], np.uint64(site % 64)
            for tip in range(len(column)):
                known[tip] |= np.uint64(0b100010110 >> column[tip] & 1) << shift
                low[tip] |= np.uint64(column[tip] & 0b1010 != 0) << shift
                high[tip] |= np.uint64(column[tip] & 0b1100 != 0) << shift
            if shift == 63 or site == len(columns) - 1:
                for tip in range(len(column)):
                    for plane in range(3):
                        planes[tip, plane, first_words[locus] + site // 64], words[plane, tip] = words[plane, tip], 0


@entry_point
def _add_shares(
    planes: Words,
    first_words: NDArray[np.int64],
    quartets: NDArray[np.uint16],
    starts: NDArray[np.int64],
    counts: Words,
    totals: Doubles,
    used: Doubles,
) -> None:
    """One quartet at a time, on all loci at once, since that makes long loops of vector instructions."""
    for branch in range(len(starts) - 1):
        for quartet in range(starts[branch], starts[branch + 1]):
            _count_sites(planes, quartets[quartet], counts[1:])
            running = np.uint64(0)
            for word in range(len(counts)):
                counts[word] = running = running + counts[word]
            for locus in range(len(first_words) - 1):
                own = signed(counts[np.uint64(first_words[locus + 1])] - counts[np.uint64(first_words[locus])])
                concordant, decisive = own >> 32, own & 0xFFFFFFFF
                totals[branch, locus] += concordant / max(decisive, 1)
                used[branch, locus] += decisive > 0


@inlined
def _count_sites(planes: Words, quartet: NDArray[np.uint16], counts: Words) -> None:
    """By word: the concordant ones in the high half of a count, and the decisive ones in the low half."""
    a, b, c, d = planes[quartet[0]], planes[quartet[1]], planes[quartet[2]], planes[quartet[3]]
    for word in range(len(counts)):
        low, high = a[1, word], a[2, word]
        # Four bases cancel out if they are all equal, all different, or two bases twice each.
        ab = (low ^ b[1, word]) | (high ^ b[2, word])
        ac = (low ^ c[1, word]) | (high ^ c[2, word])
        ad = (low ^ d[1, word]) | (high ^ d[2, word])
        odd = (low ^ b[1, word] ^ c[1, word] ^ d[1, word]) | (high ^ b[2, word] ^ c[2, word] ^ d[2, word])
        paired = a[0, word] & b[0, word] & c[0, word] & d[0, word] & ~odd & (ab | ac) & ~(ab & ac & ad)
        counts[word] = _count(paired & ~ab) << np.uint64(32) | _count(paired)
