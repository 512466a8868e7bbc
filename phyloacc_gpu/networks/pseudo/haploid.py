"""The pseudo-likelihood of one gene copy per species, from the moments F and G of correlations.py alone.

With m the stationary frequency of the allele that a species shows, and s = 1 if that is allele 1 and -1 if not,

    P = m_a m_b m_c + pq s_a s_b s_c (s_a m_a F(b, c) + s_b m_b F(a, c) + s_c m_c F(a, b) + (q - p) G(a, b, c)).

A pattern and its complement together, in which a alone differs, have the chance pq (1 - F(a, b) - F(a, c) + F(b, c)).

Where a species has more copies, the tables hold the counts expected of one copy drawn at random. That is no longer the
pseudo-likelihood of the data, but it is cheap, and serves the search as a proxy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.pseudo import correlations
from phyloacc_gpu.networks.pseudo.arithmetic import Gradient, add_product, weighted_logs
from phyloacc_gpu.networks.pseudo.counts import Integers, TripleCounts
from phyloacc_gpu.networks.pseudo.doubled import doubled_triples

# Patterns are numbered by the alleles of a, b and c as binary digits. These show allele 1 in none, or in a, b, c alone.
_RARE_ONE = [0b000, 0b100, 0b010, 0b001]
_RARE_ZERO = [0b111, 0b011, 0b101, 0b110]


class HaploidTables(NamedTuple):
    """`triples` has the rows _RARE_ONE, then _RARE_ZERO. Under conditioning, row 0 is minus the sites, and row 4 is 0.

    `pairs[k, a, b]` counts the sites where a and b have k ones and a third is missing, once for each such third. It is
    empty if there are none. `constant` covers the patterns whose probability is the same on every network.
    `doubled` is for species with several copies: see doubled.py.
    """

    triples: Doubles
    pairs: Doubles
    constant: float
    doubled: Doubles | None = None


def haploid_tables(counts: TripleCounts, model: MarkerModel) -> HaploidTables:
    triples, pairs = np.zeros((8, len(counts.starts) - 1)), np.zeros((3, counts.species, counts.species))
    owners = np.repeat(np.arange(counts.species, dtype=np.int32), np.diff(counts.first))
    shares = np.where(counts.sampled > 0, counts.ones / np.maximum(counts.sampled, 1), np.nan)
    zeros, ones = _tabulate(counts.starts, counts.cells, counts.counts, owners, shares, triples, pairs)
    triples = triples[_RARE_ONE + _RARE_ZERO]
    if model.polymorphic_only:
        triples[[0, 4]] = 0
        triples[0] = -triples.sum(axis=0)
        return HaploidTables(triples, pairs[:0], -math.log(2) * float(pairs[1].sum()))
    constant = zeros * math.log(model.pi0) + ones * math.log(1 - model.pi0)
    return HaploidTables(triples, pairs if pairs.any() else pairs[:0], constant)


@entry_point
def _tabulate(
    starts: NDArray[np.int64],
    cells: NDArray[np.uint16],
    counts: Doubles,
    owners: Integers,
    shares: Doubles,
    triples: Doubles,
    pairs: Doubles,
) -> tuple[float, float]:
    """Returns the zeros and ones of species that are alone in a triple."""
    zeros = ones = 0.0
    present, x = np.empty(3, np.int64), np.empty(3)
    for triple in range(len(starts) - 1):
        for cell in range(starts[triple], starts[triple + 1]):
            size, count = 0, counts[cell]
            for reading in cells[cell]:
                present[size], x[size] = owners[reading], shares[reading]
                size += not np.isnan(shares[reading])
            for pattern in range(1 << size):
                weight = count
                for place in range(size):
                    weight *= x[place] if pattern >> (size - 1 - place) & 1 else 1 - x[place]
                if size == 3:
                    triples[pattern, triple] += weight
                elif size == 2:
                    pairs[(pattern + 1) // 2, present[0], present[1]] += weight
                else:
                    zeros, ones = zeros + weight * (1 - pattern), ones + weight * pattern
    return zeros, ones


class FoldedLikelihood:
    """Pools each pattern with its complement, which leaves only F. With equal rates, that loses nothing."""

    def __init__(self, tables: HaploidTables, model: MarkerModel) -> None:
        self.model, self.rate, self._pairs, self._doubled = model, model.u + model.v, tables.pairs, tables.doubled
        self.counts = tables.triples[:4] + tables.triples[4:]
        self._constant = tables.constant - math.log(2) * float(self.counts[int(model.polymorphic_only) :].sum())

    def moments(self, network: Network) -> tuple[Doubles, Doubles]:
        """The edges' terms, and F."""
        terms = correlations.edge_terms(network.parents, network.lengths, network.gammas, network.thetas, self.rate)
        return terms, correlations.pair_moments(network.parents, terms)

    def loglik(self, network: Network) -> float:
        return self.sum_over_triples(self.moments(network)[1], len(network.names), with_slopes=False)[0]

    def sum_over_triples(self, f: Doubles, species: int, with_slopes: bool = True) -> tuple[float, Doubles]:
        """The log-likelihood, and its slopes in the upper half of F."""
        value, by_f = _folded(f, species, self.model.pi0, self.model.polymorphic_only, self.counts, with_slopes)
        return value + self._other_terms(f, by_f), by_f

    def _other_terms(self, f: Doubles, by_f: Doubles) -> float:
        """All but the complete triples of species."""
        total = self._constant
        if len(self._pairs):
            total += _incomplete_triples(f, self.model.pi0, self._pairs, by_f)
        if self._doubled is not None:
            total += doubled_triples(f, self.model.pi0, self.model.polymorphic_only, self._doubled, by_f)
        return total

    def sums_over_triples(self, moments: Sequence[Doubles], species: int) -> list[tuple[float, Doubles]]:
        return [self.sum_over_triples(f, species) for f in moments]

    def gradients(self, networks: Sequence[Network]) -> list[Gradient]:
        moments = [self.moments(network) for network in networks]
        sums = self.sums_over_triples([f for _, f in moments], len(networks[0].names))
        return [
            _gradient(network, self.rate, value, terms, f, by_f, np.zeros(terms.shape))
            for network, (terms, f), (value, by_f) in zip(networks, moments, sums, strict=True)
        ]


class UnfoldedLikelihood:
    """For unequal rates, where G tells a pattern from its complement."""

    def __init__(self, tables: HaploidTables, model: MarkerModel) -> None:
        self._tables, self._model, self._rate = tables, model, model.u + model.v

    def loglik(self, network: Network) -> float:
        return self._evaluate(network, with_slopes=False).loglik

    def gradients(self, networks: Sequence[Network]) -> list[Gradient]:
        return [self._evaluate(network, with_slopes=True) for network in networks]

    def _evaluate(self, network: Network, with_slopes: bool) -> Gradient:
        parents, (triples, pairs, constant, _) = network.parents, self._tables
        terms = correlations.edge_terms(parents, network.lengths, network.gammas, network.thetas, self._rate)
        f, rows = correlations.pair_moments(parents, terms), correlations.triple_rows(len(parents))
        g = correlations.triple_moments(parents, terms, f, rows)
        model = len(network.names), self._model.pi0, self._model.polymorphic_only
        value, by_f, by_g = _unfolded(f, g, rows, *model, triples, pairs, with_slopes)
        if not with_slopes:
            return Gradient(value + constant, by_g, by_g, math.nan)
        by_term = np.zeros(terms.shape)
        correlations.triple_moments_backwards(parents, terms, f, rows, g, by_g, by_f, by_term)
        return _gradient(network, self._rate, value + constant, terms, f, by_f, by_term)


def _gradient(
    network: Network, rate: float, value: float, terms: Doubles, f: Doubles, by_f: Doubles, by_term: Doubles
) -> Gradient:
    parameters = network.parents, network.lengths, network.gammas, network.thetas, rate
    return Gradient(value, *correlations.parameter_slopes(*parameters, terms, f, by_f, by_term))


@entry_point
def _incomplete_triples(f: Doubles, q: float, pairs: Doubles, by_f: Doubles) -> float:
    total, p = 0.0, 1 - q
    for a in range(pairs.shape[1] if len(pairs) else 0):
        for b in range(a + 1, pairs.shape[1]):
            mixed = p * q * (1 - f[a, b])
            for ones, (probability, sign) in enumerate(((q - mixed, 1), (mixed, -1), (p - mixed, 1))):
                if pairs[ones, a, b]:
                    total += pairs[ones, a, b] * np.log(probability)
                    by_f[a, b] += sign * p * q * pairs[ones, a, b] / probability
    return total


@compiled
def _folded_row(ab: float, ac: Doubles, bc: Doubles, pq: float, conditioned: bool, cells: Doubles, start: int) -> None:
    size = len(ac)
    constant, only_a, only_b, only_c = cells[0, start:], cells[1, start:], cells[2, start:], cells[3, start:]
    offset, sign = (0.0, pq) if conditioned else (1.0, -pq)
    for c in range(size):
        constant[c] = offset + sign * (3 - ab - ac[c] - bc[c])
        only_a[c] = pq * ((1 - ab) - (ac[c] - bc[c]))
        only_b[c] = pq * ((1 - ab) + (ac[c] - bc[c]))
        only_c[c] = pq * ((1 + ab) - (ac[c] + bc[c]))


@compiled
def _folded_row_backwards(ac: Doubles, bc: Doubles, pq: float, conditioned: bool, cells: Doubles, start: int) -> float:
    constant, only_a, only_b, only_c = cells[0, start:], cells[1, start:], cells[2, start:], cells[3, start:]
    sign, ab = -1.0 if conditioned else 1.0, 0.0
    for c in range(len(ac)):
        shared, difference = sign * constant[c] - only_c[c], only_a[c] - only_b[c]
        ab = add_product(ab, pq, sign * constant[c] + only_c[c] - only_a[c] - only_b[c])
        ac[c] += pq * (shared - difference)
        bc[c] += pq * (shared + difference)
    return ab


@entry_point
def _folded(
    f: Doubles, species: int, q: float, conditioned: bool, counts: Doubles, with_slopes: bool
) -> tuple[float, Doubles]:
    """One first species at a time, so that the probabilities stay in the cache."""
    pq, by_f = q * (1 - q), np.zeros(f.shape)
    total, done = 0.0, 0
    cells = np.empty((4, species * species // 2))
    for a in range(species - 2):
        size = 0
        for b in range(a + 1, species - 1):
            _folded_row(f[a, b], f[a, b + 1 : species], f[b, b + 1 : species], pq, conditioned, cells, size)
            size += species - 1 - b
        for pattern in range(4):
            total += weighted_logs(counts[pattern, done : done + size], cells[pattern, :size])
        done, size = done + size, 0
        for b in range(a + 1, species - 1 if with_slopes else 0):
            ac, bc = by_f[a, b + 1 : species], by_f[b, b + 1 : species]
            by_f[a, b] += _folded_row_backwards(ac, bc, pq, conditioned, cells, size)
            size += species - 1 - b
    return total, by_f


@entry_point
def _unfolded(
    f: Doubles,
    g: Doubles,
    rows: NDArray[np.int64],
    species: int,
    q: float,
    conditioned: bool,
    counts: Doubles,
    pairs: Doubles,
    with_slopes: bool,
) -> tuple[float, Doubles, Doubles]:
    p, pq = 1 - q, q * (1 - q)
    by_f, by_g = np.zeros(f.shape), np.zeros(len(g) * with_slopes)
    # Each pattern's probability is its offset, and these multiples of 1 - F(a, b), 1 - F(a, c), 1 - F(b, c) and 1 - G.
    offsets, multiples = np.zeros(8), np.empty((8, 4))
    for start, common, rare in ((0, q, p), (4, p, q)):
        offsets[start] = common
        for pair in range(3):
            multiples[start, pair] = -pq * common
            for alone in range(3):
                multiples[start + 1 + alone, pair] = -pq * rare if alone + pair == 2 else pq * common
            multiples[start + 1 + pair, 3] = pq * (rare - common)
        multiples[start, 3] = pq * (common - rare)
    if conditioned:
        offsets[0] = 0
        multiples[0, 0], multiples[0, 1], multiples[0, 2], multiples[0, 3] = pq, pq, pq, 0

    total, done, cells = _incomplete_triples(f, q, pairs, by_f), 0, np.empty(species)
    for a in range(species - 2):
        for b in range(a + 1, species - 1):
            size, start = species - 1 - b, rows[a, b] + b + 1
            ac, bc, abc = f[a, b + 1 :], f[b, b + 1 :], g[start:]
            by_ac, by_bc, by_abc = by_f[a, b + 1 :], by_f[b, b + 1 :], by_g[start:]
            for pattern in range(8):
                of_ab, of_ac, of_bc, of_abc = multiples[pattern]
                offset = offsets[pattern] + of_ab * (1 - f[a, b])
                for c in range(size):
                    cells[c] = offset + of_ac * (1 - ac[c]) + of_bc * (1 - bc[c]) + of_abc * (1 - abc[c])
                total += weighted_logs(counts[pattern, done : done + size], cells[:size])
                by_ab = 0.0
                for c in range(size * with_slopes):
                    by_ab = add_product(by_ab, of_ab, cells[c])
                    by_ac[c] -= of_ac * cells[c]
                    by_bc[c] -= of_bc * cells[c]
                    by_abc[c] -= of_abc * cells[c]
                by_f[a, b] -= by_ab
            done += size
    return total, by_f, by_g
