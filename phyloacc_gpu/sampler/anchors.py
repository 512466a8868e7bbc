"""Where a bridge of rungs leaves each model: its mean rates, or *anchor*.

The first bridge starts from one chain's own anchor, since a mean of two explanations would suit neither. The other
anchors pool the chains. A cycle counts for as many as its chain has stayed in the cell, which favours the settled ones.
"""

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.model.hypotheses import M0, M2
from phyloacc_gpu.sampler.constants import MODELS
from phyloacc_gpu.sampler.state import RUNG, Anchors, State

POOLED = -1


@inlined
def clear(anchors: Anchors) -> None:
    for chain in range(len(anchors.leads)):
        anchors.leads[chain] = 0.0
    for model in range(MODELS):
        anchors.weights[model] = 0.0
        for row in range(len(anchors.rates)):
            for branch in range(anchors.rates.shape[2]):
                anchors.rates[row, model, branch] = 1.0


@inlined
def count_stay(state: State, chain: int, logliks: Doubles, mean_rates: Floats) -> None:
    """The last two are by model, given the chain's gene tree."""
    anchors, core = state.anchors, state.chains.core[chain]
    model, anchors.leads[chain] = state.cells[core.cell].model, logliks[M0] - logliks[M2]
    if model == RUNG or core.scouting:
        return
    anchors.stays[chain] += 1
    anchors.weights[model] += anchors.stays[chain]
    _approach(anchors.rates[POOLED, model], mean_rates[model], anchors.stays[chain] / anchors.weights[model])
    for other in range(M2):
        _approach(anchors.rates[chain, other], mean_rates[other], 2 / (anchors.stays[chain] + 1))


@inlined
def _approach(anchor: Floats, rates: Floats, part: float) -> None:
    for branch in range(len(anchor)):
        anchor[branch] += part * (rates[branch] - anchor[branch])
