"""The pseudo-likelihood of any samples: several individuals, diploids, dominant markers."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks import moran
from phyloacc_gpu.networks.errors import TooCostly
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import NONE, Floats, Network
from phyloacc_gpu.networks.pseudo.arithmetic import Gradient, add_product, weighted_logs
from phyloacc_gpu.networks.pseudo.counts import Integers, TripleCounts, all_triples
from phyloacc_gpu.networks.pseudo.plan import (
    AFTER,
    BEFORE,
    CLIMB,
    KIND,
    LINEAGES,
    PARTNERS,
    PLACE,
    PLACES,
    SETTLE,
    SOURCE,
    SPLIT,
    SPREAD,
    TARGET,
    Longs,
    Plan,
    make_plan,
    most_lineages,
)

MAX_COPIES = 100
MAX_ENTRIES = 1 << 26
"""Of one plan's tensors: a gigabyte, with their slopes."""
_ROOM = 1 << 20
_TILE = 256


class _Cells(NamedTuple):
    """Three readings each, grouped by triple as in `TripleCounts`."""

    starts: Longs
    readings: NDArray[np.uint16]
    counts: Floats


class SampleLikelihood:
    def __init__(self, counts: TripleCounts, model: MarkerModel) -> None:
        self._model, self._constant = model, counts.constant
        per_unit = 2 if model.ploidy == 2 and model.dominant is not None else 1
        self._copies = per_unit * counts.sampled[counts.first[1:] - 1].astype(np.int64).clip(1)
        if self._copies.max() > MAX_COPIES:
            raise InputError(
                f"A species has {self._copies.max()} gene copies, and the pseudo-likelihood takes {MAX_COPIES}. "
                "Leave some of its individuals out of the species map."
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

    def _plan(self, first: int, parents: bytes, settled: bytes) -> Plan:
        topology = np.frombuffer(parents, np.int32).reshape(-1, 2), np.frombuffer(settled, np.bool_)
        plan = make_plan(*topology, self._copies, self._triples[first:], _ROOM, MAX_ENTRIES)
        if plan.size > MAX_ENTRIES:
            raise TooCostly(
                f"With up to {self._copies.max()} gene copies per species, one triple of this network needs over "
                f"{MAX_ENTRIES:,} probabilities. Use fewer individuals of the species below its reticulations."
            )
        return plan

    def _plans(self, network: Network) -> Iterator[tuple[int, Plan]]:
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
            _run(plan.steps, *parameters, values)
            total += self._sum_cells(first, plan, values, slopes)
            if with_slopes:
                by_theta += _run_backwards(plan.steps, *parameters, values, slopes, by_length, by_gamma)
        return Gradient(total, by_length, by_gamma, by_theta)

    def _sum_cells(self, first: int, plan: Plan, values: Floats, slopes: Floats) -> float:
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


def _emissions(counts: TripleCounts, units: Longs, model: MarkerModel) -> Floats:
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
    starts: Longs, cells: NDArray[np.uint16], counts: Floats, all_zeros: Longs
) -> tuple[Longs, Longs, Floats]:
    """Readings are numbered species by species, so three of them also name their triple."""
    shape = (len(all_zeros),) * 3
    keys, firsts, groups = np.unique(
        np.ravel_multi_index(all_zeros[cells].T, shape), return_index=True, return_inverse=True
    )
    order = np.argsort(firsts)
    readings = np.transpose(np.unravel_index(keys[order], shape))
    return np.searchsorted(firsts[order], starts), readings, np.bincount(groups, counts, len(keys))[order].astype(float)


@entry_point
def _settled(parents: Integers, thetas: Floats) -> NDArray[np.bool_]:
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
    emissions: Floats,
    spans: Longs,
    starts: Longs,
    readings: NDArray[np.uint16],
    values: Floats,
    cells: Floats,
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


@entry_point
def _edge_matrix(lineages: int, length: float, theta: float, u: float, v: float, choose: Floats) -> Floats:
    """Rows are the sample at the edge's foot."""
    size = lineages + 1
    downwards, matrix = np.empty(size * size), np.empty((size, size))
    moran.fill_edge_matrix(lineages, length, theta, u, v, choose, np.empty((2, size, size)), downwards)
    for foot in range(size):
        for top in range(size):
            matrix[foot, top] = downwards[top * size + foot]
    return matrix


@entry_point
def _spread_matrix(lineages: int, first: float, second: float) -> Floats:
    """Row r is x^r y^(n-r), of degree n in each edge: x = first x1 (x2 + y2) + second (x1 + y1) x2."""
    size = lineages + 1
    matrix = np.zeros((size, size * size))
    for ones in range(size):
        row = matrix[ones]
        row[0] = 1
        for done in range(lineages):
            both = first + second
            factor = (0.0, second, first, both) if done < ones else (both, first, second, 0.0)
            for i in range(done, -1, -1):
                for j in range(done, -1, -1):
                    at, term = i * size + j, row[i * size + j]
                    row[at] = factor[0] * term
                    row[at + 1] += factor[1] * term
                    row[at + size] += factor[2] * term
                    row[at + size + 1] += factor[3] * term
    return matrix


@entry_point
def _matrix(step: Longs, lengths: Floats, gammas: Floats, thetas: Floats, u: float, v: float, choose: Floats) -> Floats:
    """A row for each number of ones at the foot, and a column for each at the top: of one edge, or of both."""
    kind, place, lineages, _, _, _, first, _ = step
    node, column = divmod(place, PLACES)
    if kind == CLIMB:
        return _edge_matrix(lineages, lengths[node, column - 1], thetas[node, column - 1], u, v, choose)
    if kind == SPREAD:
        return _spread_matrix(lineages, gammas[node, 0], gammas[node, 1])
    second = lineages - first
    matrix = np.zeros((lineages + 1, (first + 1) * (second + 1)))
    chance = gammas[node, 0] ** first * gammas[node, 1] ** second
    for i in range(first + 1):
        for j in range(second + 1):
            matrix[i + j, i * (second + 1) + j] = chance * choose[i + j, i] * choose[lineages - i - j, first - i]
    return matrix


@compiled
def _group_end(steps: Longs, start: int, direction: int) -> int:
    """Steps of one group share their matrix."""
    end = start + direction
    while 0 <= end < len(steps) and steps[end, KIND] == steps[start, KIND] and steps[end, PLACE] == steps[start, PLACE]:
        if steps[end, LINEAGES] != steps[start, LINEAGES] or (
            steps[end, KIND] != CLIMB and steps[end, PARTNERS] != steps[start, PARTNERS]
        ):
            break
        end += direction
    return end


@entry_point
def _run(
    steps: Longs, lengths: Floats, gammas: Floats, thetas: Floats, u: float, v: float, choose: Floats, values: Floats
) -> None:
    start, columns, tile = 0, np.empty(_TILE, np.uint64), np.empty(_TILE)
    while start < len(steps):
        end, (kind, _, lineages, target, _, _, _, _) = _group_end(steps, start, 1), steps[start]
        if kind == SETTLE:
            moran.fill_equilibrium(lineages, thetas[-1, 0], u, v, values[target:])
        else:
            matrix = _matrix(steps[start], lengths, gammas, thetas, u, v, choose)
            for index in range(start, end):
                _apply(steps[index], matrix, values, columns, tile)
        start = end


@inlined
def _width(step: Longs) -> int:
    """Of the target, as a row for each number of ones in the moving sample."""
    return step[BEFORE] * (step[PARTNERS] + 1) * step[AFTER] if step[KIND] == CLIMB else step[AFTER]


@inlined
def _find_columns(step: Longs, start: int, columns: NDArray[np.uint64]) -> int:
    """Where the target's columns from `start` on lie in a row of the source. Returns how many there are."""
    size, run = min(len(columns), _width(step) - start), _width(step) // step[BEFORE]
    gap, left = step[LINEAGES] * step[AFTER], run - start % run
    at = start + start // run * gap
    for column in range(size):
        columns[column], at, left = at, at + 1, left - 1
        if left == 0:
            at, left = at + gap, run
    return size


@compiled
def _apply(step: Longs, matrix: Floats, values: Floats, columns: NDArray[np.uint64], tile: Floats) -> None:
    """The source is gathered a tile at a time, so that the inner loop is long, contiguous and in the cache."""
    width = _width(step)
    for start in range(0, width, len(columns)):
        size = _find_columns(step, start, columns)
        for row in range(matrix.shape[1]):
            source = values[step[SOURCE] + row * step[AFTER] :]
            for column in range(size):
                tile[column] = source[columns[column]]
            for ones in range(matrix.shape[0]):
                weight, target = matrix[ones, row], values[step[TARGET] + ones * width + start :]
                for column in range(size if weight else 0):
                    target[column] += weight * tile[column]


@compiled
def _apply_backwards(
    step: Longs,
    matrix: Floats,
    values: Floats,
    slopes: Floats,
    by_matrix: Floats,
    columns: NDArray[np.uint64],
    tiles: Floats,
) -> None:
    width, tile, by_tile = _width(step), tiles[0], tiles[1]
    for start in range(0, width, len(columns)):
        size = _find_columns(step, start, columns)
        for row in range(matrix.shape[1]):
            first = step[SOURCE] + row * step[AFTER]
            source, by_source = values[first:], slopes[first:]
            for column in range(size):
                tile[column], by_tile[column] = source[columns[column]], 0.0
            for ones in range(matrix.shape[0]):
                weight, by_target, total = matrix[ones, row], slopes[step[TARGET] + ones * width + start :], 0.0
                for column in range(size if weight or step[KIND] != SPLIT else 0):
                    total = add_product(total, by_target[column], tile[column])
                    by_tile[column] += weight * by_target[column]
                by_matrix[ones, row] += total
            for column in range(size):
                by_source[columns[column]] += by_tile[column]


@compiled
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(left.size):
        total += left.flat[index] * right.flat[index]
    return total


@compiled
def _length_slope(matrix: Floats, by_matrix: Floats, theta: float, u: float, v: float) -> float:
    """An edge's matrix changes with its length as the generator times the matrix."""
    lineages, total = len(matrix) - 1, 0.0
    for ones in range(lineages + 1):
        zeros = lineages - ones
        loss, gain = ones * ((ones - 1) / theta + u), zeros * ((zeros - 1) / theta + v)
        stay = 2 * ones * zeros / theta + ones * v + zeros * u
        fewer, more = matrix[max(ones - 1, 0)], matrix[min(ones + 1, lineages)]
        for top in range(lineages + 1):
            total += by_matrix[ones, top] * (loss * fewer[top] + gain * more[top] - stay * matrix[ones, top])
    return total


@entry_point
def _run_backwards(
    steps: Longs,
    lengths: Floats,
    gammas: Floats,
    thetas: Floats,
    u: float,
    v: float,
    choose: Floats,
    values: Floats,
    slopes: Floats,
    by_length: Floats,
    by_gamma: Floats,
) -> float:
    """Returns the slope in theta, for which the matrices are differenced. Gammas must not be 0."""
    start, by_theta = len(steps) - 1, 0.0
    columns, tiles = np.empty(_TILE, np.uint64), np.empty((2, _TILE))
    while start >= 0:
        end, (kind, place, lineages, target, _, _, first, _) = _group_end(steps, start, -1), steps[start]
        node, column = divmod(place, PLACES)
        theta = thetas[-1, 0] if kind == SETTLE else thetas[node, max(column - 1, 0)]
        step = moran.RELATIVE_STEP * theta
        if kind == SETTLE:
            moments = np.empty(lineages + 1)
            for shift in (step, -step):
                moran.fill_equilibrium(lineages, theta + shift, u, v, moments)
                by_theta += _dot(moments, slopes[target:]) / (2 * shift)
        else:
            matrix = _matrix(steps[start], lengths, gammas, thetas, u, v, choose)
            by_matrix = np.zeros(matrix.shape)
            for index in range(start, end, -1):
                _apply_backwards(steps[index], matrix, values, slopes, by_matrix, columns, tiles)
            if kind == CLIMB:
                by_length[node, column - 1] += _length_slope(matrix, by_matrix, theta, u, v)
                for shift in (step, -step):
                    shifted = _edge_matrix(lineages, lengths[node, column - 1], theta + shift, u, v, choose)
                    by_theta += _dot(by_matrix, shifted) / (2 * shift)
            elif kind == SPREAD:
                for shift in (moran.RELATIVE_STEP, -moran.RELATIVE_STEP):
                    shifted = _spread_matrix(lineages, gammas[node, 0] + shift, gammas[node, 1])
                    by_gamma[node, 0] += _dot(by_matrix, shifted) / (2 * shift)
                    shifted = _spread_matrix(lineages, gammas[node, 0], gammas[node, 1] + shift)
                    by_gamma[node, 1] += _dot(by_matrix, shifted) / (2 * shift)
            else:
                by_gamma[node, 0] += _dot(by_matrix, matrix) * first / gammas[node, 0]
                by_gamma[node, 1] += _dot(by_matrix, matrix) * (lineages - first) / gammas[node, 1]
        start = end
    return by_theta
