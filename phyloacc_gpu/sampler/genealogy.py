"""Surgery on a gene tree inside the species tree, and the coalescent process of a pruned lineage.

Each species branch lists its coalescences from the bottom up, and counts the lineages that enter it.
"""

import math

from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import Chain


@inlined
def sibling_of(chain: Chain, node: int) -> int:
    parent = chain.edges[chain.edges[node].parent]
    return parent.right if parent.left == node else parent.left


@inlined
def is_in_clade(chain: Chain, branch: int, clade: int) -> bool:
    return bool((chain.branches[clade].clade_start <= branch) & (branch <= clade))


@inlined
def _replace_child(chain: Chain, parent: int, old: int, new: int) -> None:
    chain.edges[new].parent = parent
    if parent == NONE:
        chain.request.root = new
    elif chain.edges[parent].left == old:
        chain.edges[parent].left = new
    else:
        chain.edges[parent].right = new


@inlined
def _count_lineage(chain: Chain, start: int, end: int, change: int) -> None:
    while start != end:
        start = chain.branches[start].parent
        chain.branches[start].entering += change


@inlined
def prune(chain: Chain, node: int) -> None:
    """Take out the edge above `node`, with its parent. The core remembers where they were."""
    genes, place = chain.genes, chain.core.old_place
    parent = chain.edges[node].parent
    chain.core.node = node
    place.edge, place.branch, place.height = sibling_of(chain, node), genes[parent].branch, genes[parent].height
    _replace_child(chain, chain.edges[parent].parent, parent, place.edge)
    _count_lineage(chain, genes[node].branch, place.branch, -1)
    event = chain.branches[place.branch].first_event
    if event == parent:
        chain.branches[place.branch].first_event = genes[parent].next_event
    else:
        while genes[event].next_event != parent:
            event = genes[event].next_event
        genes[event].next_event = genes[parent].next_event


@inlined
def graft(chain: Chain, node: int, edge: int, branch: int, height: float) -> None:
    """Let the pruned lineage of `node` coalesce with `edge`."""
    genes, edges = chain.genes, chain.edges
    parent = edges[node].parent
    _replace_child(chain, edges[edge].parent, edge, parent)
    edges[parent].left, edges[parent].right, edges[edge].parent = node, edge, parent
    _count_lineage(chain, genes[node].branch, branch, 1)
    genes[parent].branch, genes[parent].height = branch, height
    previous, event = NONE, chain.branches[branch].first_event
    while event != NONE and genes[event].height < height:
        previous, event = event, genes[event].next_event
    genes[parent].next_event = event
    if previous == NONE:
        chain.branches[branch].first_event = parent
    else:
        genes[previous].next_event = parent


@inlined
def climb(chain: Chain, node: int, hazard_limit: float, height_limit: float) -> tuple[int, float, float, int, int]:
    """Follow the pruned lineage up until its hazard of coalescing, or its height, reaches a limit.

    Returns the branch, the height, the hazard so far, the other lineages there, and the branch's next event.
    """
    index, height = chain.genes[node].branch, chain.genes[node].height
    lineages, event = chain.branches[index].entering - 1, chain.branches[index].first_event
    hazard = 0.0
    while True:
        branch = chain.branches[index]
        end = branch.top if event == NONE else chain.genes[event].height
        if end > height:
            rate = lineages * branch.coalescence_rate
            at_end = hazard + rate * (min(end, height_limit) - height)
            if at_end > hazard_limit:
                drawn = height + (hazard_limit - hazard) / rate
                if not height < drawn < end:  # rounding must not reorder the events
                    drawn = (height + min(end, height + 1 / rate)) / 2
                return index, drawn, hazard_limit, lineages, event
            if height_limit < end:
                return index, height_limit, at_end, lineages, event
            hazard, height = at_end, end
        if event == NONE:
            index = branch.parent
            lineages, event = chain.branches[index].entering, chain.branches[index].first_event
        else:
            lineages, event = lineages - 1, chain.genes[event].next_event


@inlined
def draw_place(chain: Chain, node: int, hazard: float) -> tuple[int, int, float]:
    """The edge, branch and height at which the pruned lineage coalesces. An exponential hazard gives the prior."""
    branch, height, _, lineages, event = climb(chain, node, hazard, math.inf)
    skip = random.below(chain.core, lineages)
    # Each lineage here ends in an event further up, unless it is the last one left.
    index = branch
    while True:
        while event == NONE:
            index = chain.branches[index].parent
            if index == NONE:
                return chain.request.root, branch, height
            event = chain.branches[index].first_event
        for child in (chain.edges[event].left, chain.edges[event].right):
            gene = chain.genes[child]
            skip -= is_in_clade(chain, gene.branch, branch) & (gene.height < height)
            if skip < 0:
                return child, branch, height
        event = chain.genes[event].next_event
