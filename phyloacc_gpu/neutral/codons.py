"""Fourfold-degenerate sites: the third bases of codons whose first two bases fix the amino acid."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.annotation import Transcript
from phyloacc_gpu.model.locus import MISSING

Positions = NDArray[np.int64]
Bases = NDArray[np.uint8]

_FOURFOLD = ("CT", "GT", "TC", "CC", "AC", "GC", "CG", "GG")  # Leu, Val, Ser, Pro, Thr, Ala, Arg and Gly
_STOPS = ("TAA", "TAG", "TGA")
_TRANSCRIPTS_AT_ONCE = 200


def _table(words: tuple[str, ...]) -> NDArray[np.bool_]:
    """Indexed by whether the gene is on the minus strand, and by the codes of the bases on the plus strand."""
    table = np.zeros((2, *[MISSING + 1] * len(words[0])), bool)
    for word, (is_minus, alphabet) in itertools.product(words, enumerate(("ACGT", "TGCA"))):
        table[is_minus, *(1 << alphabet.index(base) for base in word)] = True
    return table


_IS_FOURFOLD, _IS_STOP = _table(_FOURFOLD), _table(_STOPS)


def places_in(sizes: Positions) -> Positions:
    """0 to size - 1 for each size, end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def codon_positions(transcripts: list[Transcript]) -> Positions:
    """A row for the first, second and third bases, sorted by the last.

    A codon that shares a base with a different one, in another frame, strand or splice form, is left out.
    """
    ordered = sorted(transcripts, key=lambda transcript: transcript.segments[0].start)  # so that isoforms meet
    batches = (ordered[first : first + _TRANSCRIPTS_AT_ONCE] for first in range(0, len(ordered), _TRANSCRIPTS_AT_ONCE))
    codons = _distinct(np.concatenate([_distinct(_all_codons(batch)) for batch in batches], axis=1))
    _, which, uses = np.unique(codons, return_inverse=True, return_counts=True)
    return np.ascontiguousarray(codons[:, (uses[which] == 1).all(axis=0)])


def _distinct(codons: Positions) -> Positions:
    codons = codons[:, np.lexsort(codons)]
    return codons[:, np.diff(codons, prepend=-1).any(axis=0)]


def _all_codons(transcripts: list[Transcript]) -> Positions:
    rows = [(number, one.strand, *segment) for number, one in enumerate(transcripts) for segment in one.segments]
    segments = np.array(rows)
    sizes = segments[:, 3] - segments[:, 2]
    owner, strand, start, end, phase = (np.repeat(column, sizes) for column in segments.T)
    offsets = places_in(sizes)
    positions, slots = np.where(strand > 0, start + offsets, end - 1 - offsets), (offsets - phase) % 3
    firsts = np.flatnonzero((slots[:-2] == 0) & (slots[1:-1] == 1) & (slots[2:] == 2) & (owner[:-2] == owner[2:]))
    return positions[firsts + np.arange(3)[:, None]]


class FourfoldSites:
    """Takes the columns of coding bases in any order. Those of a codon that is not yet whole wait for the end.

    A column has the bases of the tips, and then that of the reference.
    """

    def __init__(self, transcripts: Mapping[str, list[Transcript]]) -> None:
        self._transcripts = transcripts
        self._codons: dict[str, Positions] = {}
        self._waiting: defaultdict[str, list[tuple[Positions, Bases]]] = defaultdict(list)
        self.codons = self.stops = 0

    def add(self, chromosome: str, positions: Positions, columns: Bases) -> tuple[Positions, Bases]:
        """The sites that these complete. A species whose own codon is not fourfold degenerate has no data there."""
        if chromosome not in self._codons:
            self._codons[chromosome] = codon_positions(self._transcripts[chromosome])
        codons = self._codons[chromosome]
        positions, row_of = np.unique(positions, return_index=True)
        ending_here = _find(codons[2], positions)
        found = _find(positions, codons[:, ending_here[ending_here >= 0]])
        whole = found[:, (found >= 0).all(axis=0)]
        self._waiting[chromosome].append(
            (np.delete(positions, whole.ravel()), columns[np.delete(row_of, whole.ravel())])
        )

        first, second, third = columns[row_of[whole]]
        is_minus = (whole[0] > whole[1]).astype(int)
        self.codons += len(is_minus)
        self.stops += int(_IS_STOP[is_minus, first[:, -1], second[:, -1], third[:, -1]].sum())
        is_fourfold = _IS_FOURFOLD[is_minus[:, None], first, second]
        is_site = is_fourfold[:, -1]
        return positions[whole[2, is_site]], np.where(is_fourfold, third, MISSING)[is_site]

    def rest(self) -> Iterator[tuple[str, Positions, Bases]]:
        for chromosome in list(self._waiting):
            positions, columns = map(np.concatenate, zip(*self._waiting.pop(chromosome), strict=True))
            yield chromosome, *self.add(chromosome, positions, columns)


def _find(ordered: Positions, wanted: Positions) -> Positions:
    """The index of each, or -1."""
    if not len(ordered):
        return np.full_like(wanted, -1)
    places = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)
