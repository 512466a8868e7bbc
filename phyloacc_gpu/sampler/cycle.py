"""What a chain makes of a survey: it counts it, chooses a cell, and takes that cell's rates into its next sweeps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled
from phyloacc_gpu.likelihood.lanes import WIDTH, aligned
from phyloacc_gpu.likelihood.messages import Floats
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.adaptation import add_draws
from phyloacc_gpu.sampler.chain import chain_in
from phyloacc_gpu.sampler.constants import MODELS, Constants
from phyloacc_gpu.sampler.evidence import COLUMNS
from phyloacc_gpu.sampler.keeping import keep_draws, keep_topology
from phyloacc_gpu.sampler.state import MEASURING, RUNG, State
from phyloacc_gpu.sampler.step import begin_sweeps
from phyloacc_gpu.sampler.survey import MAX_SURROGATES, Survey
from phyloacc_gpu.sampler.wang_landau import choose_cell
from phyloacc_gpu.sampler.weights import Doubles, weigh

SWEEPS, SETTLING_SWEEPS = 2, 4
"""In a cycle, while measuring and before."""


class Ledger(NamedTuple):
    """Scratch space."""

    mixture: Floats
    shares: Floats
    weights: Doubles
    logliks: Doubles
    chances: Doubles
    mean_rates: Floats
    nodes: NDArray[np.uint16]
    flows: Doubles


def new_ledger(branches: int, cells: int) -> Ledger:
    draws = MAX_SURROGATES * WIDTH
    return Ledger(
        aligned(draws),
        aligned(draws),
        np.zeros((MODELS, draws)),
        np.zeros(MODELS),
        np.zeros(MODELS),
        aligned(MODELS, branches),
        np.zeros((3, branches), np.uint16),
        np.zeros((3, cells, COLUMNS)),
    )


@compiled
def take_survey(constants: Constants, state: State, index: int, survey: Survey, work: Ledger) -> None:
    progress, chain, rules = state.progress[0], chain_in(state.chains, index), constants.rules[0]
    core, cells, weights, chances = chain.core, state.cells[: progress.cells], work.weights, work.chances
    before = cells[core.cell].model
    holds_draw = before != RUNG and core.holds_draw
    weigh(
        constants, state.plan.deletions, chain, holds_draw, progress.sets, survey, work.mixture, weights, work.logliks
    )
    choose_cell(progress, cells, core, work.logliks, survey.loglik[MAX_SURROGATES], state.flows[progress.era, index])
    progress.cycles += 1

    for model in range(MODELS):
        chances[model] = 0.0
    for cell in cells:
        if cell.model != RUNG:
            # Until the weights are known, a model learns at least from the chains that are kept in its cell.
            chances[cell.model] = cell.probability + (progress.stage != MEASURING and cell.model == before)
    add_draws(constants, state, survey, work.mixture, weights, chances, work.shares, work.mean_rates)
    if progress.stage == MEASURING:
        keep_draws(progress, state.sample, chain, survey, weights, chances)
        if rules.has_gene_tree:
            keep_topology(progress, state.sample, chain, work.mean_rates, chances, work.nodes)

    cell = cells[core.cell]
    rates, lane, core.power, core.holds_draw = state.plan.rung_rates, cell.lane, cell.power, cell.model != RUNG
    if core.holds_draw:
        chosen, threshold = 0, random.uniform(core)
        for draw in range(progress.sets * WIDTH):
            if threshold > 0 and weights[cell.model, draw] > 0:
                chosen = draw
            threshold -= weights[cell.model, draw]
        rates, lane = survey.rates[chosen // WIDTH], chosen % WIDTH
        for rate in range(2):
            core.log_rates[rate] = survey.log_rates[chosen // WIDTH, rate * WIDTH + lane]
        for branch in range(len(chain.branches)):
            chain.branches[branch].step = survey.steps[chosen // WIDTH, branch * WIDTH + lane]
    for branch in range(len(chain.branches)):
        chain.branches[branch].rate = rates[branch * WIDTH + lane]
    begin_sweeps(chain, rules.has_gene_tree * (SWEEPS if progress.stage == MEASURING else SETTLING_SWEEPS))
