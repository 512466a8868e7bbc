"""How often each triple of species shows each pattern, from bit-packed rows.

With `max_copies`, the counts are those expected of a few gene copies, drawn at each site from those that a species has
there. Every individual still informs them, and the cost of a score no longer grows with the sample.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.moran import binomials
from phyloacc_gpu.networks.pseudo.arithmetic import popcount

MAX_SPECIES = 500
MAX_CELLS = 200_000_000
Integers = NDArray[np.int32]
_SITES_AT_ONCE = 2048
_BYTES_OF_PROGRAM, _BYTES_PER_TRIPLE, _BYTES_PER_CELL, _BYTES_TO_CONDITION = 300_000_000, 180, 14, 80


@dataclass(frozen=True, eq=False)
class TripleCounts:
    """A reading is what one species shows at a site: `ones` of `sampled`. Those of species s begin at `first[s]`.

    A cell is three readings that occur together, `counts` times. Triples are in lexical order, and the cells of triple
    t begin at `starts[t]`. Sites that the model leaves out for a triple are not counted. `constant` is the part of the
    log-likelihood that comes from the phase of heterozygotes.
    """

    first: Integers
    sampled: Integers
    ones: Integers
    starts: NDArray[np.int64]
    cells: NDArray[np.uint16]
    counts: Doubles
    constant: float

    @property
    def species(self) -> int:
        return len(self.first) - 1


class _Listing(NamedTuple):
    """The readings, which cells the model keeps, and the arrays of `TripleCounts` that are being filled."""

    first: Integers
    sampled: Integers
    ones: Integers
    polymorphic_only: bool
    complete_only: bool
    starts: NDArray[np.int64]
    cells: NDArray[np.uint16]
    counts: Doubles


def all_triples(species: int) -> Integers:
    index = np.arange(species)
    ascending = (index[:, None, None] < index[:, None]) & (index[:, None] < index)
    return np.argwhere(ascending).astype(np.int32, order="C")


def _readings_of(markers: Markers, model: MarkerModel) -> tuple[list[NDArray[np.int64]], bool, int]:
    """Each species' readings, whether they are drawn, and the most cells that the triples can have."""
    species = len(markers.species)
    if not 3 <= species <= MAX_SPECIES:
        raise InputError(
            f"The pseudo-likelihood takes 3 to {MAX_SPECIES} species, and the markers have {species:,}. "
            + ("Set likelihood=full." if species < 3 else "Group the individuals with input.species_map.")
        )
    most = markers.sampled.max(axis=1)
    is_drawn = bool((model.drawn(most) < most).any())
    readings = [
        _all_readings(model.drawn(sampled)) if is_drawn else _readings(sampled, ones)
        for sampled, ones in zip(markers.sampled, markers.ones, strict=True)
    ]
    sizes = np.array([len(codes) for codes in readings])
    tables = (size * np.triu(np.outer(sizes[:last], sizes[:last]), 1) for last, size in enumerate(sizes))
    return readings, is_drawn, sum(int(own.clip(max=None if is_drawn else markers.sites).sum()) for own in tables)


def bytes_to_score(markers: Markers, model: MarkerModel) -> int:
    """An estimate of the peak, with the program itself."""
    is_conditioned_on_samples = model.polymorphic_only and has_several_copies(markers, model)
    per_cell = _BYTES_PER_CELL + _BYTES_TO_CONDITION * is_conditioned_on_samples
    of_triples = _BYTES_PER_TRIPLE * math.comb(len(markers.species), 3)
    return _BYTES_OF_PROGRAM + 4 * markers.ones.size + of_triples + per_cell * _readings_of(markers, model)[2]


def has_several_copies(markers: Markers, model: MarkerModel) -> bool:
    return bool(model.drawn(markers.sampled.max(axis=1)).max() > 1) or model.copies_per_unit > 1


def count_triples(markers: Markers, model: MarkerModel) -> TripleCounts:
    readings, is_drawn, room = _readings_of(markers, model)
    species, sizes = len(readings), np.array([len(codes) for codes in readings])
    if room > MAX_CELLS or sizes.sum() > np.iinfo(np.uint16).max:
        raise InputError(
            f"The triples of these {species} species can show {room:,} patterns, and the limit is {MAX_CELLS:,}. "
            "Use fewer species, or a smaller max_copies."
        )
    first = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    sampled, ones = (part.astype(np.int32) for part in np.divmod(np.concatenate(readings), 256))
    starts, cells, counts = (
        np.zeros(math.comb(species, 3) + 1, np.int64),
        np.empty((room, 3), np.uint16),
        np.empty(room),
    )
    listing = _Listing(first, sampled, ones, model.polymorphic_only, model.drop_incomplete_sites, starts, cells, counts)
    if is_drawn:
        triple = 0
        for (a, b), table in drawn_tables(markers, model, readings).items():
            triple = _list_cells(table, a, b, triple, listing)
    else:
        _count(_bits(markers, readings, first), listing)
    used, constant = starts[-1], 0.0 if is_drawn else _phase_constant(markers, model)
    return TripleCounts(first, sampled, ones, starts, cells[:used], counts[:used], constant)


def _all_readings(sampled: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.concatenate([256 * size + np.arange(size + 1) for size in np.flatnonzero(np.bincount(sampled))])


def _readings(sampled: NDArray[np.uint8], ones: NDArray[np.uint8]) -> NDArray[np.int64]:
    """As 256 x sampled + ones, in order. Each sample size has both constant readings, which conditioning needs."""
    seen = np.flatnonzero(np.bincount(sampled.astype(np.uint16) << 8 | ones))
    return np.unique(np.concatenate([seen, seen // 256 * 256, seen // 256 * 257]))


def _phase_constant(markers: Markers, model: MarkerModel) -> float:
    if markers.heterozygotes is None:
        return 0.0
    species = np.count_nonzero(markers.sampled, axis=0) if model.drop_incomplete_sites else len(markers.species)
    triples_of_one = (species - 1) * (species - 2) / 2
    return math.log(2) * float(np.sum(triples_of_one * markers.heterozygotes.sum(axis=0)))


def _bits(markers: Markers, readings: list[NDArray[np.int64]], first: Integers) -> NDArray[np.uint64]:
    """A column for each reading, and a bit for each site."""
    bits = np.zeros((-(-markers.sites // 64), first[-1]), np.uint64)
    for row, codes in enumerate(readings):
        column_of = np.zeros(1 << 16, np.int32)
        column_of[codes] = first[row] + np.arange(len(codes))
        _set_bits(markers.sampled[row], markers.ones[row], column_of, bits)
    return bits


@entry_point
def _set_bits(
    sampled: NDArray[np.uint8], ones: NDArray[np.uint8], column_of: Integers, bits: NDArray[np.uint64]
) -> None:
    for site in range(len(sampled)):
        bits[site >> 6, column_of[256 * sampled[site] + ones[site]]] |= np.uint64(1) << np.uint64(site & 63)


@entry_point
def _count(bits: NDArray[np.uint64], listing: _Listing) -> None:
    first, triple = listing.first, 0
    for a in range(len(first) - 1):
        for b in range(a + 1, len(first) - 2):
            later = first[b + 1]
            table = np.zeros((first[a + 1] - first[a], later - first[b], first[-1] - later), np.int64)
            for word in range(len(bits)):
                thirds = bits[word, later:]
                for i in range(first[a], first[a + 1]):
                    for j in range(first[b], later):
                        both = bits[word, i] & bits[word, j]
                        if both:
                            row = table[i - first[a], j - first[b]]
                            for k in range(len(thirds)):
                                row[k] += popcount(both & thirds[k])
            triple = _list_cells(table, a, b, triple, listing)


@entry_point
def _list_cells(table: NDArray[Any], a: int, b: int, triple: int, listing: _Listing) -> int:
    """`table` counts the readings of a, of b, and of all later species. Returns the number of the next triple."""
    first, sampled, ones, polymorphic_only, complete_only, starts, cells, counts = listing
    later, used = first[b + 1], starts[triple]
    for c in range(b + 1, len(first) - 1):
        for i in range(first[a], first[a + 1]):
            for j in range(first[b], later):
                for k in range(first[c], first[c + 1]):
                    count = table[i - first[a], j - first[b], k - later]
                    total, carriers = sampled[i] + sampled[j] + sampled[k], ones[i] + ones[j] + ones[k]
                    if count == 0 or total == 0 or (polymorphic_only and not 0 < carriers < total):
                        continue
                    if not complete_only or sampled[i] * sampled[j] * sampled[k] > 0:
                        cells[used, 0], cells[used, 1], cells[used, 2], counts[used] = i, j, k, count
                        used += 1
        triple += 1
        starts[triple] = used
    return triple


def drawn_tables(
    markers: Markers, model: MarkerModel, readings: list[NDArray[np.int64]]
) -> dict[tuple[int, int], Doubles]:
    """For each pair of species in order: the sites by the first's reading, the second's, and any later species'."""
    first, choose = np.cumsum([0, *map(len, readings)]), binomials(int(markers.sampled.max()))
    pairs = itertools.combinations(range(len(readings) - 1), 2)
    tables = {(a, b): np.zeros((len(readings[a]), len(readings[b]), first[-1] - first[b + 1])) for a, b in pairs}
    kinds = [_chances(*own, model, choose) for own in zip(readings, markers.sampled, markers.ones, strict=True)]
    for start in range(0, markers.sites, _SITES_AT_ONCE):
        chances = [columns.take(kind[start : start + _SITES_AT_ONCE], axis=1) for columns, kind in kinds]
        stacked = np.vstack(chances)
        for (a, b), table in tables.items():
            both = (chances[a][:, None] * chances[b]).reshape(-1, stacked.shape[1])
            table += (both @ stacked[first[b + 1] :].T).reshape(table.shape)
    return tables


def _chances(
    readings: NDArray[np.int64],
    sampled: NDArray[np.uint8],
    ones: NDArray[np.uint8],
    model: MarkerModel,
    choose: Doubles,
) -> tuple[Doubles, NDArray[np.uint16]]:
    """Hypergeometric, with a row for each reading and a column for each kind of site. Also each site's kind."""
    codes = sampled.astype(np.intp) << 8 | ones
    is_seen = np.bincount(codes) > 0  # few of them differ
    sampled, ones = (own.astype(np.uint8) for own in np.divmod(np.flatnonzero(is_seen), 256))
    (sizes, carriers), drawn = np.divmod(readings[:, None], 256), model.drawn(sampled)
    ways = (sizes == drawn) * choose[ones, carriers] * choose[sampled - ones, sizes - carriers]
    return ways / choose[sampled, drawn], (is_seen.cumsum() - 1).astype(np.uint16)[codes]
