"""Edge lengths: time in each species branch, stretched by that branch's rate."""

import math

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE, SHORTEST_EDGE
from phyloacc_gpu.model.priors import ACCELERATED, CONSERVED
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import state_after


@inlined
def take_held_rates(chain: Chain) -> None:
    """Give the branches the rates of the chain's draw."""
    r1, r2 = math.exp(chain.core.log_rates[0]), math.exp(chain.core.log_rates[1])
    for index, branch in enumerate(chain.branches):
        state = state_after(chain.steps[index])
        branch.rate = r1 if state == CONSERVED else r2 if state == ACCELERATED else 1.0


@inlined
def level_of(chain: Chain, node: int) -> float:
    """An edge's length is the difference between the levels of its ends."""
    gene = chain.genes[node]
    inside = chain.branches[gene.branch]
    return float(inside.level + (gene.height - inside.bottom) * inside.rate)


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
def update_all_lengths(chain: Chain) -> None:
    """After the branches' rates have changed."""
    branches = chain.branches
    for index in range(len(branches) - 2, -1, -1):
        branch = branches[index]
        branch.level = branches[branch.parent].level - (branch.top - branch.bottom) * branch.rate
    for node in range(len(chain.edges)):
        update_length(chain, node)


@inlined
def time_in(branch: Record, lower: float, upper: float) -> float:
    """The part of an edge between two heights that lies in a branch which it crosses."""
    return float(min(branch.top, upper) - max(branch.bottom, lower))
