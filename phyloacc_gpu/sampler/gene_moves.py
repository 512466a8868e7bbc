"""Moves on the gene tree. Each prunes the lineage above `core.node` and grafts it back; False means no change."""

import math

import numpy as np

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import LEAP, SLIDE, Chain
from phyloacc_gpu.sampler.genealogy import climb, draw_place, graft, is_in_clade, prune, sibling_of
from phyloacc_gpu.sampler.lengths import update_length

LEAP_HAZARD = 6.0
"""The median hazard of coalescing that a leap passes. Under the prior it is 0.7."""


@compiled
def move_lineage(chain: Chain) -> bool:
    """Let the lineage coalesce again under the prior, leap to a deep place, or slide along its sibling's edge."""
    core = chain.core
    node, place = core.node, core.old_place
    height = _slid_height(chain) if core.move == SLIDE else math.inf
    if math.isnan(height):
        return False
    prune(chain, node)
    core.log_ratio = 0.0
    old_hazard = climb(chain, node, math.inf, place.height)[2] if core.move in (SLIDE, LEAP) else 0.0
    if core.move == SLIDE:
        edge = place.edge
        branch, _, hazard, _, _ = climb(chain, node, math.inf, height)
        density_ratio = chain.branches[branch].coalescence_rate / chain.branches[place.branch].coalescence_rate
        # The prior alone rejects many steps, and saves their likelihood.
        if not random.accepts(core, math.log(density_ratio) + old_hazard - hazard):
            undo(chain, False)
            return False
    else:
        if core.move == LEAP:  # a heavy tail lets a fast lineage reach a deep coalescence in one step, and leave it
            hazard = LEAP_HAZARD * (1 / random.uniform(core) - 1)
            core.log_ratio = old_hazard - hazard + 2 * math.log((LEAP_HAZARD + hazard) / (LEAP_HAZARD + old_hazard))
        else:
            hazard = random.exponential(core)
        edge, branch, height = draw_place(chain, node, hazard)
    graft(chain, node, edge, branch, height)
    for changed in (node, np.int64(edge), np.int64(chain.edges[node].parent), place.edge):
        update_length(chain, changed)
    return True


@inlined
def _slid_height(chain: Chain) -> float:
    """A symmetric step that keeps the topology. NaN if it leaves the range."""
    core, genes = chain.core, chain.genes
    node, sibling, joint = core.node, sibling_of(chain, core.node), chain.edges[core.node].parent
    meeting, above = genes[node].branch, chain.edges[joint].parent
    while not is_in_clade(chain, genes[sibling].branch, meeting):
        meeting = chain.branches[meeting].parent
    lowest = max(genes[node].height, genes[sibling].height, chain.branches[meeting].bottom)
    highest = math.inf if above == NONE else genes[above].height
    reach = min(core.typical_wait * 2 * random.uniform(core), (highest - lowest) / 2)
    height = genes[joint].height + reach * random.stride(core)
    if height < lowest:
        height = 2 * lowest - height
    elif height > highest:
        height = 2 * highest - height
    return height if lowest < height < highest else math.nan


@compiled
def undo(chain: Chain, is_grafted: bool) -> None:
    place = chain.core.old_place
    edge, branch, height = place.edge, place.branch, place.height
    if is_grafted:
        prune(chain, chain.core.node)
    graft(chain, chain.core.node, edge, branch, height)
