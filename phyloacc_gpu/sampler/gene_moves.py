"""Moves on the gene tree. Each prunes the lineage above `core.node` and grafts it back; False means no change."""

import math

from phyloacc_gpu.common.jit import compiled, inlined, signed
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import LEAP, RECOALESCE, SLIDE, VAULT, Chain
from phyloacc_gpu.sampler.genealogy import climb, draw_place, graft, is_in_clade, prune, sibling_of
from phyloacc_gpu.sampler.lengths import update_length

LEAP_HAZARD = 6.0
"""The median hazard of coalescing that a leap passes. Under the prior it is 0.7."""
VAULT_HAZARD = 2.0
"""The median hazard that a vault passes inside the root's branch."""
AIMED_SHARE, AIMED_SHAPE = 0.8, 4.0
"""Most vaults of a lineage that was found deep aim at that depth, within a factor of about 1.5."""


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
    """From below the root's branch into it, or from there to where the prior puts the lineage. NaN if it stays."""
    core, root = chain.core, len(chain.branches) - 1
    if chain.genes[core.node].branch == root:
        return math.nan
    to_root, is_deep = climb(chain, core.node, math.inf, chain.branches[root].bottom)[2], core.old_place.branch == root
    # A log-logistic distribution, which is narrow once the depth is known.
    is_known = core.vault_hazard > 0 and random.uniform(core) < AIMED_SHARE
    median, shape = (core.vault_hazard, AIMED_SHAPE) if is_known else (VAULT_HAZARD, 1.0)
    beyond = max(old_hazard - to_root, 1e-12) if is_deep else median * (1 / random.uniform(core) - 1) ** (1 / shape)
    odds = (beyond / median) ** shape
    log_prior_over_proposal = -to_root - beyond - math.log(shape / beyond * odds / (1 + odds) ** 2)
    core.log_ratio = -log_prior_over_proposal if is_deep else log_prior_over_proposal
    hazard = random.exponential(core) if is_deep else to_root + beyond
    return hazard if is_deep == (hazard < to_root) else math.nan


@inlined
def aim_at(chain: Chain, branch: int) -> None:
    chain.core.node, chain.core.vault_hazard = lineage_of(chain, branch), chain.branches[branch].vault_hazard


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
