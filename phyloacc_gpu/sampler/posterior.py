"""What a locus reports: its evidence, and summaries of each model's posterior from the draws that were kept."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.hypotheses import M0, M1, MODEL_NAMES
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND, CONSERVED
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.beta import draw_log_odds
from phyloacc_gpu.sampler.composition import describe_composition
from phyloacc_gpu.sampler.constants import (
    ALPHA,
    BETA,
    BETA2,
    MODELS,
    STAYS_BACKGROUND,
    STAYS_FAST,
    TURNS_FAST,
    Constants,
    state_after,
)
from phyloacc_gpu.sampler.digest import ALL_CONSERVED, STEPS_A_WORD, step_in
from phyloacc_gpu.sampler.quantiles import QUANTILES, extremes, find_quantiles
from phyloacc_gpu.sampler.state import State
from phyloacc_gpu.sampler.surrogate.density import is_step

PARAMETERS = ("r1", "r2", "alpha", "beta", "beta2", "pi_a")
STATISTICS = ("mean", "median", "lower", "upper")
STATES = ("background", "conserved", "accelerated")
ORIGIN_COUNTS = ("0", "1", "2+")
TOPOLOGIES = 5
STATUSES = ("ok", "effort_cap", "failed")
OK, EFFORT_CAP, FAILED = range(3)


class Fits(NamedTuple):
    """The results of some loci. `AXES` names each field's axes after the locus. What was not computed is NaN, or -1.

    An origin is an accelerated branch whose parent is not accelerated. One is off target if M1 does not allow it.
    """

    status: NDArray[np.int8]
    effort: Doubles
    log_evidence: Doubles
    log_evidence_se: Doubles
    log_bf: Doubles
    log_bf_se: Doubles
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


_FIELDS: dict[str, tuple[tuple[str, ...], type]] = {
    "status": ((), np.int8),
    "effort": ((), np.float64),
    "log_evidence": (("model",), np.float64),
    "log_evidence_se": (("model",), np.float64),
    "log_bf": (("bayes_factor",), np.float64),
    "log_bf_se": (("bayes_factor",), np.float64),
    "state_probability": (("model", "branch", "state"), np.float32),
    "pattern": (("model", "branch"), np.int8),
    "pattern_probability": (("model",), np.float32),
    "origin_probability": (("model", "branch"), np.float32),
    "origin_count_probability": (("model", "origin_count"), np.float32),
    "off_target_probability": (("model",), np.float32),
    "parameters": (("model", "parameter", "statistic"), np.float32),
    "gene_tree_probability": (("model", "rank"), np.float32),
    "gene_tree_parent": (("model", "rank", "gene_node"), np.int16),
    "gene_tree_length": (("model", "rank", "gene_node"), np.float32),
}
AXES = {name: axes for name, (axes, _) in _FIELDS.items()}
LABELS = {
    "model": MODEL_NAMES,
    "bayes_factor": ("log_bf1", "log_bf2", "log_bf3"),
    "state": STATES,
    "origin_count": ORIGIN_COUNTS,
    "parameter": PARAMETERS,
    "statistic": STATISTICS,
}
_PI_A = PARAMETERS.index("pi_a")
_PATTERN = np.dtype([("hash", "u8"), ("first_draw", "i4"), ("count", "i4")])


class Summarizer(NamedTuple):
    """Scratch space, for the draws of one model."""

    values: Floats
    shapes: Floats  # a and b
    patterns: NDArray[np.void]  # the distinct ones, of the branches' states
    buckets: NDArray[np.uint32]  # a hash table of those, counted from 1
    tallies: Floats  # the rows that `_describe_states` names, by branch


def new_summarizer(draws: int, branches: int, compositions: int) -> Summarizer:
    values, shapes = lanes.aligned(max(draws + WIDTH, compositions)), lanes.aligned(2, draws + WIDTH)
    tallies = lanes.aligned(4, -(-branches // WIDTH) * WIDTH)
    return Summarizer(values, shapes, np.zeros(draws, _PATTERN), np.zeros(2 * draws, np.uint32), tallies)


def blank_fits(loci: int, branches: int, has_gene_trees: bool) -> Fits:
    sizes = {axis: len(labels) for axis, labels in LABELS.items()}
    sizes |= {"branch": branches, "gene_node": branches, "rank": TOPOLOGIES * has_gene_trees}
    return Fits._make(
        np.full((loci, *(sizes[axis] for axis in axes)), np.nan if issubclass(kind, np.floating) else -1, kind)
        for axes, kind in _FIELDS.values()
    )


@compiled
def summarize(constants: Constants, state: State, fits: Fits, locus: int, work: Summarizer) -> None:
    progress, rules, sample = state.progress[0], constants.rules[0], state.sample
    fits.status[locus] = OK if progress.is_precise else EFFORT_CAP
    for core in state.chains.core:
        if core.not_finite or not math.isfinite(progress.values[-1]):
            fits.status[locus] = FAILED
            return
    fits.effort[locus] = progress.cycles / progress.unit
    for model in range(MODELS):
        fits.log_bf[locus, model], fits.log_bf_se[locus, model] = (
            progress.values[MODELS + model],
            progress.errors[MODELS + model],
        )
        if rules.wants_evidence:
            fits.log_evidence[locus, model], fits.log_evidence_se[locus, model] = (
                progress.values[model],
                progress.errors[model],
            )
        count = progress.draws[model]
        if count:
            steps = sample.steps[model, :count]
            patterns = work.patterns[
                : _count_patterns(sample.draws[model], steps, work.patterns, work.buckets[: 2 * count])
            ]
            _describe_states(constants.species, steps, patterns, work.tallies, fits, locus, model)
            _best_pattern(steps, patterns, fits, locus, model)
            _describe_parameters(constants, state, model, work, fits.parameters[locus, model])
            _describe_trees(state, fits, locus, model)


@inlined
def _count_patterns(
    draws: NDArray[np.void], steps: NDArray[np.uint32], patterns: NDArray[np.void], buckets: NDArray[np.uint32]
) -> int:
    """Returns how many are distinct. Most draws repeat an earlier one's."""
    for bucket in range(len(buckets)):
        buckets[bucket] = 0
    for draw in range(len(steps)):  # in a loop of their own, several draws are hashed at once
        if draws[draw].row == draw:
            code = np.uint64(0)
            for word in range(steps.shape[1]):
                code = (code + np.uint64(steps[draw, word])) * random.GOLDEN_RATIO
            patterns[draw].hash = code
    found = bucket = 0
    for draw in range(len(steps)):
        if draws[draw].row == draw:
            code = patterns[draw].hash
            bucket = signed(code >> np.uint64(32)) * len(buckets) >> 32
            while buckets[bucket] and patterns[signed(buckets[bucket]) - 1].hash != code:
                bucket = (bucket + 1) % len(buckets)
            if not buckets[bucket]:
                patterns[found].hash, patterns[found].first_draw, patterns[found].count = code, draw, 0
                buckets[bucket] = found = found + 1
        patterns[signed(buckets[bucket]) - 1].count += 1
    return found


@inlined
def _describe_states(
    species: NDArray[np.void],
    steps: NDArray[np.uint32],
    patterns: NDArray[np.void],
    tallies: Floats,
    fits: Fits,
    locus: int,
    model: int,
) -> None:
    backgrounds, origins, stays_fast, is_off_target = tallies[0], tallies[1], tallies[2], tallies[3]
    for branch in range(len(species)):
        backgrounds[branch] = origins[branch] = stays_fast[branch] = 0
        is_off_target[branch] = not species[branch].is_free[M1]
    counts, off_target = fits.origin_count_probability[locus, model], 0
    counts[0] = counts[1] = counts[2] = 0
    for pattern in patterns:
        words, times = steps[pattern.first_draw], np.float32(pattern.count)
        begun = astray = lanes.splat(0.0)
        for word in range(0, len(words), 2):
            low, high = words[word], words[word + 1] if word + 1 < len(words) else ALL_CONSERVED
            if low == ALL_CONSERVED and high == ALL_CONSERVED:
                continue
            own = lanes.nibbles(low, high)
            at, is_origin = word * STEPS_A_WORD, is_step(own, TURNS_FAST)
            lanes.store(backgrounds, at, lanes.load(backgrounds, at) + is_step(own, STAYS_BACKGROUND) * times)
            lanes.store(origins, at, lanes.load(origins, at) + is_origin * times)
            lanes.store(stays_fast, at, lanes.load(stays_fast, at) + is_step(own, STAYS_FAST) * times)
            begun, astray = begun + is_origin, astray + is_origin * lanes.load(is_off_target, at)
        counts[min(int(lanes.total(begun)), 2)] += times
        off_target += pattern.count * (lanes.total(astray) > 0)
    for branch in range(len(species)):
        states, fast = fits.state_probability[locus, model, branch], origins[branch] + stays_fast[branch]
        states[BACKGROUND], states[ACCELERATED] = backgrounds[branch] / len(steps), fast / len(steps)
        states[CONSERVED] = (len(steps) - backgrounds[branch] - fast) / len(steps)
        fits.origin_probability[locus, model, branch] = origins[branch] / len(steps)
    for begun_so_often in range(len(counts)):
        counts[begun_so_often] /= len(steps)
    fits.off_target_probability[locus, model] = off_target / len(steps)


@inlined
def _best_pattern(steps: NDArray[np.uint32], patterns: NDArray[np.void], fits: Fits, locus: int, model: int) -> None:
    """Of the patterns that are about the most frequent, the one that the branches' probabilities favour."""
    most = 0
    for pattern in patterns:
        most = max(most, pattern.count)
    best, best_score, states = patterns[0], -math.inf, fits.state_probability[locus, model]
    for pattern in patterns:
        if pattern.count > most - math.sqrt(most):
            words, score = steps[pattern.first_draw], 0.0
            for branch in range(len(states)):
                score += states[branch, state_after(step_in(words[branch // STEPS_A_WORD], branch))]
            if score > best_score:
                best, best_score = pattern, score
    fits.pattern_probability[locus, model], words = best.count / len(steps), steps[best.first_draw]
    for branch in range(len(states)):
        fits.pattern[locus, model, branch] = state_after(step_in(words[branch // STEPS_A_WORD], branch))


@inlined
def _describe_parameters(constants: Constants, state: State, model: int, work: Summarizer, statistics: Floats) -> None:
    rules, draws = constants.rules[0], state.sample.draws[model, : state.progress[0].draws[model]]
    describe_composition(constants, state.sample.composition_sums[model], QUANTILES, work.values, statistics[_PI_A])
    for rate in range(1 if model == M0 else 2):
        _describe_rate(draws, rate, work.values, statistics[rate])
    for switch in range(1 + (ALPHA if model == M0 else BETA2 if rules.reversal else BETA)):
        key = random.key(state.chains.core[0])
        _describe_switch(draws, switch, rules.switch_prior[switch], key, work, statistics[2 + switch])


@inlined
def _describe_rate(draws: NDArray[np.void], rate: int, logs: Floats, statistics: Floats) -> None:
    for index in range(len(draws)):
        logs[index] = draws[index].log_rates[rate]
    for column, log_rate in enumerate(find_quantiles(logs, len(draws))):
        statistics[1 + column] = math.exp(log_rate)
    largest, total = extremes(logs, len(draws))[1], lanes.splat(0.0)
    for index in range(len(draws), len(draws) + WIDTH):
        logs[index] = -math.inf
    for at in range(0, len(draws), WIDTH):
        total = total + lanes.exp(lanes.load(logs, at) - largest)
    statistics[0] = math.exp(largest) * lanes.total(total) / len(draws)


@inlined
def _describe_switch(
    draws: NDArray[np.void], switch: int, prior: Doubles, key: np.uint32, work: Summarizer, statistics: Floats
) -> None:
    """Given a draw's states, the switch's probability has a beta distribution, whose mean needs no random number."""
    a, b, total = work.shapes[0], work.shapes[1], 0.0
    for index in range(len(draws)):
        taken, passed = prior[0] + draws[index].counts[switch, 0], prior[1] + draws[index].counts[switch, 1]
        a[index], b[index], total = taken, passed, total + taken / (taken + passed)
    statistics[0] = total / len(draws)
    draw_log_odds(key, a, b, len(draws), work.values)
    for column, log_odds in enumerate(find_quantiles(work.values, len(draws))):
        statistics[1 + column] = 1 / (1 + math.exp(-log_odds))


@inlined
def _describe_trees(state: State, fits: Fits, locus: int, model: int) -> None:
    """This uses the table up."""
    progress, sample = state.progress[0], state.sample
    for rank in range(min(fits.gene_tree_probability.shape[2], progress.topologies)):
        best = 0
        for slot in range(progress.topologies):
            best = slot if sample.topologies[slot].mass[model] > sample.topologies[best].mass[model] else best
        mass, sample.topologies[best].mass[model] = sample.topologies[best].mass[model], 0.0
        if mass > 1e-6 * progress.mass[model]:
            fits.gene_tree_probability[locus, model, rank] = mass / progress.mass[model]
            for node in range(sample.parents.shape[1]):
                parent = sample.parents[best, node]
                fits.gene_tree_parent[locus, model, rank, node] = -1 if parent == NONE else parent
                fits.gene_tree_length[locus, model, rank, node] = sample.lengths[best, model, node] / mass
