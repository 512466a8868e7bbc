"""Summaries of a locus's posterior under each model, from the draws that its chains kept.

This runs once per locus on a driver's thread, so its loops are compiled, and release the GIL.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.model.hypotheses import M1, M2, MODEL_NAMES
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import ALPHA, BETA, BETA2, MODELS, Chain

PARAMETERS = ("r1", "r2", "alpha", "beta", "beta2", "pi_a")
STATISTICS = ("mean", "median", "lower", "upper")
STATES = ("background", "conserved", "accelerated")
ORIGIN_COUNTS = ("0", "1", "2+")
TOPOLOGIES = 5

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Posterior:
    """`AXES` names each field's axes. What was not computed is NaN, or -1 in whole numbers.

    An origin is an accelerated branch whose parent is not accelerated. One is off target if M1 does not allow it.
    """

    state_probability: Floats
    pattern: NDArray[np.int8]
    pattern_probability: Floats
    origin_probability: Floats
    origin_count_probability: Floats
    off_target_probability: Floats
    parameters: Floats
    gene_tree_probability: Floats
    gene_tree_parent: NDArray[np.int16]
    gene_tree_length: Floats


AXES = {
    "state_probability": ("model", "branch", "state"),
    "pattern": ("model", "branch"),
    "pattern_probability": ("model",),
    "origin_probability": ("model", "branch"),
    "origin_count_probability": ("model", "origin_count"),
    "off_target_probability": ("model",),
    "parameters": ("model", "parameter", "statistic"),
    "gene_tree_probability": ("model", "rank"),
    "gene_tree_parent": ("model", "rank", "gene_node"),
    "gene_tree_length": ("model", "rank", "gene_node"),
}
LABELS = {
    "model": MODEL_NAMES,
    "state": STATES,
    "origin_count": ORIGIN_COUNTS,
    "parameter": PARAMETERS,
    "statistic": STATISTICS,
}

# The models share most of a draw's values, so each is sorted once. These are the rows of the table of values.
_R1, _R2, _ALPHA, _BETA_M1, _BETA_M2, _PI_A, _BETA2 = range(7)
_ROW = np.array(
    [
        [_R1, -1, _ALPHA, -1, -1, _PI_A],
        [_R1, _R2, _ALPHA, _BETA_M1, _BETA2, _PI_A],
        [_R1, _R2, _ALPHA, _BETA_M2, _BETA2, _PI_A],
    ]
)


def blank_posterior(problem: Problem) -> Posterior:
    nodes = len(problem.species.names)
    ranks = TOPOLOGIES if problem.mode == "gt" else 0
    return Posterior(
        np.full((MODELS, nodes, len(STATES)), np.nan, np.float32),
        np.full((MODELS, nodes), -1, np.int8),
        np.full(MODELS, np.nan, np.float32),
        np.full((MODELS, nodes), np.nan, np.float32),
        np.full((MODELS, len(ORIGIN_COUNTS)), np.nan, np.float32),
        np.full(MODELS, np.nan, np.float32),
        np.full((MODELS, len(PARAMETERS), len(STATISTICS)), np.nan, np.float32),
        np.full((MODELS, ranks), np.nan, np.float32),
        np.full((MODELS, ranks, nodes), -1, np.int16),
        np.full((MODELS, ranks, nodes), np.nan, np.float32),
    )


def summarize(replicates: Chain, problem: Problem) -> Posterior:
    slots = replicates.draws.shape[1]
    draws, nodes = replicates.draws.reshape(-1), replicates.drawn_nodes.reshape(-1, len(problem.species.names))
    seen = replicates.core["draws_seen"].copy()
    kept = int(np.minimum(seen, slots).sum())
    places, weights = np.empty(kept, np.int64), np.zeros((MODELS, kept))
    values = np.empty((_BETA2 + problem.priors.reversal, kept), np.float32)
    models = _gather(seen, draws, problem.compositions, M1 in problem.models, places, weights, values)

    posterior = blank_posterior(problem)
    _fill(
        (models, places, weights, values, values.argsort(axis=1)),
        (draws, nodes, problem.species.parents, problem.free),
        tuple(vars(posterior).values()),
    )
    return posterior


@entry_point
def _gather(
    seen: Indices,
    draws: NDArray[np.void],
    compositions: Doubles,
    has_targets: bool,
    places: Indices,
    weights: Doubles,
    values: Floats,
) -> int:
    """List the kept draws, with weights that sum to 1 under each model. Returns a bit for each model that has any."""
    slots, index = len(draws) // len(seen), 0
    for chain in range(len(seen)):
        kept = min(seen[chain], slots)
        for place in range(chain * slots, chain * slots + kept):
            draw = draws[place]
            places[index] = place
            for model in range(MODELS):
                weights[model, index] = draw["weight"][model] * (seen[chain] / kept)
            rates, switches = draw["rates"], draw["switches"]
            values[_R1, index], values[_R2, index], values[_ALPHA, index] = rates[1], rates[2], switches[0, ALPHA]
            values[_BETA_M1, index], values[_BETA_M2, index] = switches[M1, BETA], switches[M2, BETA]
            values[_PI_A, index] = compositions[draw["composition"], 0]
            if len(values) > _BETA2:
                values[_BETA2, index] = switches[0, BETA2]
            index += 1
    models = 0
    for model in range(MODELS):
        total = 0.0
        for index in range(len(places)):
            total += weights[model, index]
        if total > 0 and (has_targets or model != M1):
            models |= 1 << model
            for index in range(len(places)):
                weights[model, index] /= total
    return models


@entry_point
def _fill(sample: tuple[Any, ...], source: tuple[Any, ...], posterior: tuple[Any, ...]) -> None:
    models, places, weights, values, order = sample
    draws, nodes, parents, free = source
    states, pattern, pattern_chance, origins, counts, off_target, parameters, tree_chance, tree_parent, tree_length = (
        posterior
    )
    buckets, first_of_pattern = np.empty(2 * len(places) + 1, np.int64), np.empty(len(places), np.int64)
    pattern_of, topology_of = np.empty(len(places), np.int64), np.empty(len(places), np.int64)
    first_of_topology = np.empty(len(places), np.int64)
    patterns = _group(draws, places, False, buckets, pattern_of, first_of_pattern)
    topologies = _group(draws, places, True, buckets, topology_of, first_of_topology)
    frequencies, sums = np.empty(len(places)), np.empty((nodes.shape[1], 4))

    for model in range(MODELS):
        if not models >> model & 1:
            continue
        for parameter in range(len(PARAMETERS)):
            row = _ROW[model, parameter]
            if 0 <= row < len(values):
                _statistics(values[row], order[row], weights[model], parameters[model, parameter])

        _add_up(pattern_of, weights[model], frequencies)
        examples = first_of_pattern[:patterns]
        off_target[model] = _marginals(nodes, examples, frequencies, parents, free[M1], sums, counts[model])
        best = _best_pattern(nodes, examples, frequencies, sums)
        pattern_chance[model] = frequencies[best]
        for branch in range(len(sums)):
            pattern[model, branch] = nodes[examples[best], branch]["state"]
            origins[model, branch] = sums[branch, 3]
            for state in range(3):
                states[model, branch, state] = sums[branch, state]

        _add_up(topology_of, weights[model], frequencies)
        for rank in range(tree_chance.shape[1]):
            best = _largest(frequencies[:topologies])
            if frequencies[best] > 0:
                tree_chance[model, rank], frequencies[best] = frequencies[best], 0
                _mean_lengths(nodes, places, weights[model], topology_of, best, sums, tree_length[model, rank])
                for node in range(len(sums)):
                    parent = nodes[first_of_topology[best], node]["parent"]
                    tree_parent[model, rank, node] = -1 if parent == NONE else parent


@compiled
def _group(
    draws: NDArray[np.void], places: Indices, by_topology: bool, buckets: Indices, group_of: Indices, firsts: Indices
) -> int:
    """Number the distinct patterns or topologies, note the place of each one's first draw, and count them."""
    for index in range(len(buckets)):
        buckets[index] = -1
    groups = 0
    for index in range(len(places)):
        key = _hash(draws, places[index], by_topology)
        bucket = np.int64(key >> np.uint64(32)) * len(buckets) >> 32
        while buckets[bucket] >= 0 and _hash(draws, firsts[buckets[bucket]], by_topology) != key:
            bucket = (bucket + 1) % len(buckets)
        if buckets[bucket] < 0:
            buckets[bucket], firsts[groups] = groups, places[index]
            groups += 1
        group_of[index] = buckets[bucket]
    return groups


@compiled
def _hash(draws: NDArray[np.void], place: int, by_topology: bool) -> np.uint64:
    return draws[place]["topology_hash"] if by_topology else draws[place]["pattern_hash"]


@compiled
def _add_up(group_of: Indices, weights: Doubles, frequencies: Doubles) -> None:
    for index in range(len(weights)):
        frequencies[index] = 0
    for index in range(len(weights)):
        frequencies[group_of[index]] += weights[index]


@compiled
def _largest(values: Doubles) -> int:
    best = 0
    for index in range(len(values)):
        if values[index] > values[best]:
            best = index
    return best


@compiled
def _statistics(values: Floats, order: Indices, weights: Doubles, statistics: Floats) -> None:
    mean = below = 0.0
    lower = median = upper = 0
    for index in order:
        mean += weights[index] * values[index]
        below += weights[index]
        lower += below < 0.025
        median += below < 0.5
        upper += below < 0.975
    statistics[0], statistics[1] = mean, values[order[median]]
    statistics[2], statistics[3] = values[order[lower]], values[order[upper]]


@compiled
def _marginals(
    nodes: NDArray[np.void],
    examples: Indices,
    frequencies: Doubles,
    parents: Indices,
    is_target: NDArray[np.bool_],
    sums: Doubles,
    counts: Floats,
) -> float:
    """Fill `sums` with each branch's three states and its origins. Returns the chance of an origin off target."""
    for branch in range(len(sums)):
        for column in range(4):
            sums[branch, column] = 0
    none = one = more = off_target = 0.0
    for group in range(len(examples)):
        pattern, frequency = nodes[examples[group]], frequencies[group]
        if frequency == 0:
            continue
        origins, is_off_target = 0, False
        for branch in range(len(sums)):
            state = pattern[branch]["state"]
            sums[branch, state] += frequency
            if state == ACCELERATED and pattern[parents[branch]]["state"] != ACCELERATED:  # so it is not the root
                sums[branch, 3] += frequency
                origins += 1
                is_off_target |= not is_target[branch]
        none += frequency * (origins == 0)
        one += frequency * (origins == 1)
        more += frequency * (origins > 1)
        off_target += frequency * is_off_target
    counts[0], counts[1], counts[2] = none, one, more
    return off_target


@compiled
def _best_pattern(nodes: NDArray[np.void], examples: Indices, frequencies: Doubles, marginals: Doubles) -> int:
    """In a diffuse posterior no pattern is drawn twice. The marginals then decide."""
    best = _largest(frequencies[: len(examples)])
    tied, best_score = 0.999 * frequencies[best], -math.inf
    for group in range(len(examples)):
        if frequencies[group] >= tied:
            score = 0.0
            for branch in range(len(marginals)):
                score += math.log(marginals[branch, nodes[examples[group], branch]["state"]])
            if score > best_score:
                best, best_score = group, score
    return best


@compiled
def _mean_lengths(
    nodes: NDArray[np.void],
    places: Indices,
    weights: Doubles,
    topology_of: Indices,
    topology: int,
    scratch: Doubles,
    lengths: Floats,
) -> None:
    for node in range(len(lengths)):
        scratch[node, 0] = 0
    total = 0.0
    for index in range(len(places)):
        if topology_of[index] == topology and weights[index] > 0:
            total += weights[index]
            for node in range(len(lengths)):
                scratch[node, 0] += weights[index] * nodes[places[index], node]["length"]
    for node in range(len(lengths)):
        lengths[node] = scratch[node, 0] / total
