"""Leading the chains along the line, for a first guess at the weights.

A walk would lose M0's explanation of a fast lineage, so a *keeper* stays in M0's cell. Another chain there may hold a
*rival* explanation, and a bridge can start from only one. So each gets a *trial*: a copy of its chain walks a bridge
from its own rates, which gives the Bayes factor against it alone. The stronger explanation keeps the bridge. Trials go
only away from M0, since a chain that walks towards it seldom finds a deep coalescence.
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
    has_bridge = progress.bridges[0] + progress.bridges[1] > 0
    has_rival = has_bridge and distance_between(state, rates[keeper, M0], rates[rival, M0]) > ALIKE
    progress.stage, progress.keeper, progress.rival = WALKING, keeper, rival if has_rival else keeper
    _begin_walk(rules, state, RIVALS_TRIAL if has_rival else LAST_WALK)


@inlined
def end_walking_round(rules: Record, state: State) -> bool:
    """True once the cells have their guess."""
    progress = state.progress[0]
    progress.rounds_left -= 1
    if progress.rounds_left:
        return False
    guess_from_rises(state.cells[: progress.cells])
    if progress.walk == LAST_WALK:
        state.chains.core[progress.rival].is_resting = False
        return True
    progress.trial_values[progress.walk] = state.cells[progress.cells - 1].guess
    if progress.walk == KEEPERS_TRIAL:
        _judge_trials(rules, state)
    _begin_walk(rules, state, progress.walk + 1)
    return False


@inlined
def _judge_trials(rules: Record, state: State) -> None:
    """The winner is the keeper. A loser that cannot matter is dropped, as no bridge would bring its chain back."""
    progress = state.progress[0]
    rivals, keepers = progress.trial_values[RIVALS_TRIAL], progress.trial_values[KEEPERS_TRIAL]
    if rivals < keepers:
        progress.keeper, progress.rival = progress.rival, progress.keeper
    allowed = rules.relative_se * min(abs(rivals), abs(keepers))
    if abs(rivals - keepers) + allowed > TRIAL_NOISE * (progress.distances[0] + progress.distances[1]):
        copy_chain(state.chains, progress.keeper, state.chains, progress.rival)
        progress.rival = progress.keeper


@compiled
def _begin_walk(rules: Record, state: State, walk: int) -> None:
    progress, cores = state.progress[0], state.chains.core
    holders, is_last = (progress.rival, progress.keeper), walk == LAST_WALK
    source = progress.rival if walk == RIVALS_TRIAL else progress.keeper
    lay_cells(rules, state, source, rules.wants_evidence and is_last)
    progress.walk, progress.rounds_left, walker = walk, progress.cells, -1
    if progress.rival != progress.keeper:
        for chain in range(len(cores)):
            if chain not in holders and (walker < 0 or cores[chain].cell <= cores[walker].cell):
                walker = chain
        copy_chain(state.chains, source, state.chains, walker)
    for chain, core in enumerate(cores):
        core.is_resting = chain in holders and chain != source
        if chain not in holders and (is_last or chain == walker):
            core.goal = 0 if 2 * core.cell >= progress.cells else progress.cells - 1
