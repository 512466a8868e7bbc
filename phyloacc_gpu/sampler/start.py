"""Starting a fit on a locus."""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, inlined, signed
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.repeats import Repeats, find_repeats
from phyloacc_gpu.model.hypotheses import M0, M1, M2
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.sampler import anchors, random
from phyloacc_gpu.sampler.adaptation import add_surrogate
from phyloacc_gpu.sampler.chain import Chain, chain_in, copy_chain
from phyloacc_gpu.sampler.composition import likeliest_composition
from phyloacc_gpu.sampler.constants import Constants
from phyloacc_gpu.sampler.ladder import ladder_length
from phyloacc_gpu.sampler.schedule import begin_attempt
from phyloacc_gpu.sampler.sharing import share_references
from phyloacc_gpu.sampler.state import State
from phyloacc_gpu.sampler.survey import Survey, Surveyor, score

GT_CYCLES, ST_CYCLES = 80, 40
"""The unit of effort: about the cycles of an average null locus."""

LADDER_CYCLES = 3
"""What the ladder to the prior adds to that, for each unit of its squared length."""


@compiled
def start(
    constants: Constants,
    first: Chain,
    patterns: Patterns,
    deleted: NDArray[np.bool_],
    key: np.uint64,
    state: State,
    survey: Survey,
    work: Surveyor,
    repeats: Repeats,
) -> None:
    """On a core. A GPU scores the trial rates between the same two halves."""
    clear_state(constants, first, patterns, deleted, key, state)
    chain, rates = chain_in(state.chains, 0), state.plan.rung_rates
    for at in range(len(rates)):
        rates[at] = constants.rules[0].trial_rates[at % WIDTH]
    find_repeats(repeats, patterns, chain.edges, signed(chain.request.root))
    score(constants.spectra[chain.request.composition], patterns, chain, rates, work.lengths, repeats, survey.loglik[0])
    begin_exploring(constants, state, survey.loglik[0])


@compiled
def clear_state(
    constants: Constants, first: Chain, patterns: Patterns, deleted: NDArray[np.bool_], key: np.uint64, state: State
) -> None:
    rules, plan = constants.rules[0], state.plan
    _start_chains(first, patterns, key, state.chains)
    composition = _likely_composition(constants, patterns)
    for request in state.chains.request:
        request.composition = composition
    for branch in range(len(plan.deletions)):
        tip, species = first.branches[0, branch].tip, constants.species[branch]
        lineage = state.lineages[branch]
        lineage.cycles = lineage.length = lineage.time = lineage.times_deep = 0.0
        if tip == NONE:
            plan.deletions[branch] = max(plan.deletions[species.left], plan.deletions[species.right])
        else:
            plan.deletions[branch] = deleted[tip] * rules.log_deleted_weight


@compiled
def begin_exploring(constants: Constants, state: State, loglik: Doubles) -> None:
    """The first references give all branches one rate: the best of the trials, or that of the background.

    `loglik` is by block and trial.
    """
    progress, rules, plan = state.progress[0], constants.rules[0], state.plan
    prior, core = constants.rate_priors[0], state.chains.core[0]
    r1, best = 0.0, -math.inf
    for lane, rate in enumerate(rules.trial_rates):
        merit = prior.shape * math.log(rate) - prior.rate * rate
        for block in range(core.blocks):
            merit += loglik[block * WIDTH + lane]
        if merit > best:
            r1, best = rate, merit

    progress.cycles = progress.attempt = progress.era = progress.sets = 0
    progress.distances[0] = progress.distances[1] = 0.0
    progress.is_prepared = progress.is_precise = False
    for model, reference in ((M0, r1), (M1, r1), (M2, r1), (M0, 1.0)):
        if model != M1 or rules.has_targets:
            for branch in range(len(plan.deletions)):
                plan.references[progress.sets, branch] = reference
            add_surrogate(constants, state, model, r1)
    share_references(state)
    anchors.clear(state.anchors)
    progress.unit = GT_CYCLES if rules.has_gene_tree else ST_CYCLES
    if rules.has_gene_tree and rules.wants_evidence:
        progress.unit += LADDER_CYCLES * ladder_length(core, len(plan.deletions) // 2 + 1) ** 2
    state.cells[0].model = M0
    begin_attempt(rules, state)


@inlined
def _likely_composition(constants: Constants, patterns: Patterns) -> int:
    """A chain shifts it once in a cycle, so from the prior's mode a long locus would need dozens of cycles."""
    if len(constants.spectra) == 1:
        return 0
    weak = strong = sites = 0.0
    for pattern in range(len(patterns.weights)):
        sites += patterns.weights[pattern]
        for bases in patterns.bases[:, pattern]:
            weak += patterns.weights[pattern] * (bases in (0b0001, 0b1000))
            strong += patterns.weights[pattern] * (bases in (0b0010, 0b0100))
    as_one_sequence = sites / max(weak + strong, 1.0)
    return likeliest_composition(constants, as_one_sequence * weak, as_one_sequence * strong)


@inlined
def _start_chains(first: Chain, patterns: Patterns, key: np.uint64, chains: Chain) -> None:
    sites = 0.0
    for weight in patterns.weights:
        sites += weight
    for index in range(len(chains.core)):
        copy_chain(first, 0, chains, index)
        core = chains.core[index]
        core.random_key, core.sites = random.scramble(key + np.uint64(index)), sites
        core.random_counter = random.scramble(core.random_key)
