"""Moves on the gene tree. Each prunes the lineage above `core.node` and grafts it back; False means no change."""

import math

from phyloacc_gpu.common.jit import compiled, inlined, signed
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import FOR_DEPTH, LEAP, RECOALESCE, SLIDE, VAULT, Chain
from phyloacc_gpu.sampler.genealogy import climb, draw_place, graft, is_in_clade, prune, sibling_of
from phyloacc_gpu.sampler.lengths import update_length

LEAP_HAZARD = 6.0
"""The median m of the hazard h that a leap passes, whose density is m / (m + h)^2. The prior's median is 0.7."""

BLIND = ((1.0, 1.3), (4.0, 1.0))
"""The median and the shape of a vault's hazard: below the gate, and beyond it."""
AIMED_SHARE = 0.8
"""Most vaults aim at the hazards that the lineage has had."""

SCOUTS_POWER = 0.5
"""Of the prior's odds against a scout's vault. A deep place may pay only once other lineages have moved to suit it."""


@compiled
def move_lineage(chain: Chain) -> bool:
    """Let the lineage coalesce again under the prior, slide along its sibling's edge, leap, or vault."""
    core = chain.core
    node, place = core.node, core.old_place
    height = _slid_height(chain) if core.move == SLIDE else math.inf
    if math.isnan(height):
        return False
    prune(chain, node)
    core.log_ratio = 0.0
    old_hazard = climb(chain, node, math.inf, place.height)[2] if core.move != RECOALESCE else 0.0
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
        elif core.move == VAULT:
            hazard = _vault_hazard(chain, old_hazard)
            if math.isnan(hazard):
                undo(chain, False)
                return False
        else:
            hazard = random.exponential(core)
        edge, branch, height = draw_place(chain, node, hazard)
    graft(chain, node, edge, branch, height)
    for changed in (node, signed(edge), signed(chain.edges[node].parent), place.edge):
        update_length(chain, changed)
    return True


@inlined
def _vault_hazard(chain: Chain, old_hazard: float) -> float:
    """From below the suspect's gate to above it, or back. NaN if the lineage would stay on its side.

    On each side the hazard h is log-logistic about that of earlier visits, or else drawn blindly. Its density is
    (shape / h) odds / (1 + odds)^2, with odds = (h / median)^shape, where the prior's is exp(-h).
    """
    core, own = chain.core, chain.branches[chain.core.suspect]
    if chain.genes[core.node].branch >= own.gate:
        return math.nan
    to_gate = climb(chain, core.node, math.inf, chain.branches[own.gate].bottom)[2]
    is_deep, is_aimed = core.old_place.branch >= own.gate, random.uniform(core) < AIMED_SHARE
    old = max(old_hazard - to_gate * is_deep, 1e-12)
    for power in range(3):
        own.hazard_sums[int(is_deep), power] += math.log(old + 0.1) ** power
    new = core.log_ratio = 0.0
    for side in range(2):
        is_known, is_new = is_aimed and own.usual_hazards[side] > 0, side != is_deep
        median, shape = (own.usual_hazards[side] + 0.0, own.hazard_shapes[side] + 0.0) if is_known else BLIND[side]
        hazard = median * (1 / random.uniform(core) - 1) ** (1 / shape) if is_new else old
        odds = (hazard / median) ** shape
        log_prior_over_proposal = -hazard - to_gate * side - math.log(shape / hazard * odds / (1 + odds) ** 2)
        core.log_ratio += log_prior_over_proposal if is_new else -log_prior_over_proposal
        new = hazard + to_gate * side if is_new else new
    if core.scouting == FOR_DEPTH and core.log_ratio < 0:
        core.log_ratio *= SCOUTS_POWER
    return new if is_deep == (new < to_gate) else math.nan


@inlined
def aim_at(chain: Chain, branch: int) -> None:
    chain.core.suspect, chain.core.node = branch, lineage_of(chain, branch)


@compiled
def lineage_of(chain: Chain, branch: int) -> int:
    """The ancestor of a clade's first and last tips. No move of its own lineage changes that."""
    last = branch
    while chain.branches[last].tip == NONE:
        last -= 1
    one, other = chain.branches[chain.branches[branch].clade_start].tip, chain.branches[last].tip
    while one != other:
        if chain.genes[one].height > chain.genes[other].height or chain.edges[one].parent == NONE:
            one, other = other, one
        one = chain.edges[one].parent
    return signed(one)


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
