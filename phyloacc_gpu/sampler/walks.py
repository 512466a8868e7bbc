"""Leading chains along the line of cells, for a guess at the evidence of each.

A walk would lose M0's explanation of a fast lineage, so a *keeper* stays in M0's cell. A copy of it walks out along a
bridge from its rates, while another chain returns from the far end. If they agree, the bridge is closed (closing.py).

A further chain may hold a *rival* explanation, and a bridge can start from only one. The way out gives a lower bound on
the Bayes factor against an explanation. So the one with the lower bound, which may be the stronger, walks next.
"""

import math

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.sampler.adaptation import dedicate_surrogates
from phyloacc_gpu.sampler.chain import copy_chain
from phyloacc_gpu.sampler.closing import close_bridge, judge_walk
from phyloacc_gpu.sampler.ladder import lay_cells
from phyloacc_gpu.sampler.sharing import ALIKE, distance_between
from phyloacc_gpu.sampler.spacing import space_bridges
from phyloacc_gpu.sampler.state import KEEPERS, NO_GAP, RIVALS, RUNG, WALKING, State
from phyloacc_gpu.sampler.wang_landau import guess_from_rises

WALKING_CHAINS = 3
"""The keeper, its copy and the one that returns. The others rest."""

BOUND_NOISE = 0.5
"""Two bounds of one explanation seldom differ by more than this share of the distance between the models."""


@inlined
def begin_walking(rules: Record, state: State) -> None:
    """The explanations are those of the chains whose gene trees most and least favour M0. The weaker walks first."""
    progress, cores, (rates, _, _, leads) = state.progress[0], state.chains.core, state.anchors
    best = worst = -1
    for chain in range(len(cores)):
        if cores[chain].cell == 0:
            best = chain if best < 0 or leads[chain] > leads[best] else best
            worst = chain if worst < 0 or leads[chain] < leads[worst] else worst
    has_bridge = progress.bridges[0] + progress.bridges[1] > 0
    has_rival = has_bridge and distance_between(state, rates[best, M0], rates[worst, M0]) > ALIKE
    if has_rival:
        dedicate_surrogates(state, rates[worst, M0], rates[best, M0])
    progress.stage, progress.keeper, progress.rival = WALKING, worst if has_rival else best, best
    progress.paces[KEEPERS] = progress.paces[RIVALS] = 1
    progress.bounds[RIVALS] = -math.inf if has_rival else math.inf
    _begin_walk(rules, state, rules.wants_evidence and not has_rival, True)


@inlined
def end_walking_round(rules: Record, state: State) -> bool:
    """True once the cells have their guess."""
    progress = state.progress[0]
    progress.rounds_left -= 1
    if progress.rounds_left:
        return False
    cells, bounds, paces = state.cells[: progress.cells], progress.bounds, progress.paces
    guess_from_rises(cells)
    bound, noise, slower = judge_walk(rules, progress, cells)
    bounds[KEEPERS], paces[KEEPERS] = bound, max(slower, paces[KEEPERS])
    has_ladder, is_rivals_turn = cells[len(cells) - 1].model == RUNG, bounds[RIVALS] < bound - noise
    cycles = WALKING_CHAINS * len(cells) * paces[RIVALS if is_rivals_turn else KEEPERS]
    has_time = bounds[RIVALS] == -math.inf or 2 * (progress.cycles + cycles) < rules.max_effort * progress.unit
    if has_ladder or not (rules.wants_evidence or (has_time and (is_rivals_turn or slower))):
        _end_walking(rules, state)
        return True
    if is_rivals_turn:
        progress.keeper, progress.rival = progress.rival, progress.keeper
        bounds[KEEPERS], bounds[RIVALS] = bounds[RIVALS], bounds[KEEPERS]
        paces[KEEPERS], paces[RIVALS] = paces[RIVALS], paces[KEEPERS]
    else:
        space_bridges(cells)
    _begin_walk(rules, state, rules.wants_evidence and bounds[KEEPERS] > -math.inf, is_rivals_turn)
    return False


@compiled
def _begin_walk(rules: Record, state: State, with_ladder: bool, is_even: bool) -> None:
    progress, cores = state.progress[0], state.chains.core
    lay_cells(rules, state, progress.keeper, with_ladder, is_even)
    progress.paces[KEEPERS] = 1 if with_ladder else progress.paces[KEEPERS]
    progress.rounds_left, holders = progress.paces[KEEPERS] * progress.cells, (progress.keeper, progress.rival)
    walker = returner = -1
    for chain, core in enumerate(cores):
        if chain not in holders:
            walker = chain if walker < 0 or core.cell < cores[walker].cell else walker
            returner = chain if returner < 0 or core.cell >= cores[returner].cell else returner
    copy_chain(state.chains, progress.keeper, state.chains, walker)
    has_bridge = progress.bridges[0] + progress.bridges[1] > 0
    for chain, core in enumerate(cores):
        core.is_returning = has_bridge and chain == returner != walker
        goes_out = chain == walker or (with_ladder and chain not in holders)
        core.goal = 0 if core.is_returning else progress.cells - 1 if goes_out else core.cell
        core.is_resting = core.is_light = not (chain == progress.keeper or core.is_returning or goes_out)
    progress.walker = walker


@inlined
def _end_walking(rules: Record, state: State) -> None:
    """A rival that cannot matter is dropped, as no bridge would bring its chain back."""
    progress, bounds, chains = state.progress[0], state.progress[0].bounds, state.chains
    if bounds[RIVALS] < bounds[KEEPERS] - rules.relative_se * abs(bounds[KEEPERS]):  # time ran out before its turn
        progress.closed_gap = NO_GAP
    margin = bounds[RIVALS] - bounds[KEEPERS] + rules.relative_se * abs(bounds[KEEPERS])
    if progress.closed_gap != NO_GAP or margin > BOUND_NOISE * (progress.distances[0] + progress.distances[1]):
        copy_chain(chains, progress.keeper, chains, progress.rival)
    if progress.closed_gap != NO_GAP:
        close_bridge(state)
    for core in chains.core:
        core.is_light &= not core.is_resting
        core.is_resting = core.is_returning = False
