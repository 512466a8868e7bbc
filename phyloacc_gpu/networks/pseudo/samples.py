"""The pseudo-likelihood of any samples: several individuals, diploids, dominant markers."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks import moran
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import NONE, Network
from phyloacc_gpu.networks.pseudo.arithmetic import Gradient, weighted_logs
from phyloacc_gpu.networks.pseudo.counts import Integers, TripleCounts, all_triples
from phyloacc_gpu.networks.pseudo.plan import (
    Longs,
    TensorPlan,
    make_plan,
    most_lineages,
)
from phyloacc_gpu.networks.pseudo.tensors import run_plan, run_plan_backwards
from phyloacc_gpu.networks.requirements import TooCostly

MAX_COPIES = 100
MAX_ENTRIES = 1 << 26
"""Of one plan's tensors: a gigabyte, with their slopes."""
_ROOM = 1 << 20


class _Cells(NamedTuple):
    """Three readings each, grouped by triple as in `TripleCounts`."""

    starts: Longs
    readings: NDArray[np.uint16]
    counts: Doubles


class SampleLikelihood:
    def __init__(self, counts: TripleCounts, model: MarkerModel) -> None:
        self._model, self._constant = model, counts.constant
        per_unit = model.copies_per_unit
        self._copies = per_unit * counts.sampled[counts.first[1:] - 1].astype(np.int64).clip(1)
        if self._copies.max() > MAX_COPIES:
            raise InputError(
                f"A species has {self._copies.max()} gene copies, and the pseudo-likelihood takes {MAX_COPIES}. "
                "Set max_copies."
            )
        self._triples = all_triples(counts.species)
        self._emissions = _emissions(counts, self._copies // per_unit, model)
        self._spans = np.array([np.flatnonzero(row)[[0, -1]] for row in self._emissions]) + np.array([0, 1])
        self._observed = _Cells(counts.starts, counts.cells, counts.counts)
        self._constants = _constant_cells(counts) if model.polymorphic_only else None
        self._choose = moran.binomials(most_lineages(self._copies))
        self._first_plan = functools.lru_cache(maxsize=16)(functools.partial(self._plan, 0))

    def loglik(self, network: Network) -> float:
        return self._evaluate(network, with_slopes=False).loglik

    def gradients(self, networks: Sequence[Network]) -> list[Gradient]:
        return [self._evaluate(network, with_slopes=True) for network in networks]

    def _plan(self, first: int, parents: bytes, settled: bytes) -> TensorPlan:
        topology = np.frombuffer(parents, np.int32).reshape(-1, 2), np.frombuffer(settled, np.bool_)
        plan = make_plan(*topology, self._copies, self._triples[first:], _ROOM, MAX_ENTRIES)
        if plan.size > MAX_ENTRIES:
            raise TooCostly(
                f"With up to {self._copies.max()} gene copies per species, one triple of this network needs over "
                f"{MAX_ENTRIES:,} probabilities. Set a smaller max_copies."
            )
        return plan

    def _plans(self, network: Network) -> Iterator[tuple[int, TensorPlan]]:
        topology, first = (network.parents.tobytes(), _settled(network.parents, network.thetas).tobytes()), 0
        while first < len(self._triples):
            plan = self._plan(first, *topology) if first else self._first_plan(*topology)
            yield first, plan
            first += len(plan.tensors)

    def _evaluate(self, network: Network, with_slopes: bool) -> Gradient:
        total, by_length, by_gamma, by_theta = self._constant, *np.zeros((2, *network.parents.shape)), 0.0
        parameters = network.lengths, network.gammas, network.thetas, self._model.u, self._model.v, self._choose
        for first, plan in self._plans(network):
            values = np.zeros(plan.size)
            slopes = np.zeros(plan.size * with_slopes)
            run_plan(plan.steps, *parameters, values)
            total += self._sum_cells(first, plan, values, slopes)
            if with_slopes:
                by_theta += run_plan_backwards(plan.steps, *parameters, values, slopes, by_length, by_gamma)
        return Gradient(total, by_length, by_gamma, by_theta)

    def _sum_cells(self, first: int, plan: TensorPlan, values: Doubles, slopes: Doubles) -> float:
        last, total = first + len(plan.tensors), 0.0
        layout = self._triples[first:last], plan.tensors, self._copies, self._emissions, self._spans
        for cells in filter(None, (self._observed, self._constants)):
            starts = cells.starts[first : last + 1]
            counts, probabilities = cells.counts[starts[0] : starts[-1]], np.zeros(starts[-1] - starts[0])
            _emit(*layout, starts, cells.readings, values, probabilities, False)
            if cells is self._observed:
                total += weighted_logs(counts, probabilities)
            else:
                polymorphic = 1 - probabilities[::2] - probabilities[1::2]
                total -= weighted_logs(counts[::2].copy(), polymorphic)
                probabilities = polymorphic.repeat(2)
            if len(slopes):
                _emit(*layout, starts, cells.readings, slopes, probabilities, True)
        return total


def _emissions(counts: TripleCounts, units: Longs, model: MarkerModel) -> Doubles:
    """For each reading, how many labelled samples of all the species' copies show it, by their number of ones."""
    readings = np.transpose([units.repeat(np.diff(counts.first)), counts.sampled, counts.ones]).tolist()
    polynomials = [moran.sample_polynomial(most, sampled, ones, model) for most, sampled, ones in readings]
    emissions = np.zeros((len(polynomials), max(map(len, polynomials))))
    for row, polynomial in zip(emissions, polynomials, strict=True):
        row[: len(polynomial)] = polynomial
    return emissions


def _constant_cells(counts: TripleCounts) -> _Cells:
    """For each triple and pattern of sample sizes, the all-zero and the all-one cell, with that pattern's sites."""
    all_zeros = np.maximum.accumulate(np.where(counts.ones == 0, np.arange(len(counts.ones)), 0))
    all_ones = np.flatnonzero(counts.ones == counts.sampled)
    starts, readings, sites = _group_by_sizes(counts.starts, counts.cells, counts.counts, all_zeros)
    twins = all_ones[np.searchsorted(all_ones, readings)]
    return _Cells(2 * starts, np.hstack([readings, twins]).reshape(-1, 3).astype(np.uint16), sites.repeat(2))


def _group_by_sizes(
    starts: Longs, cells: NDArray[np.uint16], counts: Doubles, all_zeros: Longs
) -> tuple[Longs, Longs, Doubles]:
    """Readings are numbered species by species, so three of them also name their triple."""
    shape = (len(all_zeros),) * 3
    keys, firsts, groups = np.unique(
        np.ravel_multi_index(all_zeros[cells].T, shape), return_index=True, return_inverse=True
    )
    order = np.argsort(firsts)
    readings = np.transpose(np.unravel_index(keys[order], shape))
    return np.searchsorted(firsts[order], starts), readings, np.bincount(groups, counts, len(keys))[order].astype(float)


@entry_point
def _settled(parents: Integers, thetas: Doubles) -> NDArray[np.bool_]:
    """The nodes whose allele frequency is distributed as the root's."""
    settled = np.ones(len(parents), np.bool_)
    for node in range(len(parents) - 2, -1, -1):
        settled[node] = parents[node, 1] == NONE and settled[parents[node, 0]] and thetas[node, 0] == thetas[-1, 0]
    return settled


@entry_point
def _emit(
    triples: Integers,
    tensors: Longs,
    copies: Longs,
    emissions: Doubles,
    spans: Longs,
    starts: Longs,
    readings: NDArray[np.uint16],
    values: Doubles,
    cells: Doubles,
    backwards: bool,
) -> None:
    """From the triples' tensors to the cells, or the transpose."""
    for triple in range(len(triples)):
        rows, columns = copies[triples[triple, 1]] + 1, copies[triples[triple, 2]] + 1
        for cell in range(starts[triple], starts[triple + 1]):
            a, b, c, own = readings[cell, 0], readings[cell, 1], readings[cell, 2], cell - starts[0]
            for i in range(spans[a, 0], spans[a, 1]):
                for j in range(spans[b, 0], spans[b, 1]):
                    start, weight = tensors[triple] + (i * rows + j) * columns, emissions[a, i] * emissions[b, j]
                    for k in range(spans[c, 0], spans[c, 1]):
                        if backwards:
                            values[start + k] += weight * emissions[c, k] * cells[own]
                        else:
                            cells[own] += weight * emissions[c, k] * values[start + k]
