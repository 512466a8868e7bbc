"""One step of a chain, in two halves around the likelihood. Every driver runs these same two functions."""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import IDLE, NONE
from phyloacc_gpu.model.priors import CONSERVED
from phyloacc_gpu.sampler import gene_moves, parameter_moves, random, state_moves
from phyloacc_gpu.sampler.chain import (
    FLIP,
    MOVES,
    RECOALESCE,
    REDRAW_CLADE,
    REGRAFT,
    SCALE_R1,
    SHIFT_PI,
    SLIDE,
    Chain,
)
from phyloacc_gpu.sampler.lengths import close_changes, mark_changed, update_clade
from phyloacc_gpu.sampler.state_prior import update_state_log_prior
from phyloacc_gpu.sampler.wang_landau import end_sweep, tempered


@inlined
def propose(chain: Chain) -> bool:
    """Change the sample until its request needs scoring. False when the round's sweeps are done."""
    core = chain.core
    if core.needs_full_score:
        _request_everything(chain)
        return True
    while core.sweeps_left > 0:
        if core.repeats_left == 0:
            core.move += 1
            if core.move == MOVES:
                end_sweep(chain)
                core.move = 0
            core.repeats_left = chain.rungs[core.rung].repeats[core.move]
            continue
        core.repeats_left -= 1
        if gene_moves.recoalesce(chain) if core.move == RECOALESCE else _try_other_move(chain):
            if chain.request.first_changed != NONE:
                return True
            _settle(chain, random.accepts(core, core.log_ratio))
    return False


@inlined
def decide(chain: Chain, loglik: NDArray[np.float64]) -> bool:
    """Keep or undo the proposal, given its log-likelihood per block of sites."""
    core = chain.core
    position = chain.rungs[core.rung].position
    gain = tempered(core, loglik, position) - tempered(core, core.loglik, position)
    core.not_finite += not math.isfinite(gain)
    if core.needs_full_score:
        keep, core.needs_full_score = True, False
        close_changes(chain, keep)
    else:
        keep = math.isfinite(gain) and random.accepts(core, core.log_ratio + gain)
        _settle(chain, keep)
    if keep:
        for block in range(core.blocks):
            core.loglik[block] = loglik[block]
    return keep


@compiled
def take_turn(chain: Chain, loglik: NDArray[np.float64], slot: int) -> None:
    """Between two batches of likelihoods: settle the last request, and make the next for the locus in `slot`."""
    if chain.request.locus != IDLE:
        decide(chain, loglik)
    chain.request.locus = slot if propose(chain) else IDLE


@compiled
def _request_everything(chain: Chain) -> None:
    update_state_log_prior(chain)
    update_clade(chain, len(chain.branches) - 1)
    for node in range(len(chain.edges)):
        mark_changed(chain, node)


@compiled
def _try_other_move(chain: Chain) -> bool:
    move = chain.core.move
    if move == REGRAFT:
        return gene_moves.regraft(chain)
    if move == SLIDE:
        return gene_moves.slide(chain)
    if move <= REDRAW_CLADE:
        clade = state_moves.draw_clade(chain) if move == REDRAW_CLADE else len(chain.branches) - 1
        return state_moves.redraw(chain, clade)
    if move == FLIP:
        return state_moves.flip(chain)
    if move == SHIFT_PI:
        return parameter_moves.shift_composition(chain)
    return parameter_moves.scale_rate(chain, move - SCALE_R1 + CONSERVED)


@compiled
def _settle(chain: Chain, keep: bool) -> None:
    move = chain.core.move
    close_changes(chain, keep)
    chain.core.accepted[move] += keep
    if keep:
        if move <= SLIDE:
            gene_moves.keep(chain)
    elif move <= SLIDE:
        gene_moves.undo(chain)
    elif move <= FLIP:
        state_moves.undo(chain)
    elif move == SHIFT_PI:
        parameter_moves.undo_composition(chain)
    else:
        parameter_moves.undo_rate(chain, move - SCALE_R1 + CONSERVED)
