"""Moving a bridge's rungs to where a walk found the longest steps, as where one explanation gives way to another."""

import math

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler.ladder import BRIDGE_SPACING
from phyloacc_gpu.sampler.state import RUNG
from phyloacc_gpu.sampler.wang_landau import squared_step

EVEN_SHARE = 0.25
"""Of the rungs, so many keep an even spacing, since one walk measures the steps poorly."""


@compiled
def space_bridges(cells: Record) -> None:
    """Sets the next places of their rungs."""
    start = 0
    for end in range(1, len(cells)):
        if cells[end].model != RUNG:
            _space_rungs(cells[start : end + 1])
            start = end


@inlined
def _space_rungs(cells: Record) -> None:
    """The first and the last of these cells are the bridge's two models."""
    rungs, total = len(cells) - 2, 1e-9
    cells[0].place, cells[rungs + 1].place = 0.0, 1.0
    for index in range(rungs + 1):
        total += _step(cells, index)
    rung, passed = 0, 0.0
    for index in range(rungs + 1):
        start, width = cells[index].place, cells[index + 1].place - cells[index].place
        share = rungs * ((1 - EVEN_SHARE) * _step(cells, index) / total + EVEN_SHARE * width)
        while rung < rungs and rung + 0.5 < passed + share:
            cells[rung + 1].next_place = start + width * (rung + 0.5 - passed) / share
            rung += 1
        passed += share


@inlined
def _step(cells: Record, index: int) -> float:
    """One from a model is long also because a rung's rates are fixed, and more rungs would not mend that."""
    step = math.sqrt(max(squared_step(cells[index], cells[index + 1]), 1e-6))
    return step if 0 < index < len(cells) - 2 else min(step, BRIDGE_SPACING)
