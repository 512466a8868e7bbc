"""Where a bridge of rungs leaves each model.

A chain stays long in a model's cell if its gene tree suits no rung. So each cycle counts for as many as the chain has
stayed, and a model's mean rates, its *anchor*, go to the explanation that most needs a way out.
"""

import math

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.model.hypotheses import M0, M2
from phyloacc_gpu.sampler.constants import MODELS
from phyloacc_gpu.sampler.state import RUNG, Anchors, State


@inlined
def clear(anchors: Anchors) -> None:
    for chain in range(len(anchors.stays)):
        anchors.stays[chain] = 0
    for model in range(MODELS):
        anchors.weights[model] = 0.0
        for branch in range(anchors.rates.shape[1]):
            anchors.rates[model, branch] = 1.0


@inlined
def count_stay(state: State, chain: int, logliks: Doubles, mean_rates: Floats) -> None:
    """The last two are by model, given the chain's gene tree."""
    anchors, core = state.anchors, state.chains.core[chain]
    model, anchors.leads[chain] = state.cells[core.cell].model, logliks[M0] - logliks[M2]
    if model == RUNG or core.scouting:
        return
    anchors.stays[chain] += 1
    anchors.weights[model] += anchors.stays[chain]
    part = anchors.stays[chain] / anchors.weights[model]
    for branch in range(mean_rates.shape[1]):
        anchors.rates[model, branch] += part * (mean_rates[model, branch] - anchors.rates[model, branch])


@inlined
def choose_keeper(state: State) -> int:
    """Of M0's chains, the one whose gene tree most favours M0. A walk would lose its explanation."""
    keeper, largest = -1, -math.inf
    for chain in range(len(state.chains.core)):
        if state.chains.core[chain].cell == 0 and state.anchors.leads[chain] > largest:
            keeper, largest = chain, state.anchors.leads[chain]
    return keeper
