"""Extra care for fast lineages.

A model that forbids a lineage to accelerate has rival explanations of its substitutions: a path of background branches
from the root, or a coalescence far up the tree, often in the root's branch. No small step leads from one to the other.
So the *suspects*, the lineages with more substitutions than the conserved rate explains, get moves of their own. These
include a *vault* to such a depth and back. Once such a place has been found, chains also *jump*: they vault, and
let a new survey decide, so that the states can change along with the gene tree.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.sampler.chain import FOR_A_PATH, Chain
from phyloacc_gpu.sampler.constants import STAYS_BACKGROUND, STAYS_CONSERVED, TURNS_CONSERVED, Constants
from phyloacc_gpu.sampler.gene_moves import lineage_of
from phyloacc_gpu.sampler.state import RUNG, State

SUSPICIOUS = 3
"""A locus with so many extra moves is explored for longer, and scouted."""

USUAL = 1.5
"""A lineage is suspect beyond so many times its length at the conserved rate."""

DEEP_MEMORY = 0.9
"""A deep place is hard to find again, so earlier visits to one count for long."""

EXCESS_A_MOVE, MOST_MOVES = 1.5, 16
"""A tour has an extra move for so many substitutions in excess of the conserved rate."""

SHAPE_OF_UNIT_SPREAD, SHARPEST, ADDED_VARIANCE = 1.4, 15.0, 0.25
"""For aiming vaults. The log of a log-logistic variable has a standard deviation of 1.8 / shape, so they aim wide."""


@inlined
def _widest_surrogate(state: State) -> tuple[int, float]:
    """The first of M2's, and its r1."""
    index = 0
    while state.plan.surrogates[index].model != M2:
        index += 1
    return index, math.exp(state.plan.surrogates[index].middle[0])


@inlined
def give_scouts_states(state: State, chain: Chain) -> None:
    """Background in the root and the fast branches that join it, and along a path to all others if it scouts for one.

    Its gene tree then comes to suit that explanation, which a survey of any other gene tree might never favour. The
    chain holds these states as its draw, since no surrogate may propose them yet.
    """
    (index, r1), branches = _widest_surrogate(state), chain.branches
    branches[len(branches) - 1].rate = 1.0
    for branch in range(len(branches) - 2, -1, -1):
        is_reached = chain.core.scouting == FOR_A_PATH or branches[branches[branch].parent].rate == 1
        branches[branch].rate = 1.0 if is_reached and state.plan.references[index, branch] > (1 + r1) / 2 else r1
    for branch in range(len(branches) - 1):
        parent = branches[branches[branch].parent]
        parent.rate = 1.0 if branches[branch].rate == 1 else parent.rate
    chain.core.log_rates[0], chain.steps[len(branches) - 1] = math.log(r1), STAYS_BACKGROUND
    for index, branch in enumerate(branches[:-1]):
        conserved = TURNS_CONSERVED if branches[branch.parent].rate == 1 else STAYS_CONSERVED
        chain.steps[index] = STAYS_BACKGROUND if branch.rate == 1 else conserved


@inlined
def holds_a_path(branches: NDArray[np.void]) -> bool:
    """Whether a chain's background reaches beyond the children of the root."""
    verdict = False
    for branch in branches[:-1]:
        verdict |= branch.rate == 1 and branch.parent != len(branches) - 1
    return verdict


@compiled
def name_suspects(constants: Constants, state: State, memory: float) -> None:
    """From the lengths that the chains give the lineages, and from the times that they were found deep.

    Chance excesses add up on a large tree. So a locus that M0 seems to fit best is suspicious only if one lineage
    passes what the longest of so many waits to coalesce would give it. Of n waits, that is about log(n) means.
    """
    chains, r1 = state.chains, _widest_surrogate(state)[1]
    sites, wait = chains.core[0].sites, chains.core[0].typical_wait
    by_chance = max(math.log(len(constants.species)) - USUAL, 0.0) * r1 * wait * sites
    suspicion = jumps = largest = 0.0
    for branch in range(len(constants.species)):
        lineage = state.lineages[branch]
        if lineage.cycles > 0:
            usual = USUAL * r1 * (lineage.time / lineage.cycles + wait)
            excess = max(lineage.length / lineage.cycles - usual, 0.0) * sites
            suspicion, largest = suspicion + excess, max(largest, excess)
        jumps += (lineage.times_deep > 0.5) * lineage.times_deep
        for side in range(2):
            _aim_vaults(chains.branches[:, branch], side, DEEP_MEMORY if side else memory)
        for copy in chains.branches[:, branch]:
            copy.suspicion, copy.jumps = suspicion, jumps
        lineage.cycles *= memory
        lineage.length, lineage.time = memory * lineage.length, memory * lineage.time
        lineage.times_deep *= DEEP_MEMORY
    is_real = largest > by_chance + EXCESS_A_MOVE
    for cell in state.cells[: state.progress[0].cells]:
        is_real |= cell.model != RUNG and cell.guess > state.cells[0].guess
    most_moves = MOST_MOVES if is_real else SUSPICIOUS - 1
    for core in chains.core:
        core.extra_moves = min(int(suspicion / EXCESS_A_MOVE), most_moves)


@inlined
def _aim_vaults(copies: NDArray[np.void], side: int, memory: float) -> None:
    """`copies` has one branch's record in each chain. Few visits understate the spread, so one wide one is added."""
    visits = total = squares = 0.0
    for copy in copies:
        sums = copy.hazard_sums[side]
        visits, total, squares = visits + sums[0], total + sums[1], squares + sums[2]
        for power in range(3):
            sums[power] *= memory
    for copy in copies:
        copy.usual_hazards[side] = 0.0
        if visits > 0.5:
            variance = (max(squares - total * total / visits, 0.0) + ADDED_VARIANCE) / (visits + 1)
            copy.usual_hazards[side] = math.exp(total / visits)
            copy.hazard_shapes[side] = min(max(SHAPE_OF_UNIT_SPREAD / math.sqrt(variance), 1.0), SHARPEST)


@compiled
def watch_lineages(species: NDArray[np.void], chain: Chain, lineages: NDArray[np.void]) -> int:
    """Returns the most suspect branch whose lineage is deep, or -1."""
    found, largest, below, root = -1, 0.0, 0.0, len(species) - 1
    for branch in range(root):
        excess, below = chain.branches[branch].suspicion - below, chain.branches[branch].suspicion
        if species[branch].may_be_fast[M2] and species[branch].parent != root:
            node = lineage_of(chain, branch)
            joint = chain.edges[node].parent
            lineages[branch].cycles += 1
            own, start = chain.branches[branch], chain.branches[chain.genes[node].branch]
            if chain.genes[node].branch < own.gate:  # a short branch's lineage often starts in a long one above it
                lineages[branch].length += chain.edges[node].length
                lineages[branch].time += max(own.top - own.bottom, start.top - start.bottom)
                if chain.genes[joint].branch >= start.gate and excess > max(largest, EXCESS_A_MOVE):
                    found, largest = branch, excess
    if found >= 0:
        lineages[found].times_deep += 1
    return found
