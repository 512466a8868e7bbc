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
from phyloacc_gpu.sampler.beta import draw_beta
from phyloacc_gpu.sampler.composition import describe_composition
from phyloacc_gpu.sampler.constants import ALPHA, BETA2, MODELS, TURNS_FAST, Constants
from phyloacc_gpu.sampler.digest import ALL_CONSERVED, STEPS_A_WORD, state_after, step_in
from phyloacc_gpu.sampler.state import State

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
_QUANTILES = (0.5, 0.025, 0.975)


def blank_fits(loci: int, branches: int, has_gene_trees: bool) -> Fits:
    sizes = {axis: len(labels) for axis, labels in LABELS.items()}
    sizes |= {"branch": branches, "gene_node": branches, "rank": TOPOLOGIES * has_gene_trees}
    return Fits._make(
        np.full((loci, *(sizes[axis] for axis in axes)), np.nan if issubclass(kind, np.floating) else -1, kind)
        for axes, kind in _FIELDS.values()
    )


@compiled
def summarize(
    constants: Constants, state: State, fits: Fits, locus: int, values: Floats, hashes: NDArray[np.uint64]
) -> None:
    """The last two are scratch space, for each draw of one model."""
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
            _describe_states(constants.species, steps, fits, locus, model, hashes)
            _best_pattern(steps, fits, locus, model, hashes, values[0])
            _describe_parameters(constants, state, model, values, fits.parameters[locus, model])
            _describe_trees(state, fits, locus, model)


@inlined
def _unusual_branches(steps: int, word: int, branches: int) -> range:
    """Those of a word, unless they all stay conserved."""
    return range(word * STEPS_A_WORD, 0 if steps == ALL_CONSERVED else min((word + 1) * STEPS_A_WORD, branches))


@inlined
def _describe_states(
    species: NDArray[np.void], steps: NDArray[np.uint32], fits: Fits, locus: int, model: int, hashes: NDArray[np.uint64]
) -> None:
    states, origins = fits.state_probability[locus, model], fits.origin_probability[locus, model]
    counts, off_target = fits.origin_count_probability[locus, model], 0
    counts[0] = counts[1] = counts[2] = 0
    for branch in range(len(species)):
        states[branch, 0] = states[branch, 1] = states[branch, 2] = origins[branch] = 0
    for draw in range(len(steps)):
        begun, is_off_target, code = 0, False, np.uint64(0)
        for word in range(steps.shape[1]):
            code = (code + np.uint64(steps[draw, word])) * random.GOLDEN_RATIO
            for branch in _unusual_branches(steps[draw, word], word, len(species)):
                step = step_in(steps[draw, word], branch)
                states[branch, state_after(step)] += 1
                if step == TURNS_FAST:
                    origins[branch] += 1
                    begun, is_off_target = begun + 1, is_off_target or not species[branch].is_free[M1]
        counts[min(begun, 2)] += 1
        off_target, hashes[draw] = off_target + is_off_target, code
    for branch in range(len(species)):
        states[branch, CONSERVED] = len(steps) - states[branch, BACKGROUND] - states[branch, ACCELERATED]
    for state in range(3):
        counts[state] /= len(steps)
        for branch in range(len(species)):
            states[branch, state] /= len(steps)
    for branch in range(len(species)):
        origins[branch] /= len(steps)
    fits.off_target_probability[locus, model] = off_target / len(steps)


@inlined
def _best_pattern(
    steps: NDArray[np.uint32], fits: Fits, locus: int, model: int, hashes: NDArray[np.uint64], counts: Floats
) -> None:
    """Of the patterns that are about the most frequent, the one that the branches' probabilities favour."""
    firsts, most = hashes[len(steps) : 3 * len(steps)], 0.0  # a hash table of each pattern's first draw
    for bucket in range(len(firsts)):
        firsts[bucket] = len(steps)
    for draw in range(len(steps)):
        bucket = signed(random.scramble(hashes[draw]) >> np.uint64(32)) * len(firsts) >> 32
        while signed(firsts[bucket]) < len(steps) and hashes[firsts[bucket]] != hashes[draw]:
            bucket = (bucket + 1) % len(firsts)
        firsts[bucket], counts[draw] = min(signed(firsts[bucket]), draw), 0.0
        counts[firsts[bucket]] += 1
        most = max(most, counts[firsts[bucket]])
    best, best_score, states = 0, -math.inf, fits.state_probability[locus, model]
    for draw in range(len(steps)):
        if counts[draw] > most - math.sqrt(most):
            score = 0.0
            for word in range(steps.shape[1]):
                for branch in _unusual_branches(steps[draw, word], word, len(states)):
                    score += states[branch, state_after(step_in(steps[draw, word], branch))] - states[branch, CONSERVED]
            if score > best_score:
                best, best_score = draw, score
    fits.pattern_probability[locus, model] = counts[best] / len(steps)
    for branch in range(len(states)):
        fits.pattern[locus, model, branch] = state_after(step_in(steps[best, branch // STEPS_A_WORD], branch))


@inlined
def _describe_parameters(constants: Constants, state: State, model: int, work: Floats, statistics: Floats) -> None:
    rules, draws = constants.rules[0], state.sample.draws[model, : state.progress[0].draws[model]]
    values, seconds, padded = work[0], work[1], -(-len(draws) // WIDTH) * WIDTH
    describe_composition(constants, state.sample.composition_sums[model], _QUANTILES, values, statistics[_PI_A])
    for parameter in range(_PI_A):
        switch = parameter - 2
        if (model == M0 and parameter not in (0, 2 + ALPHA)) or (switch == BETA2 and not rules.reversal):
            continue
        if switch < 0:
            for index in range(len(draws)):
                values[index] = math.exp(draws[index].log_rates[parameter])
        else:
            for index in range(padded):
                counts = draws[min(index, len(draws) - 1)].counts[switch]
                values[index] = rules.switch_prior[switch, 0] + counts[0]
                seconds[index] = rules.switch_prior[switch, 1] + counts[1]
            for at in range(0, padded, WIDTH):
                key = random.key(state.chains.core[0])
                lanes.store(values, at, draw_beta(key, lanes.load(values, at), lanes.load(seconds, at)))
        total, least, most = 0.0, math.inf, 0.0
        for value in values[: len(draws)]:
            total, least, most = total + value, min(least, value), max(most, value)
        for index in range(len(draws), padded):
            values[index] = math.inf
        statistics[parameter, 0] = total / len(draws)
        for column, quantile in enumerate(_QUANTILES):
            statistics[parameter, 1 + column] = _select(
                values[:padded], int(quantile * len(draws)), max(least, 1e-37), most
            )


@compiled
def _select(values: Floats, rank: int, low: float, high: float) -> float:
    """The value of this rank, among positive ones. Bisection counts sixteen at a time, and so beats a partial sort."""
    while high > low * (1 + 2e-8):  # finer than single precision
        middle, above = math.sqrt(low * high), lanes.splat(0.0)
        for at in range(0, len(values), WIDTH):
            above = above + lanes.where_less(middle, lanes.load(values, at), 1.0, 0.0)
        low, high = (low, middle) if len(values) - lanes.total(above) > rank else (middle, high)
    return high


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
