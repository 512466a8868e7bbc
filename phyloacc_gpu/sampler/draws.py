"""A fixed-size random sample of a chain's visits to the posterior (reservoir sampling)."""

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import BETA, MODELS, Chain
from phyloacc_gpu.sampler.genealogy import list_top_down
from phyloacc_gpu.sampler.state_prior import switch_counts


@compiled
def record_draw(chain: Chain) -> None:
    """One draw serves all models, weighted by their probabilities given its states."""
    core = chain.core
    core.draws_seen += 1
    slot = core.draws_seen - 1 if core.draws_seen <= len(chain.draws) else random.below(core, core.draws_seen)
    if slot >= len(chain.draws):
        return
    draw, probability = chain.draws[slot], chain.rungs[core.rung].probability
    for model in range(MODELS):
        draw.weight[model] = probability[model] / (probability[0] + probability[1] + probability[2])
        for switch in range(3):
            if model == 0 or switch == BETA:
                taken, passed = switch_counts(chain, switch, model)
                a, b = core.switch_prior[switch, 0] + taken, core.switch_prior[switch, 1] + passed
                draw.switches[model, switch] = random.beta(core, a, b)
            else:
                draw.switches[model, switch] = draw.switches[0, switch]
    for state in range(3):
        draw.rates[state] = core.rates[state]
    draw.composition = chain.request.composition

    nodes = chain.drawn_nodes[slot]
    if core.has_gene_tree:
        _copy_gene_tree(chain, nodes)
    draw.pattern_hash = draw.topology_hash = 0
    for index in range(len(nodes)):
        nodes[index].state = chain.branches[index].state
        draw.pattern_hash += random.scramble(np.uint64(4 * index + nodes[index].state))
        draw.topology_hash += random.scramble(np.uint64((index << 16) + nodes[index].parent))


@inlined
def _canonical_number(chain: Chain, node: int) -> int:
    """A number that depends on the topology alone: each tip but the first starts the later side of one node."""
    edge = chain.edges[node]
    if edge.left == NONE:
        return node
    return len(chain.edges) // 2 + int(max(chain.genes[edge.left].first_tip, chain.genes[edge.right].first_tip))


@inlined
def _copy_gene_tree(chain: Chain, nodes: Record) -> None:
    genes, edges = chain.genes, chain.edges
    list_top_down(chain)
    for index in range(len(genes) - 1, -1, -1):
        node = genes[index].visit
        left, right = edges[node].left, edges[node].right
        genes[node].first_tip = node if left == NONE else min(genes[left].first_tip, genes[right].first_tip)
    for node in range(len(genes)):
        copy, parent = nodes[_canonical_number(chain, node)], edges[node].parent
        copy.parent = NONE if parent == NONE else _canonical_number(chain, parent)
        copy.length = 0.0 if parent == NONE else edges[node].length
