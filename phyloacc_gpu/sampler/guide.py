"""A cheap stand-in for the likelihood of states and rates: Poisson counts of substitutions per species branch.

Given the gene tree, it turns the states into a hidden Markov tree, from which a whole clade can be drawn at once.
"""

import math

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE, SHORTEST_EDGE
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND, CONSERVED
from phyloacc_gpu.sampler import parsimony, random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.genealogy import is_in_clade
from phyloacc_gpu.sampler.state_prior import is_free

Triple = tuple[float, float, float]
_TWOS_PER_LOG = 1 / math.log(2)
_FLOOR, _LOG_CEILING = 1e-60, 130.0
"""No state is quite ruled out by the guide, so that products of a few messages cannot underflow."""


@inlined
def _count(chain: Chain) -> None:
    """Count substitutions per gene edge, and lineage time per species branch."""
    parsimony.count_changes(chain)
    for branch in chain.branches:
        lineages, height, event = branch.entering, branch.bottom, branch.first_event
        time = 0.0
        while event != NONE:
            time += lineages * (chain.genes[event].height - height)
            lineages, height, event = lineages - 1, chain.genes[event].height, chain.genes[event].next_event
        if branch.parent != NONE:
            time += lineages * (branch.top - height)
        branch.exposure = time * branch.sites


@inlined
def _walk_edge(chain: Chain, node: int, changes_per_length: float) -> float:
    """Deal changes to the branches that an edge crosses. Returns its length at the states' typical rates."""
    index, height = chain.genes[node].branch, chain.genes[node].height
    end = chain.genes[chain.edges[node].parent]
    length = 0.0
    while True:
        branch = chain.branches[index]
        stretch = (min(branch.top, end.height) - height) * chain.core.typical_rates[branch.state]
        branch.changes += changes_per_length * stretch
        length += stretch
        if index == end.branch:
            return max(length, SHORTEST_EDGE)
        index, height = branch.parent, branch.top


@inlined
def _with_multiple_hits(chain: Chain, node: int) -> float:
    """Parsimony misses changes that fall on one site, here or on a neighbouring edge."""
    changes = chain.genes[node].changes
    return float(changes * (1 + 2 * changes / (chain.branches[chain.genes[node].branch].sites + 1)))


@inlined
def _deal_inner_edges(chain: Chain) -> None:
    for branch in chain.branches:
        branch.changes = 0.0
    for node in range(len(chain.genes)):
        if chain.genes[node].changes > 0 and chain.edges[node].parent != chain.request.root:
            _walk_edge(chain, node, _with_multiple_hits(chain, node) / _walk_edge(chain, node, 0.0))


@compiled
def deal_changes(chain: Chain) -> None:
    """Share each edge's substitutions among its species branches. This depends on the states, but not on the rates."""
    core = chain.core
    if core.guide_is_stale:
        _count(chain)
    elif not core.deal_is_stale:
        return
    if core.guide_is_stale or core.has_gene_tree:
        _deal_inner_edges(chain)
    else:  # in the species tree, only the root's edge crosses several branches
        for index in _root_and_children(chain):
            chain.branches[index].changes = 0.0
    core.guide_is_stale = core.deal_is_stale = False
    _deal_root_edge(chain)
    conserved = accelerated = conserved_exposure = accelerated_exposure = 0.0
    for branch in chain.branches:
        if branch.state == CONSERVED:
            conserved, conserved_exposure = conserved + branch.changes, conserved_exposure + branch.exposure
        elif branch.state == ACCELERATED:
            accelerated, accelerated_exposure = accelerated + branch.changes, accelerated_exposure + branch.exposure
    core.state_changes[CONSERVED], core.state_exposure[CONSERVED] = conserved, conserved_exposure
    core.state_changes[ACCELERATED], core.state_exposure[ACCELERATED] = accelerated, accelerated_exposure


@inlined
def _deal_root_edge(chain: Chain) -> None:
    """The data cannot tell on which side of the root a substitution fell."""
    root = chain.request.root
    sides = chain.edges[root].left, chain.edges[root].right
    changes = length = 0.0
    for node in sides:
        changes += _with_multiple_hits(chain, node)
        length += _walk_edge(chain, node, 0.0)
    for node in sides:
        _walk_edge(chain, node, changes / length)
    for place, index in enumerate(_root_and_children(chain)):
        branch, time = chain.branches[index], 0.0
        for node in sides:
            if is_in_clade(chain, chain.genes[node].branch, index):
                time += max(min(branch.top, chain.genes[root].height) - max(branch.bottom, chain.genes[node].height), 0)
        chain.core.root_edge_times[place] = time
        chain.core.root_edge_changes[place] = changes / length * time * chain.core.typical_rates[branch.state]


@inlined
def _root_and_children(chain: Chain) -> tuple[int, int, int]:
    root = len(chain.branches) - 1
    return root, chain.branches[root - 1].clade_start - 1, root - 1


@inlined
def _substitution_rate(chain: Chain) -> float:
    return float(chain.compositions[chain.request.composition].substitution_rate)


@inlined
def rate_counts(chain: Chain, state: int) -> tuple[float, float]:
    """A state's substitutions, and those expected at rate 1, weighted by the rung's power."""
    core = chain.core
    power = chain.rungs[core.rung].position
    return power * core.state_changes[state], power * core.state_exposure[state] * _substitution_rate(chain)


@compiled
def fit_rate(chain: Chain, state: int) -> tuple[float, float]:
    """The centre and the spread of the logarithm of a state's rate."""
    changes, exposure = rate_counts(chain, state)
    shape = chain.core.rate_prior[state, 0] + changes
    return math.log(shape / (chain.core.rate_prior[state, 1] + exposure)), 1 / math.sqrt(shape)


@inlined
def _rough_exp(x: float) -> float:
    """Within 0.3%, and several times faster. A proposal need only use the same value both ways."""
    twos = min(max(x, -_LOG_CEILING), _LOG_CEILING) * _TWOS_PER_LOG + 1023
    whole = int(twos)
    rest = twos - whole
    return float(np.int64(whole << 52).view(np.float64) * (1 + rest * (0.6602 + 0.3398 * rest)))


@inlined
def _odds(branch: Record, above: int, model: int, switches: Triple) -> tuple[int, float, float]:
    """A branch has two states to choose from. Returns the lower one, and the weights of both."""
    alpha, beta, beta2 = switches
    lower, upper_prior = CONSERVED, 1 - beta2
    if above == BACKGROUND:
        lower, upper_prior = BACKGROUND, alpha
    elif above == CONSERVED:
        upper_prior = beta if is_free(branch.freedom, model) else 0.0
    return lower, (1 - upper_prior) * branch.message[lower], upper_prior * branch.message[lower + 1]


@compiled
def filter_clade(chain: Chain, clade: int, model: int, rates: Triple, switches: Triple, power: float) -> None:
    """Leave in each branch's message the weight of the counts in its clade, for each of its states."""
    branches, substitution_rate = chain.branches, _substitution_rate(chain)
    log_r1, log_r2 = math.log(rates[CONSERVED]), math.log(rates[ACCELERATED])
    for index in range(branches[clade].clade_start, clade + 1):
        branch = branches[index]
        changes, exposure = power * branch.changes, power * branch.exposure * substitution_rate
        conserved = changes * log_r1 - exposure * rates[CONSERVED] + power * branch.deletion
        background = _rough_exp(-exposure - conserved)
        accelerated = _rough_exp(changes * log_r2 - exposure * rates[ACCELERATED] - conserved)
        conserved = 1.0
        if branch.tip == NONE:
            for child in (branches[index - 1], branches[branches[index - 1].clade_start - 1]):
                background *= _total(_odds(child, BACKGROUND, model, switches))
                conserved *= _total(_odds(child, CONSERVED, model, switches))
                accelerated *= _total(_odds(child, ACCELERATED, model, switches))
        branch.message[BACKGROUND] = min(max(background * (1 / conserved), _FLOOR), 1 / _FLOOR)
        branch.message[CONSERVED] = 1.0
        branch.message[ACCELERATED] = min(max(accelerated * (1 / conserved), _FLOOR), 1 / _FLOOR)
    if clade == len(branches) - 1:
        _filter_root(chain, model, rates, switches, power)


@inlined
def _root_choice(choice: int) -> tuple[int, int, int]:
    """The root has two states to choose from, and so have its children."""
    root = choice & 1
    return root, root + (choice >> 1 & 1), root + (choice >> 2)


@inlined
def _filter_root(chain: Chain, model: int, rates: Triple, switches: Triple, power: float) -> None:
    """The edge through the root is often the longest, and only its total length counts. So undo its deal."""
    core, places = chain.core, _root_and_children(chain)
    log_rates = 0.0, math.log(rates[CONSERVED]), math.log(rates[ACCELERATED])
    time = SHORTEST_EDGE + core.root_edge_times[0] + core.root_edge_times[1] + core.root_edge_times[2]
    for choice in range(8):
        states = _root_choice(choice)
        weight = chain.branches[places[0]].message[states[0]]
        length, changes, dealt = SHORTEST_EDGE, 0.0, 0.0
        for place in range(3):
            length += core.root_edge_times[place] * rates[states[place]]
            changes += core.root_edge_changes[place]
            dealt += core.root_edge_changes[place] * log_rates[states[place]]
            if place > 0:
                odds = _odds(chain.branches[places[place]], states[0], model, switches)
                weight *= (odds[1] if states[place] == odds[0] else odds[2]) / _total(odds)
        correction = power * (changes * math.log(length / time) - dealt)
        core.root_odds[choice] = weight * _rough_exp(correction)


@inlined
def _descend_root(chain: Chain, draw: bool) -> float:
    core, places = chain.core, _root_and_children(chain)
    total = taken = 0.0
    for choice in range(8):
        states = _root_choice(choice)
        total += core.root_odds[choice]
        is_taken = not draw or random.uniform(core) * total < core.root_odds[choice]
        for place in range(3):
            branch = chain.branches[places[place]]
            if draw and is_taken:
                branch.state = states[place]
            is_taken &= draw or branch.old_state == states[place]
        if is_taken:
            taken = core.root_odds[choice]
    return math.log(taken / total)


@inlined
def _total(odds: tuple[int, float, float]) -> float:
    return odds[1] + odds[2]


@compiled
def descend_clade(chain: Chain, clade: int, model: int, switches: Triple, draw: bool) -> float:
    """Draw new states from the messages, or follow the old states. Returns the log probability of those taken."""
    branches = chain.branches
    is_whole = clade == len(branches) - 1
    log_probability, probability = _descend_root(chain, draw) if is_whole else 0.0, 1.0
    for index in range(clade, branches[clade].clade_start - 1, -1):
        branch = branches[index]
        if is_whole and (index == clade or branch.parent == clade):
            continue
        parent = branches[branch.parent]
        above = parent.state if draw or index == clade else parent.old_state
        lower, lower_weight, upper_weight = _odds(branch, above, model, switches)
        total = lower_weight + upper_weight
        if draw:
            branch.state = lower + (random.uniform(chain.core) * total < upper_weight)
        probability *= (lower_weight if (branch.state if draw else branch.old_state) == lower else upper_weight) / total
        if probability < 1e-200:
            log_probability, probability = log_probability + math.log(probability), 1.0
    return log_probability + math.log(probability)
