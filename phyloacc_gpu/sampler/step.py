"""One step of a chain, in two halves around the likelihood. Every driver runs these same two functions.

A tour moves each lineage once, going through the species tree in order, and up each branch. A move leaves its
lineage's place in that order as it was, so the order biases nothing, and successive moves lie close together. Before
each tour, the suspects (leaps.py) get extra moves.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import gene_moves, random
from phyloacc_gpu.sampler.chain import FOR_DEPTH, LEAP, RECOALESCE, SCORE_AFRESH, SHIFT_PI, SLIDE, VAULT, Chain
from phyloacc_gpu.sampler.lengths import close_changes, mark_changed, update_all_lengths

COMPOSITION_STEP = 2.0
"""In standard deviations of pi's posterior."""

TOUR_MOVES, SUSPECT_MOVES, SCOUT_MOVES = (0.15, 0.02, 0.0), (0.2, 0.16, 0.24), (0.2, 0.3, 0.45)
"""The shares of slides, leaps and vaults. The rest are recoalescences."""

SCOUTING = 4
"""A scout makes so many times the extra moves."""

BEFORE_THE_FIRST_MOVE = -1


@inlined
def begin_tours(chain: Chain, tours: int) -> None:
    """Under the rates that the branches have now."""
    chain.core.tours_left, chain.core.move = tours, BEFORE_THE_FIRST_MOVE


@compiled
def propose(chain: Chain, composition_log_prior: NDArray[np.float64]) -> bool:
    """Change the sample until its request needs scoring. False when the tours are done."""
    core = chain.core
    if core.tours_left == 0:
        return False
    if core.move == BEFORE_THE_FIRST_MOVE:
        core.move, core.cursor, core.extras_left = SCORE_AFRESH, NONE, core.extra_moves
        update_all_lengths(chain)
        return True
    if core.move == SCORE_AFRESH and _shift_composition(chain, composition_log_prior):
        return True
    while True:
        if core.extras_left:
            core.extras_left -= 1
            gene_moves.aim_at(chain, _draw_suspect(chain))
            core.move = _draw_move(chain, SCOUT_MOVES if core.scouting == FOR_DEPTH else SUSPECT_MOVES)
        else:
            core.node = core.cursor = _next_lineage(chain)
            core.move = _draw_move(chain, TOUR_MOVES)
            if core.node == chain.request.root:  # the last coalescence of the last branch
                core.tours_left, core.cursor = core.tours_left - 1, NONE
                if core.tours_left == 0:
                    return False
                core.extras_left = core.extra_moves * (SCOUTING if core.scouting == FOR_DEPTH else 1)
        if core.node != chain.request.root and gene_moves.move_lineage(chain):
            return True


@compiled
def decide(chain: Chain, loglik: NDArray[np.float64]) -> bool:
    """Keep or undo the proposal, given its log-likelihood per block of sites."""
    core = chain.core
    gain = 0.0
    for block in range(core.blocks):
        gain += power_of_block(core.power, block, core.blocks) * (loglik[block] - core.loglik[block])
    core.not_finite += not math.isfinite(gain)
    if core.move == SHIFT_PI:
        core.composition_gain = gain
    keep = core.move == SCORE_AFRESH or random.accepts(core, core.log_ratio + gain)
    close_changes(chain, keep)
    if keep:
        for block in range(core.blocks):
            core.loglik[block] = loglik[block]
    elif core.move == SHIFT_PI:
        chain.request.composition = core.old_composition
    else:
        gene_moves.undo(chain, True)
    return keep


@inlined
def power_of_block(power: float, block: int, blocks: int) -> float:
    """The first `power` of the sites count: whole blocks, and then a power of the next one."""
    return min(max(power * blocks - block, 0.0), 1.0)


@inlined
def _draw_move(chain: Chain, shares: tuple[float, float, float]) -> int:
    threshold, (slides, leaps, vaults) = random.uniform(chain.core), shares
    if threshold < slides:
        return SLIDE
    if chain.core.stays_shallow or threshold >= slides + leaps + vaults:
        return RECOALESCE
    return LEAP if threshold < slides + leaps else VAULT


@inlined
def _draw_suspect(chain: Chain) -> int:
    branch, threshold = 0, random.uniform(chain.core) * chain.branches[len(chain.branches) - 1].suspicion
    while chain.branches[branch].suspicion < threshold:
        branch += 1
    return branch


@inlined
def _next_lineage(chain: Chain) -> int:
    node, index = chain.core.cursor, -1
    if node != NONE:
        node, index = chain.genes[node].next_event, chain.genes[node].branch
    while node == NONE:
        index += 1
        branch = chain.branches[index]
        node = branch.first_event if branch.tip == NONE else branch.tip
    return node


@inlined
def _shift_composition(chain: Chain, log_prior: NDArray[np.float64]) -> bool:
    core, request = chain.core, chain.request
    spread = 0.5 / math.sqrt(core.composition_prior_sites + core.sites * core.power)
    step = max(COMPOSITION_STEP * spread * len(log_prior), 2.0) * random.stride(core)
    composition = request.composition + int(step + math.copysign(0.5, step))
    if not 0 <= composition < len(log_prior):
        return False
    core.move, core.log_ratio = SHIFT_PI, log_prior[composition] - log_prior[request.composition]
    core.old_composition, core.tried_composition, request.composition = request.composition, composition, composition
    for node in range(len(chain.edges)):
        mark_changed(chain, node)
    return True
