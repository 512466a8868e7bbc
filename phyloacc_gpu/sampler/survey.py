"""The wide half of a cycle: given one gene tree, draw states and rates from every surrogate, and score them all.

Each surrogate fills a set of sixteen lanes. The last lane of every set is the chain's own draw.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import KNOTS, NONE, SHORTEST_EDGE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.profiles import Profiler, profile
from phyloacc_gpu.likelihood.repeats import Repeats, score_lanes
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import Constants
from phyloacc_gpu.sampler.lengths import time_in
from phyloacc_gpu.sampler.surrogate import density, hidden_tree
from phyloacc_gpu.sampler.surrogate.grid import GRID
from phyloacc_gpu.sampler.surrogate.potentials import fit_polynomials, place_knots, table_rows, tabulate

MAX_SURROGATES = 6
HELD = WIDTH - 1


class Plan(NamedTuple):
    """What a locus's surveys cover."""

    surrogates: NDArray[np.void]
    references: Floats  # by surrogate and branch: the rates at which it takes the profiles
    rung_rates: Floats  # by branch and lane
    deletions: Floats  # by branch: the log-likelihood of being conserved, where all its tips have lost the element


class Survey(NamedTuple):
    """By set, then as said, and last by lane."""

    steps: NDArray[np.uint8]  # branch
    counts: Floats  # density.COUNTS
    log_rates: Floats  # r1 and r2
    rates: Floats  # branch
    proposals: Floats  # surrogate, density.PROPOSAL
    log_densities: Floats  # surrogate
    loglik: NDArray[np.float64]  # block. One more set has the rungs


class Surveyor(NamedTuple):
    """Scratch space."""

    tables: Floats
    odds: Floats
    log_totals: NDArray[np.float64]
    times: Floats
    lengths: Floats
    knots: Floats
    polynomials: Floats
    rooms: Floats


def new_survey(branches: int, blocks: int) -> Survey:
    sets = MAX_SURROGATES
    return Survey(
        np.zeros((sets, branches * WIDTH), np.uint8),
        lanes.aligned(sets, density.COUNTS * WIDTH),
        lanes.aligned(sets, 2 * WIDTH),
        lanes.aligned(sets, branches * WIDTH),
        lanes.aligned(sets, sets, density.PROPOSAL * WIDTH),
        lanes.aligned(sets, sets * WIDTH),
        np.zeros((sets + 1, blocks * WIDTH)),
    )


def new_surveyor(branches: int) -> Surveyor:
    return Surveyor(
        lanes.aligned(MAX_SURROGATES, table_rows(branches) * GRID),
        lanes.aligned(MAX_SURROGATES, hidden_tree.odds_rows(branches) * GRID),
        np.zeros(MAX_SURROGATES),
        lanes.aligned(branches),
        lanes.aligned(branches * WIDTH),
        lanes.aligned(branches * KNOTS),
        lanes.aligned(branches * KNOTS),
        lanes.aligned(max(branches * hidden_tree.ROOM, density.SCRATCH)),
    )


@compiled
def prepare(
    constants: Constants,
    patterns: Patterns,
    plan: Plan,
    sets: int,
    chain: Chain,
    work: Surveyor,
    profiler: Profiler,
) -> None:
    """All that holds for as long as the gene tree and the surrogates stay the same."""
    spectrum, root = constants.spectra[chain.request.composition], signed(chain.request.root)
    for index in range(sets):
        surrogate, reference, table = plan.surrogates[index], plan.references[index], work.tables[index]
        if index == 0 or not have_same_profiles(plan, index - 1, index):
            place_knots(chain, surrogate, reference, work.times, work.lengths, work.knots)
            profile(profiler, patterns, spectrum, chain.edges, root, work.lengths, work.knots)
            fit_polynomials(work.knots, work.polynomials)
        tabulate(
            chain, constants, plan.deletions, surrogate, reference, work.times, work.lengths, work.polynomials, table
        )
        work.log_totals[index] = hidden_tree.sum_states(constants, surrogate, table, work.rooms, work.odds[index])


@inlined
def have_same_profiles(plan: Plan, one: int, other: int) -> bool:
    first, second = plan.surrogates[one], plan.surrogates[other]
    is_same = first.slowest == second.slowest and first.fastest == second.fastest
    for branch in range(plan.references.shape[1]):
        is_same &= plan.references[one, branch] == plan.references[other, branch]
    return bool(is_same)


@compiled
def draw(constants: Constants, plan: Plan, sets: int, chain: Chain, work: Surveyor, survey: Survey) -> None:
    branches = len(constants.species)
    for index in range(sets):
        steps, counts, log_rates = survey.steps[index], survey.counts[index], survey.log_rates[index]
        key = random.key(chain.core)
        hidden_tree.draw_states(
            constants.species, plan.surrogates[index].model, work.odds[index], key, work.rooms, steps
        )
        for branch in range(branches):
            steps[branch * WIDTH + HELD] = chain.steps[branch]
        density.count_steps(constants.species, steps, counts)
        proposals = survey.proposals[index]
        for other in range(sets):
            surrogate, table, log_total = plan.surrogates[other], work.tables[other], work.log_totals[other]
            density.describe(constants, surrogate, table, log_total, steps, counts, work.rooms, proposals[other])
        for rate in range(2):
            uniform = lanes.uniform(key, branches + 1 + rate)
            lanes.store(
                log_rates,
                rate * WIDTH,
                density.draw_log_rate(constants.rate_priors[rate], proposals[index], rate, uniform),
            )
            log_rates[rate * WIDTH + HELD] = chain.core.log_rates[rate]
        for other in range(sets):
            lanes.store(survey.log_densities[index], other * WIDTH, density.log_density(proposals[other], log_rates))

        for at in range(2 * WIDTH):
            work.rooms[at] = math.exp(log_rates[at])
        r1, r2 = lanes.load(work.rooms, 0), lanes.load(work.rooms, WIDTH)
        for branch in range(branches):
            step = lanes.load_bytes(steps, branch * WIDTH)
            faster = lanes.where_less(step, 3.5, r2, lanes.where_less(step, 4.5, r1, r2))
            lanes.store(
                survey.rates[index],
                branch * WIDTH,
                lanes.where_less(step, 0.5, 1.0, lanes.where_less(step, 2.5, r1, faster)),
            )


@compiled
def score(
    spectrum: Record,
    patterns: Patterns,
    chain: Chain,
    rates: Floats,
    lengths: Floats,
    repeats: Repeats,
    loglik: NDArray[np.float64],
) -> None:
    """The gene tree under sixteen sets of the branches' rates."""
    for node in range(len(chain.edges)):
        length, parent = lanes.splat(0.0), chain.edges[node].parent
        if parent != NONE:
            start, end = chain.genes[node], chain.genes[parent]
            branch = start.branch
            while branch <= end.branch:
                time = time_in(chain.branches[branch], start.height, end.height)
                length, branch = length + lanes.load(rates, branch * WIDTH) * time, chain.branches[branch].parent
        lanes.store(lengths, node * WIDTH, lanes.maximum(length, SHORTEST_EDGE))
    score_lanes(repeats, patterns.block_starts, spectrum, chain.edges, lengths, loglik)
