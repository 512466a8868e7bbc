"""Edge lengths: time in each species branch, stretched by that branch's rate."""

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE, SHORTEST_EDGE
from phyloacc_gpu.sampler.chain import Chain


@inlined
def level_at(chain: Chain, branch: int, height: float) -> float:
    """An edge's length is the difference between the levels of its ends."""
    inside = chain.branches[branch]
    return float(inside.level + (height - inside.bottom) * chain.core.rates[inside.state])


@inlined
def level_of(chain: Chain, node: int) -> float:
    return level_at(chain, chain.genes[node].branch, chain.genes[node].height)


@inlined
def mark_changed(chain: Chain, node: int) -> None:
    gene, edge = chain.genes[node], chain.edges[node]
    if not gene.is_changed:
        gene.is_changed = True
        gene.old_length = edge.length
        edge.next_changed = chain.request.first_changed
        chain.request.first_changed = node


@inlined
def update_length(chain: Chain, node: int) -> None:
    mark_changed(chain, node)
    parent = chain.edges[node].parent
    length = 0.0 if parent == NONE else level_of(chain, parent) - level_of(chain, node)
    chain.edges[node].length = max(length, SHORTEST_EDGE)


@inlined
def close_changes(chain: Chain, keep: bool) -> None:
    """Empty the list of changed edges, keeping their new lengths or restoring the old."""
    node = chain.request.first_changed
    while node != NONE:
        chain.genes[node].is_changed = False
        if not keep:
            chain.edges[node].length = chain.genes[node].old_length
        node = chain.edges[node].next_changed
    chain.request.first_changed = NONE


@compiled
def update_levels(chain: Chain, clade: int) -> None:
    branches = chain.branches
    for index in range(min(clade, len(branches) - 2), branches[clade].clade_start - 1, -1):
        branch = branches[index]
        branch.level = branches[branch.parent].level - (branch.top - branch.bottom) * chain.core.rates[branch.state]


@compiled
def update_clade(chain: Chain, clade: int) -> None:
    """After a change of states or rates in a clade, find the edges whose length has changed."""
    update_levels(chain, clade)
    for index in range(chain.branches[clade].clade_start, clade + 1):
        branch = chain.branches[index]
        node = branch.first_event if branch.tip == NONE else branch.tip
        while node != NONE:
            edge = chain.edges[node]
            if edge.parent != NONE:
                length = max(level_of(chain, edge.parent) - level_of(chain, node), SHORTEST_EDGE)
                if abs(length - edge.length) > 2.0**-23 * length:
                    mark_changed(chain, node)
                    edge.length = length
            node = chain.genes[node].next_event
