"""The move between rungs, and the weights that keep a chain on all of them.

The chain's target is a weighted mixture over (model, rung). Rung `t` has the likelihood of the first `t` of the
sites: whole blocks, then a power of the next block. With one block, that is the likelihood to the power `t`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import MODELS, Chain
from phyloacc_gpu.sampler.draws import record_draw

NEGLIGIBLE = -25.0
"""Cells this many log units below the most probable one get probability 0."""


@inlined
def tempered(core: Record, loglik: NDArray[np.float64], position: float) -> float:
    total = position * core.deletion_loglik
    for block in range(core.blocks):
        total += min(max(position * core.blocks - block, 0.0), 1.0) * loglik[block]
    return total


@compiled
def end_sweep(chain: Chain) -> None:
    core = chain.core
    core.sweeps_left -= 1
    if core.dwell:
        _climb(chain)
        return
    _find_probabilities(chain)
    model = _draw_cell(chain)
    for index in range(core.rungs):
        rung = chain.rungs[index]
        for cell in range(MODELS):
            probability = rung.probability[cell]
            if probability > 0:
                rung.occupancy[cell] += probability
                rung.log_weight[cell] -= core.gain * probability / rung.share[cell]
    if core.rung == 0:
        for cell in range(MODELS):
            core.left_the_prior[cell] = True
    elif core.rung == core.rungs - 1 and core.is_recording:
        core.ascents[model] += core.left_the_prior[model]
        core.left_the_prior[model] = False
        record_draw(chain)


@inlined
def _climb(chain: Chain) -> None:
    """The first guess at the weights comes from one slow climb, by thermodynamic integration."""
    core, rungs = chain.core, chain.rungs
    here = tempered(core, core.loglik, rungs[core.rung].position)
    below, above = max(core.rung - 1, 0), min(core.rung + 1, core.rungs - 1)
    rungs[core.rung].rise_below += (here - tempered(core, core.loglik, rungs[below].position)) / core.dwell
    rungs[core.rung].rise_above += (tempered(core, core.loglik, rungs[above].position) - here) / core.dwell
    if core.sweeps_left % core.dwell == 0:
        core.rung = above


@inlined
def _find_probabilities(chain: Chain) -> None:
    core = chain.core
    largest = -math.inf
    for index in range(core.rungs):
        rung = chain.rungs[index]
        loglik = tempered(core, core.loglik, rung.position)
        for model in range(MODELS):
            rung.probability[model] = rung.log_weight[model] + core.state_log_prior[model] + loglik
            largest = max(largest, rung.probability[model])
    total = 0.0
    for index in range(core.rungs):
        rung = chain.rungs[index]
        for model in range(MODELS):
            relative = rung.probability[model] - largest
            rung.probability[model] = math.exp(relative) if relative > NEGLIGIBLE else 0.0
            total += rung.probability[model]
    for index in range(core.rungs):
        for model in range(MODELS):
            chain.rungs[index].probability[model] *= 1 / total


@inlined
def _draw_cell(chain: Chain) -> int:
    """Move to a rung drawn from its conditional distribution. Returns the model drawn with it."""
    threshold = random.uniform(chain.core)
    drawn = 0
    for index in range(chain.core.rungs):
        for model in range(MODELS):
            probability = chain.rungs[index].probability[model]
            if probability > 0 and threshold > 0:
                chain.core.rung, drawn = index, model
            threshold -= probability
    return drawn
