"""What a chain makes of a survey: it counts it, chooses a cell, and takes that cell's rates into its next tours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.lanes import WIDTH, aligned
from phyloacc_gpu.sampler import gene_moves, random
from phyloacc_gpu.sampler.adaptation import add_draws
from phyloacc_gpu.sampler.anchors import count_stay
from phyloacc_gpu.sampler.chain import FOR_A_PATH, VAULT, Chain, chain_in
from phyloacc_gpu.sampler.composition import count_step
from phyloacc_gpu.sampler.constants import MODELS, Constants
from phyloacc_gpu.sampler.digest import STEPS_A_WORD, Digest, step_in
from phyloacc_gpu.sampler.evidence import COLUMNS
from phyloacc_gpu.sampler.keeping import keep_draws, keep_topology
from phyloacc_gpu.sampler.leaps import SUSPICIOUS, give_scouts_states, watch_lineages
from phyloacc_gpu.sampler.lengths import close_changes, take_held_rates
from phyloacc_gpu.sampler.root_move import switch_root
from phyloacc_gpu.sampler.state import EXPLORING, KEEPERS, MEASURING, QUANTITIES, RUNG, STAGES, WALKING, State
from phyloacc_gpu.sampler.step import begin_tours
from phyloacc_gpu.sampler.wang_landau import choose_cell, count_jump, count_visit, find_probabilities, weigh_cells

TOURS, LIGHT_TOURS, SETTLING_TOURS = 2, 1, 4
"""In a cycle. Gene trees need more while they settle, before the measuring."""

LIGHT_EFFORT = 1 / 3
"""About what a light cycle costs while measuring, beside one with a survey."""

JUMP_SHARE = 0.7
"""Of the cycles of a locus with deep lineages, those that a jump follows."""


class Tally(NamedTuple):
    """Scratch space."""

    chances: Doubles
    mean_rates: Floats
    nodes: NDArray[np.uint16]
    flows: Doubles


def new_tally(branches: int, cells: int) -> Tally:
    return Tally(
        np.zeros(MODELS),
        aligned(MODELS, branches),
        np.zeros((3, branches), np.uint16),
        np.zeros((3, max(cells, QUANTITIES), COLUMNS)),
    )


@compiled
def take_survey(constants: Constants, state: State, index: int, digest: Digest, work: Tally) -> None:
    progress, chain, rules = state.progress[0], chain_in(state.chains, index), constants.rules[0]
    core, cells, is_free = chain.core, state.cells[: progress.cells], progress.stage == MEASURING
    if core.is_resting:
        return
    has_jumped, stage = core.jump_stage != 0, progress.stage + STAGES * progress.attempt
    weigh_cells(cells, core, digest.sheets[0].logliks[:], digest.rungs, is_free)
    progress.cycles += LIGHT_EFFORT if core.is_light and is_free else 1.0
    if has_jumped and is_free and core.jump_stage == stage:
        count_jump(cells, core, state.flows[progress.era, index])
    elif not has_jumped:
        core.guessed_loglik = count_visit(progress, cells, core, state.flows[progress.era, index])
        if not core.is_light:
            _learn(constants, state, index, digest, work)
    core.tried_composition = core.old_composition  # so that no step counts twice
    loglik = find_probabilities(cells, False) if is_free else cells[core.cell].loglik

    log_ratio = 0.0 if core.stays_shallow else core.jump_log_ratio + loglik
    if has_jumped and not (core.jump_stage == stage and random.accepts(core, log_ratio)):
        gene_moves.undo(chain, True)
    else:
        before = core.cell
        if is_free:
            choose_cell(cells, core)
        elif progress.stage == WALKING and (progress.rounds_left - 1) % progress.paces[KEEPERS] == 0:
            core.cell += (core.cell < core.goal) - (core.cell > core.goal)
        state.anchors.stays[index] *= core.cell == before and not core.scouting
        _take_rates(state, chain, digest, rules.has_gene_tree)
    core.jump_stage, core.stays_shallow = (
        0,
        progress.stage == EXPLORING and (core.cell > 0 or core.scouting == FOR_A_PATH),
    )
    if rules.has_gene_tree and not has_jumped and _jump(constants, state, chain):
        core.jump_stage, core.jump_log_ratio = stage, core.log_ratio - loglik
    else:
        here = cells[core.cell]  # where both kinds of cycle reach it, they take turns
        core.is_light = here.is_inner or (is_free and here.is_light and not core.is_light)
        if rules.has_gene_tree and core.holds_draw and not core.scouting:
            switch_root(constants, state.plan.deletions, chain, here.model)
    tours = (LIGHT_TOURS if core.is_light else TOURS) if is_free else SETTLING_TOURS
    begin_tours(chain, tours if rules.has_gene_tree and not core.jump_stage else 0)


@inlined
def _learn(constants: Constants, state: State, own: int, digest: Digest, work: Tally) -> None:
    progress, chances, chain = state.progress[0], work.chances, chain_in(state.chains, own)
    for model in range(MODELS):
        chances[model] = 0.0
    for index in range(progress.cells):
        cell = state.cells[index]
        if cell.model != RUNG:
            # Until the weights are known, a model learns at least from the chains that are kept in its cell.
            chances[cell.model] = cell.probability + (progress.stage != MEASURING and index == chain.core.cell)
    add_draws(state, digest, chances)
    if constants.rules[0].has_gene_tree:
        _find_mean_rates(state, digest, work.mean_rates)
        count_stay(state, own, digest.sheets[0].logliks[:], work.mean_rates)
    if progress.stage == MEASURING:
        keep_draws(progress, state.sample, chain, digest, chances)
        if constants.rules[0].has_gene_tree:
            count_step(constants.spectra, chain.core, chances, state.sample.composition_sums)
            keep_topology(progress, state.sample, chain, work.mean_rates, chances, work.nodes)


@inlined
def _find_mean_rates(state: State, digest: Digest, mean_rates: Floats) -> None:
    """Each model's, given the gene tree."""
    for model in range(MODELS):
        for branch in range(mean_rates.shape[1]):
            mean_rates[model, branch] = 0.0
    for own in range(state.progress[0].sets):
        for branch in range(mean_rates.shape[1]):
            mean_rates[state.plan.surrogates[own].model, branch] += digest.rates[own, branch]


@inlined
def _take_rates(state: State, chain: Chain, digest: Digest, has_tours: bool) -> None:
    """Those of its rung, or of one of its model's draws."""
    core, branches, cell = chain.core, chain.branches, state.cells[chain.core.cell]
    core.power, core.holds_draw = cell.power, cell.model != RUNG
    if core.holds_draw:
        chosen, threshold = 0, random.uniform(core)
        for draw in range(state.progress[0].sets * WIDTH):
            weight = digest.sheets[draw // WIDTH].weights[cell.model * WIDTH + draw % WIDTH]
            chosen = draw if threshold > 0 and weight > 0 else chosen
            threshold -= weight
        index, lane = chosen // WIDTH, chosen % WIDTH
        for rate in range(2):
            core.log_rates[rate] = digest.sheets[index].log_rates[rate * WIDTH + lane]
        for branch in range(len(branches)):
            chain.steps[branch] = step_in(digest.steps[index, branch // STEPS_A_WORD, lane], branch)
        if has_tours:
            take_held_rates(chain)
    else:
        for branch in range(len(branches)):
            branches[branch].rate = state.plan.rung_rates[branch * WIDTH + cell.lane]
    if core.scouting:
        give_scouts_states(state, chain)


@inlined
def _jump(constants: Constants, state: State, chain: Chain) -> bool:
    """While exploring, a deep suspect tries to come back. While measuring, those that were deep go both ways."""
    core, progress, branches = chain.core, state.progress[0], chain.branches
    branch = -1
    has_toured = progress.cycles > len(state.chains.core)
    if (progress.stage == EXPLORING and has_toured) or core.extra_moves >= SUSPICIOUS:
        branch = watch_lineages(constants.species, chain, state.lineages)
    if progress.stage == MEASURING:
        branch, threshold = -1, random.uniform(core) / JUMP_SHARE * branches[len(branches) - 1].jumps
        for index in range(len(branches) - 1, -1, -1):
            branch = index if threshold < branches[index].jumps else branch
    if branch < 0 or progress.stage == WALKING or core.scouting:
        return False
    gene_moves.aim_at(chain, branch)
    core.move = VAULT
    has_moved = core.node != chain.request.root and gene_moves.move_lineage(chain)
    close_changes(chain, has_moved)
    return has_moved
