"""What a locus's chains do from round to round.

An *attempt* explores, with each chain kept in one model's cell while the surrogates adapt. It then lays rungs where the
models' gene trees differ, walks along them for a guess at the evidence, and measures until the errors are small.
If that promises to take long, a new attempt starts from what this one has found.
"""

import math

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler import keeping
from phyloacc_gpu.sampler.adaptation import adapt, add_surrogate
from phyloacc_gpu.sampler.chain import FOR_A_PATH, FOR_DEPTH, chain_in
from phyloacc_gpu.sampler.constants import MODELS, Constants
from phyloacc_gpu.sampler.evidence import estimate
from phyloacc_gpu.sampler.ladder import bridge_sizes, lay_cells
from phyloacc_gpu.sampler.leaps import SUSPICIOUS, holds_a_path, name_suspects
from phyloacc_gpu.sampler.lengths import take_held_rates
from phyloacc_gpu.sampler.sharing import share_references
from phyloacc_gpu.sampler.state import DONE, ERAS, EXPLORING, MEASURING, NO_GAP, RUNG, WALKING, State
from phyloacc_gpu.sampler.stopping import MIN_VISITS, still_needed
from phyloacc_gpu.sampler.survey import MAX_SURROGATES
from phyloacc_gpu.sampler.walks import begin_walking, end_walking_round
from phyloacc_gpu.sampler.wang_landau import fade_sums, guess_from_rises

ST_STEPS, GT_STEPS, SUSPICIOUS_STEPS = 3, 5, 16
"""How often the surrogates are adapted while exploring."""
MOST_DOUBLINGS = 4
"""Each new attempt explores for twice as many rounds in a step, up to so many times."""
FIRST_DROP = 3
"""From this step on, a surrogate that has proved needless is dropped."""
SCOUTING_STEPS = (3, 4, 5, 6)
"""In these, M0's chains look for its rival explanations."""

GUESS_MEMORY, EXPLORING_MEMORY, MEASURING_MEMORY = 0.8, 0.4, 0.7
"""What earlier rounds count for after each adaptation: in the first guess, and in naming suspects in the two stages."""

ST_ERA, GT_ERA = 4, 8
"""The cycles of the first eras. The errors are first estimated after four eras."""

PATIENCE, GROWTH = 1.5, 3
"""The first attempt measures for at least so many units of effort, and each later one so many times as long."""

HOPELESS = 25
"""An attempt that must go on for so many times as long ends, even if nothing is known to be wrong with it."""

WRONG_GUESS = 3.0
"""In log units, between neighbouring cells. The flows then say so little that a fresh start with their guess pays."""

STICKY = 0.4
"""A model gets one more surrogate if, on average, one draw takes this part of a cycle's weight."""


@inlined
def begin_attempt(rules: Record, state: State) -> None:
    """Each other model gets one chain. M0 gets the rest, and with them the gene tree that most favours it."""
    progress, cores, leads = state.progress[0], state.chains.core, state.anchors.leads
    progress.bridges[0] = progress.bridges[1] = progress.keeper = 0
    progress.walk_errors[0], progress.walk_errors[1], progress.closed_gap = 0.0, 0.0, NO_GAP
    lay_cells(rules, state, 0, False, True)
    for chain, core in enumerate(cores):
        core.goal = state.anchors.stays[chain] = 0
        progress.keeper = chain if leads[chain] > leads[progress.keeper] else progress.keeper
    progress.keeps_a_path = progress.attempt > 0 and holds_a_path(state.chains.branches[progress.keeper])
    for cell in range(1, 2 + rules.has_targets):
        chosen, best = -1, (False, -math.inf)
        for chain, core in enumerate(cores):
            merit = core.cell == cell, -leads[chain]
            if chain != progress.keeper and core.goal == 0 and merit >= best:
                chosen, best = chain, merit
        cores[chosen].goal = cell
    for core in cores:
        core.cell, core.holds_draw = core.goal, core.holds_draw and core.cell == core.goal
    progress.stage, progress.explored, progress.wasted = EXPLORING, 0, 0


@compiled
def end_round(constants: Constants, state: State, scratch: Doubles) -> None:
    progress, rules, cores = state.progress[0], constants.rules[0], state.chains.core
    for core in cores:
        if core.not_finite:
            progress.stage = DONE
    if progress.stage == EXPLORING:
        _end_exploring_round(constants, state)
    elif progress.stage == WALKING:
        if end_walking_round(rules, state):
            _begin_measuring(rules, state)
    elif progress.stage == MEASURING and progress.cycles >= progress.era_end:
        _end_era(constants, state, scratch)


@inlined
def _end_exploring_round(constants: Constants, state: State) -> None:
    progress, rules, cores = state.progress[0], constants.rules[0], state.chains.core
    cells, stride = state.cells[: progress.cells], 1 << min(progress.attempt, MOST_DOUBLINGS)
    progress.explored += 1
    guess_from_rises(cells)
    if progress.explored % stride:
        return
    steps = progress.explored // stride
    adapt(constants, state, steps >= FIRST_DROP)
    share_references(state)
    if rules.has_gene_tree:
        name_suspects(constants, state, EXPLORING_MEMORY)
    is_suspicious = cores[0].extra_moves >= SUSPICIOUS
    _send_scouts(progress, cores, is_suspicious and steps in SCOUTING_STEPS)
    last_step = SUSPICIOUS_STEPS if is_suspicious else GT_STEPS if rules.has_gene_tree else ST_STEPS
    if steps < last_step:
        fade_sums(cells, 0.0 if steps < last_step // 2 else GUESS_MEMORY)  # the first half is burn-in
        return
    if rules.has_gene_tree:
        progress.bridges[0], progress.bridges[1] = bridge_sizes(progress, cells)
    if rules.has_gene_tree and (progress.bridges[0] or progress.bridges[1] or rules.wants_evidence):
        begin_walking(rules, state)
    else:
        _begin_measuring(rules, state)


@inlined
def _send_scouts(progress: Record, cores: Record, is_time: bool) -> None:
    """The keeper and one more of M0's chains, so that every attempt has both kinds of explanation."""
    own, other = (0, FOR_DEPTH) if progress.keeps_a_path else (FOR_DEPTH, FOR_A_PATH)
    for chain, core in enumerate(cores):
        core.scouting = 0
        if is_time and chain == progress.keeper:
            core.scouting = own
        elif is_time and core.cell == 0:
            core.scouting, other = other, 0


@compiled
def _begin_measuring(rules: Record, state: State) -> None:
    progress = state.progress[0]
    progress.stage, progress.attempt_start, progress.era = MEASURING, progress.cycles, 0
    open_cells = progress.cells
    for gap in range(MODELS - 1):
        open_cells -= (gap == progress.closed_gap) * progress.bridges[gap]
        progress.passages[gap, 0] = progress.passages[gap, 1] = 0.0
    for core in state.chains.core:
        core.last_model = RUNG
    cycles = max(GT_ERA, MIN_VISITS * open_cells) if rules.has_gene_tree else ST_ERA
    progress.era_cycles = math.ceil(cycles / len(state.chains.core)) * len(state.chains.core)
    progress.era_end = progress.cycles + progress.era_cycles
    keeping.clear(progress, state.sample)
    fade_sums(state.cells[: progress.cells], 0.0)
    _move_eras(state.flows, progress.cells, 0)


@compiled
def _move_eras(flows: Doubles, cells: int, kept: int) -> None:
    """Join the eras in pairs into the first `kept`, and empty the rest."""
    for era in range(ERAS):
        for chain in range(flows.shape[1]):
            for cell in range(cells):
                for column in range(flows.shape[3]):
                    pair = (
                        flows[2 * era, chain, cell, column] + flows[2 * era + 1, chain, cell, column]
                        if era < kept
                        else 0.0
                    )
                    flows[era, chain, cell, column] = pair


@inlined
def _end_era(constants: Constants, state: State, scratch: Doubles) -> None:
    progress, rules = state.progress[0], constants.rules[0]
    cells, cap = state.cells[: progress.cells], math.ceil(rules.max_effort * progress.unit)
    progress.era += 1
    if progress.era >= ERAS // 2:
        estimate(progress, cells, state.flows[: progress.era], scratch)
        shortfall, least = still_needed(rules, state, cap)
        spent = progress.cycles - progress.attempt_start
        has_time = cap - progress.cycles > max(GROWTH * spent, progress.cycles)
        if shortfall > 2 and has_time and spent >= 2 * progress.wasted and _largest_correction(cells) > WRONG_GUESS:
            _guess_again(rules, state)
            return
        progress.is_precise = shortfall <= 1 and spent >= least
        if progress.cycles >= cap or (progress.is_precise and progress.cycles >= rules.min_effort * progress.unit):
            progress.stage = DONE
            return
        is_slow = shortfall > GROWTH and spent >= PATIENCE * progress.unit * GROWTH**progress.attempt
        if is_slow and has_time and (shortfall > HOPELESS or _could_do_better(rules, state)):
            _try_again(constants, state)
            return
    if progress.era == ERAS:
        adapt(constants, state, False)
        share_references(state)
        if rules.has_gene_tree:
            name_suspects(constants, state, MEASURING_MEMORY)
        progress.era, progress.era_cycles = ERAS // 2, 2 * progress.era_cycles
        _move_eras(state.flows, progress.cells, progress.era)
    progress.era_end = min(progress.cycles + progress.era_cycles, cap)


@inlined
def _largest_correction(cells: Record) -> float:
    largest = 0.0
    for index in range(1, len(cells)):
        largest = max(largest, abs(cells[index].correction - cells[index - 1].correction))
    return largest


@inlined
def _guess_again(rules: Record, state: State) -> None:
    """Flows under one guess cannot be pooled with those under another, so the measuring starts again."""
    progress = state.progress[0]
    progress.wasted = progress.cycles - progress.attempt_start
    for cell in state.cells[: progress.cells]:
        cell.guess += cell.correction
        cell.log_weight = math.log(cell.share) - cell.guess
    for core in state.chains.core:
        core.jump_stage = -abs(core.jump_stage)  # which undoes a jump that was made under the old weights
    _begin_measuring(rules, state)


@inlined
def _could_do_better(rules: Record, state: State) -> bool:
    """With twice the rungs, or with another surrogate."""
    progress = state.progress[0]
    cells = state.cells[: progress.cells]
    first, second = bridge_sizes(progress, cells)
    verdict = rules.has_gene_tree and first + second > 2 * (progress.bridges[0] + progress.bridges[1]) + 1
    for cell in cells:
        if cell.model != RUNG:
            verdict |= progress.heaviest[cell.model] > STICKY * progress.mass[cell.model]
    return verdict


@inlined
def _try_again(constants: Constants, state: State) -> None:
    progress, cores = state.progress[0], state.chains.core
    progress.attempt += 1
    adapt(constants, state, False)
    for index in range(len(cores)):
        model = state.cells[cores[index].cell].model
        if (
            model != RUNG
            and progress.sets < MAX_SURROGATES
            and progress.heaviest[model] > STICKY * progress.mass[model]
        ):
            progress.heaviest[model] = 0.0
            take_held_rates(chain_in(state.chains, index))
            for branch in range(state.plan.references.shape[1]):
                state.plan.references[progress.sets, branch] = state.chains.branches[index, branch].rate
            add_surrogate(constants, state, model, math.exp(cores[index].log_rates[0]))
    begin_attempt(constants.rules[0], state)
