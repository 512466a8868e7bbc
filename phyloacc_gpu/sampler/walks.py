"""Leading the chains along the line, for a first guess at the weights.

A walk would lose M0's explanation of a fast lineage, so a *keeper* stays in M0's cell. Another chain there may hold a
*rival* explanation, and a bridge can start from only one. So each gets a *trial*: a copy of its chain walks a bridge
from its own rates, which gives the Bayes factor against it alone. The stronger explanation keeps the bridge.
"""

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.sampler.chain import copy_chain
from phyloacc_gpu.sampler.ladder import lay_cells
from phyloacc_gpu.sampler.sharing import ALIKE, distance_between
from phyloacc_gpu.sampler.state import WALKING, State
from phyloacc_gpu.sampler.wang_landau import guess_from_rises

RIVALS_TRIAL, KEEPERS_TRIAL, LAST_WALK = range(3)

TRIAL_NOISE = 0.5
"""Two trials of one explanation seldom differ by more than this share of the distance between the models."""


@inlined
def begin_walking(rules: Record, state: State) -> None:
    """At first the keeper is the chain whose gene tree most favours M0, and its rival the one whose tree least does."""
    progress, cores, (rates, _, _, leads) = state.progress[0], state.chains.core, state.anchors
    keeper = rival = -1
    for chain in range(len(cores)):
        if cores[chain].cell == 0:
            keeper = chain if keeper < 0 or leads[chain] > leads[keeper] else keeper
            rival = chain if rival < 0 or leads[chain] < leads[rival] else rival
    progress.stage, progress.keeper, progress.rival = WALKING, keeper, rival
    has_bridge = progress.bridges[0] + progress.bridges[1] > 0
    has_rival = has_bridge and distance_between(state, rates[keeper, M0], rates[rival, M0]) > ALIKE
    _begin_walk(rules, state, RIVALS_TRIAL if has_rival else LAST_WALK, rival if has_rival else keeper)


@inlined
def end_walking_round(rules: Record, state: State) -> bool:
    """True once the cells have their guess."""
    progress = state.progress[0]
    progress.rounds_left -= 1
    if progress.rounds_left:
        return False
    guess_from_rises(state.cells[: progress.cells])
    if progress.walk == RIVALS_TRIAL:
        progress.rival_guess = state.cells[progress.cells - 1].guess
    elif progress.walk == LAST_WALK or (_keeper_wins(rules, state) and not rules.wants_evidence):
        return True
    _begin_walk(rules, state, progress.walk + 1, progress.keeper)
    return False


@inlined
def _keeper_wins(rules: Record, state: State) -> bool:
    """If not, the two change roles. A loser that cannot matter is dropped, as no bridge would bring its chain back."""
    progress = state.progress[0]
    guess, rival_guess = state.cells[progress.cells - 1].guess, progress.rival_guess
    state.chains.core[progress.rival].is_resting = False
    if rival_guess < guess:
        progress.keeper, progress.rival = progress.rival, progress.keeper
    allowed = rules.relative_se * min(abs(guess), abs(rival_guess))
    if abs(guess - rival_guess) + allowed > TRIAL_NOISE * (progress.distances[0] + progress.distances[1]):
        copy_chain(state.chains, progress.keeper, progress.rival)
    return not rival_guess < guess


@compiled
def _begin_walk(rules: Record, state: State, walk: int, anchor: int) -> None:
    progress, cores, is_trial = state.progress[0], state.chains.core, walk != LAST_WALK
    lay_cells(rules, state, anchor, rules.wants_evidence and not is_trial)
    progress.walk, progress.rounds_left, lowest = walk, progress.cells, -1
    if is_trial:
        for chain in range(len(cores)):
            if chain not in (progress.keeper, progress.rival) and (
                lowest < 0 or cores[chain].cell < cores[lowest].cell
            ):
                lowest = chain
        copy_chain(state.chains, anchor, lowest)
    for chain, core in enumerate(cores):
        stays = chain == progress.keeper or (is_trial and chain == progress.rival)
        core.is_resting = is_trial and stays and chain != anchor
        core.goal = 0 if stays or 2 * core.cell >= progress.cells else progress.cells - 1
