"""Moves on the gene tree. Each prunes one lineage and grafts it back; False means that nothing changed."""

import math

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE, SHORTEST_EDGE
from phyloacc_gpu.sampler import parsimony, random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.genealogy import climb, draw_place, graft, is_in_clade, prune, sibling_of
from phyloacc_gpu.sampler.lengths import level_at, level_of, update_length

REGRAFT_CANDIDATES = 6
DEEP_HAZARD = 6.0
"""The median hazard of the candidates in half of all regrafts. Under the prior it is 0.7."""


@inlined
def _graft_and_measure(chain: Chain, edge: int, branch: int, height: float) -> None:
    node = chain.core.node
    graft(chain, node, edge, branch, height)
    update_length(chain, node)
    update_length(chain, edge)
    update_length(chain, chain.edges[node].parent)
    update_length(chain, chain.core.old_place.edge)


@inlined
def _graft_back(chain: Chain) -> None:
    place = chain.core.old_place
    graft(chain, chain.core.node, place.edge, place.branch, place.height)


@inlined
def _mark_stale_above(chain: Chain, node: int) -> None:
    parent = chain.edges[node].parent
    if parent != NONE:
        chain.genes[parent].bases_are_stale = False  # it may have moved here, under fresh ancestors
        parsimony.mark_stale(chain, parent)


@inlined
def keep(chain: Chain) -> None:
    core = chain.core
    core.guide_is_stale = True
    if sibling_of(chain, core.node) != core.old_place.edge:
        _mark_stale_above(chain, core.node)
        _mark_stale_above(chain, core.old_place.edge)


@inlined
def undo(chain: Chain) -> None:
    place = chain.core.old_place
    edge, branch, height = place.edge, place.branch, place.height
    prune(chain, chain.core.node)
    graft(chain, chain.core.node, edge, branch, height)


@inlined
def recoalesce(chain: Chain) -> bool:
    """Let one lineage coalesce again under the prior, given the rest. Only the likelihood ratio is left."""
    core = chain.core
    node = core.next_to_recoalesce
    core.next_to_recoalesce = node + 1 if node + 1 < len(chain.genes) else 0
    if node == chain.request.root:
        return False
    prune(chain, node)
    edge, branch, height = draw_place(chain, node, random.exponential(core))
    _graft_and_measure(chain, edge, branch, height)
    core.log_ratio = 0.0
    return True


@compiled
def slide(chain: Chain) -> bool:
    """Move one coalescence up or down, keeping the topology."""
    core, genes = chain.core, chain.genes
    tips = len(genes) // 2 + 1
    joint = tips + random.below(core, tips - 1)
    node, sibling, above = chain.edges[joint].left, chain.edges[joint].right, chain.edges[joint].parent
    meeting = genes[node].branch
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
    if not lowest < height < highest:
        return False

    prune(chain, node)
    old_hazard = climb(chain, node, math.inf, core.old_place.height)[2]
    branch, _, hazard, _, _ = climb(chain, node, math.inf, height)
    density_ratio = chain.branches[branch].coalescence_rate / chain.branches[core.old_place.branch].coalescence_rate
    # The prior alone rejects many steps, and saves their likelihood.
    if not random.accepts(core, math.log(density_ratio) + old_hazard - hazard):
        _graft_back(chain)
        return False
    _graft_and_measure(chain, sibling, branch, height)
    core.log_ratio = 0.0
    return True


@compiled
def _guide_loglik(chain: Chain, node: int, edge: int, level: float) -> float:
    """How well the imputed sequences fit a graft on `edge`, if each edge's substitutions are Poisson."""
    on_lineage, on_lower, on_upper = parsimony.changes_if_grafted(chain, node, edge)
    lineage = max(level - level_of(chain, node), SHORTEST_EDGE)
    lower = max(level - level_of(chain, edge), SHORTEST_EDGE)
    above = chain.edges[edge].parent
    if above == NONE:
        lineage += lower
    exposure = chain.branches[chain.genes[node].branch].sites
    exposure *= chain.compositions[chain.request.composition].substitution_rate
    loglik = on_lineage * math.log(lineage / 3) - exposure * lineage
    if on_lower + on_upper > 0:
        upper = max(level_of(chain, above) - level, SHORTEST_EDGE)
        loglik += on_lower * math.log(lower / (lower + upper)) + on_upper * math.log(upper / (lower + upper))
    return float(loglik * chain.rungs[chain.core.rung].position)


@inlined
def _log_prior_over_proposal(hazard: float, scale: float) -> float:
    return 2 * math.log(scale + hazard) - hazard


@compiled
def regraft(chain: Chain) -> bool:
    """Draw several places, and choose among them by the prior and the sequences (multiple-try Metropolis)."""
    core, place = chain.core, chain.core.old_place
    node = random.below(core, len(chain.genes))
    if node == chain.request.root:
        return False
    parsimony.refresh(chain)
    prune(chain, node)
    _mark_stale_above(chain, place.edge)
    parsimony.refresh(chain)
    _mark_stale_above(chain, place.edge)  # valid for the pruned tree only
    core.regraft_serial += 1

    old_guide = _guide_loglik(chain, node, place.edge, level_at(chain, place.branch, place.height))
    # Hazards come from a heavy tail, so that a fast lineage can reach a deep coalescence in one step.
    scale = DEEP_HAZARD if random.uniform(core) < 0.5 else 1.0
    old_weight = old_guide + _log_prior_over_proposal(climb(chain, node, math.inf, place.height)[2], scale)
    edge_chosen, branch_chosen, height_chosen = place.edge, place.branch, place.height
    chosen_guide = chosen_weight = others_weight = 0.0
    for _ in range(REGRAFT_CANDIDATES):
        hazard = scale * (1 / random.uniform(core) - 1)
        edge, branch, height = draw_place(chain, node, hazard)
        guide = _guide_loglik(chain, node, edge, level_at(chain, branch, height))
        weight = math.exp(min(guide + _log_prior_over_proposal(hazard, scale) - old_weight, 600.0))
        if random.uniform(core) * (chosen_weight + others_weight + weight) < weight:
            edge_chosen, branch_chosen, height_chosen, chosen_guide = edge, branch, height, guide
            chosen_weight, weight = weight, chosen_weight
        others_weight += weight

    is_promising = random.uniform(core) * (1 + others_weight) < chosen_weight + others_weight
    if is_promising:
        _graft_and_measure(chain, edge_chosen, branch_chosen, height_chosen)
        core.log_ratio = old_guide - chosen_guide
    else:
        _graft_back(chain)
    for moved in (node, place.edge):
        _mark_stale_above(chain, moved)
    return is_promising
