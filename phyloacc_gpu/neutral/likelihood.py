"""The log-likelihood of many sites on one tree, with its exact gradient, in double precision.

Felsenstein's pruning gives each node's *inside* vector: the chance of the bases below it, given its own. A second pass,
from the root down, gives the *outside* vector at the top of each branch. A site's likelihood is outside x P x inside on
any branch, so its derivative by that branch's transition matrix P is the outer product of the two. The derivatives by
lengths and rates follow from those 4 x 4 matrices, at no further cost for each site.

Sites come in blocks, and a vector of a block holds all its A, then all its C, G and T, so that the loops vectorise.
"""

import functools
from concurrent.futures import Executor
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.substitution import SubstitutionModel

_BLOCK = 128
_C, _G, _T = _BLOCK, 2 * _BLOCK, 3 * _BLOCK
_BLOCKS_A_TASK = 32
_TIPS_UNSCALED = 12
"""A tip makes a vector at most a billion times smaller, so two clades of this size stay far above underflow."""

_summing = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False)
"""A sum vectorises only if its terms may be reordered."""


class Score(NamedTuple):
    """`by_rates` is by each entry of the rate matrix. `information` sums the squares of the sites' `by_lengths`."""

    log_likelihood: float
    by_lengths: Doubles
    by_rates: Doubles
    information: Doubles


class NeutralLikelihood:
    """`bases` has a row for each site. The result does not depend on the number of the pool's threads."""

    def __init__(self, species: SpeciesTree, bases: NDArray[np.uint8], pool: Executor) -> None:
        tips = len(species.tips)
        patterns, counts = np.unique(np.ascontiguousarray(bases).view(f"V{tips}"), return_counts=True)
        padding = -len(patterns) % _BLOCK
        padded = np.pad(patterns.view(np.uint8).reshape(-1, tips), ((0, padding), (0, 0)), constant_values=MISSING)
        self._bases = np.ascontiguousarray(padded.reshape(-1, _BLOCK, tips).transpose(0, 2, 1))
        self._weights = np.pad(counts.astype(float), (0, padding)).reshape(-1, _BLOCK)
        self._children = np.array([below or [-1, -1] for below in species.children])
        self._is_rescaled, self._pool = _nodes_to_rescale(species), pool

    def score(self, model: SubstitutionModel, lengths: Doubles, with_information: bool = False) -> Score:
        rates, root = model.rate_matrices(model.frequencies), np.sqrt(model.frequencies)
        eigenvalues, vectors = np.linalg.eigh(rates * root[:, None] / root)
        right, left = vectors / root[:, None], vectors.T * root  # rates = right x diag(eigenvalues) x left
        exponents = lengths[:, None] * eigenvalues
        transitions = np.eye(4) + (right * np.expm1(exponents)[:, None, :]) @ left

        tree = (self._children, self._is_rescaled, transitions, model.frequencies, rates, with_information)
        tasks = np.arange(_BLOCKS_A_TASK, len(self._bases), _BLOCKS_A_TASK)
        work = functools.partial(_both_passes, *tree)
        parts = self._pool.map(work, np.split(self._bases, tasks), np.split(self._weights, tasks))
        log_likelihood, by_transitions, information = (np.sum(terms, axis=0) for terms in zip(*parts, strict=True))

        by_lengths = (by_transitions * (rates @ transitions)).sum(axis=(1, 2))
        # In the eigenbasis, the derivative of a matrix exponential scales each entry by a divided difference of exp.
        gaps = np.maximum(np.abs(exponents[:, :, None] - exponents[:, None, :]), np.finfo(float).tiny)
        larger = np.maximum(exponents[:, :, None], exponents[:, None, :])
        differences = lengths[:, None, None] * np.exp(larger) * (-np.expm1(-gaps) / gaps)
        by_rates = left.T @ (right.T @ by_transitions @ left.T * differences).sum(axis=0) @ right.T
        return Score(log_likelihood, by_lengths, by_rates, information)


def _nodes_to_rescale(species: SpeciesTree) -> NDArray[np.bool_]:
    unscaled, is_rescaled = np.ones(len(species.names), int), np.zeros(len(species.names), bool)
    for node, below in enumerate(species.children):
        if below:
            is_rescaled[node] = unscaled[below].sum() >= _TIPS_UNSCALED
            unscaled[node] = 1 if is_rescaled[node] else unscaled[below].sum()
    return is_rescaled


@entry_point
def _both_passes(
    children: NDArray[np.int64],
    is_rescaled: NDArray[np.bool_],
    transitions: Doubles,
    frequencies: Doubles,
    rates: Doubles,
    with_information: bool,
    bases: NDArray[np.uint8],
    weights: Doubles,
) -> tuple[float, Doubles, Doubles]:
    """The log-likelihood, its derivatives by the entries of `transitions`, and each length's information."""
    nodes, root = len(children), len(children) - 1
    inside = np.empty((nodes, 4 * _BLOCK))
    passed = np.empty((nodes, 4 * _BLOCK))  # what a branch passes up to its parent, and later what it passes down
    factors, outside, slope = np.empty((nodes, _BLOCK)), np.empty((2, 4 * _BLOCK)), np.empty(4 * _BLOCK)
    log_likelihood, by_transitions, information = 0.0, np.zeros((nodes, 4, 4)), np.zeros(nodes)
    for block in range(len(bases)):
        weight, tip, block_sum = weights[block], 0, 0.0
        for node in range(nodes):
            if children[node, 0] < 0:
                _expand(bases[block, tip], inside[node])
                tip += 1
            else:
                _multiply(passed[children[node, 0]], passed[children[node, 1]], inside[node])
            if is_rescaled[node]:
                block_sum += _normalise(inside[node], weight, factors[node])
            _transform(transitions[node], inside[node], passed[node], False)

        for site in range(_BLOCK):
            likelihood = 0.0
            for base in range(4):
                likelihood += frequencies[base] * inside[root, base * _BLOCK + site]
            block_sum += weight[site] * np.log(likelihood)
            for base in range(4):  # so that outside x inside is the site's weight, at every node
                passed[root, base * _BLOCK + site] = frequencies[base] * weight[site] / likelihood
        log_likelihood += block_sum

        for node in range(root, -1, -1):
            if children[node, 0] < 0:
                continue
            if is_rescaled[node]:
                _scale(passed[node], factors[node])
            for side in range(2):
                _multiply(passed[node], passed[children[node, 1 - side]], outside[side])
            for side in range(2):
                child = children[node, side]
                _add_outer_product(outside[side], inside[child], by_transitions[child])
                if with_information:
                    _transform(rates, passed[child], slope, False)
                    information[child] += _sum_of_squares(outside[side], slope, weight)
                if children[child, 0] >= 0:
                    _transform(transitions[child], outside[side], passed[child], True)
    return log_likelihood, by_transitions, information


@compiled
def _expand(bases: NDArray[np.uint8], target: Doubles) -> None:
    for site in range(_BLOCK):
        bits = np.int32(bases[site])
        target[site], target[_C + site] = bits & 1, bits >> 1 & 1
        target[_G + site], target[_T + site] = bits >> 2 & 1, bits >> 3 & 1


@compiled
def _multiply(one: Doubles, other: Doubles, target: Doubles) -> None:
    for index in range(4 * _BLOCK):
        target[index] = one[index] * other[index]


@compiled
def _scale(vector: Doubles, factors: Doubles) -> None:
    for site in range(_BLOCK):
        for base in range(4):
            vector[base * _BLOCK + site] *= factors[site]


@compiled
def _normalise(vector: Doubles, weights: Doubles, factors: Doubles) -> float:
    """Returns the log-likelihood that this takes out."""
    total = 0.0
    for site in range(_BLOCK):
        factors[site] = 1 / (vector[site] + vector[_C + site] + vector[_G + site] + vector[_T + site])
        total -= weights[site] * np.log(factors[site])
    _scale(vector, factors)
    return total


@_summing
def _transform(matrix: Doubles, source: Doubles, target: Doubles, is_transposed: bool) -> None:
    m = matrix
    ac, ag, at, cg, ct, gt = m[0, 1], m[0, 2], m[0, 3], m[1, 2], m[1, 3], m[2, 3]
    ca, ga, ta, gc, tc, tg = m[1, 0], m[2, 0], m[3, 0], m[2, 1], m[3, 1], m[3, 2]
    aa, cc, gg, tt = m[0, 0], m[1, 1], m[2, 2], m[3, 3]
    if is_transposed:
        ac, ag, at, cg, ct, gt, ca, ga, ta, gc, tc, tg = ca, ga, ta, gc, tc, tg, ac, ag, at, cg, ct, gt
    for site in range(_BLOCK):
        a, c, g, t = source[site], source[_C + site], source[_G + site], source[_T + site]
        target[site] = aa * a + ac * c + ag * g + at * t
        target[_C + site] = ca * a + cc * c + cg * g + ct * t
        target[_G + site] = ga * a + gc * c + gg * g + gt * t
        target[_T + site] = ta * a + tc * c + tg * g + tt * t


@_summing
def _add_outer_product(outside: Doubles, inside: Doubles, total: Doubles) -> None:
    for base in range(4):
        a = c = g = t = 0.0
        for site in range(_BLOCK):
            above = outside[base * _BLOCK + site]
            a, c = a + above * inside[site], c + above * inside[_C + site]
            g, t = g + above * inside[_G + site], t + above * inside[_T + site]
        total[base, 0] += a
        total[base, 1] += c
        total[base, 2] += g
        total[base, 3] += t


@_summing
def _sum_of_squares(outside: Doubles, slope: Doubles, weights: Doubles) -> float:
    total = 0.0
    for site in range(_BLOCK):
        weighted = 0.0
        for base in range(4):
            weighted += outside[base * _BLOCK + site] * slope[base * _BLOCK + site]
        total += weighted * weighted / max(weights[site], 1.0)
    return total
