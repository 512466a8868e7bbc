"""Moves on the states of the species branches. False means that nothing changed."""

import math

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.model.priors import ACCELERATED, CONSERVED
from phyloacc_gpu.sampler import guide, random
from phyloacc_gpu.sampler.chain import ALPHA, BETA, BETA2, MODELS, Chain
from phyloacc_gpu.sampler.guide import Triple
from phyloacc_gpu.sampler.lengths import update_clade, update_levels
from phyloacc_gpu.sampler.parameter_moves import rate_log_prior
from phyloacc_gpu.sampler.state_prior import (
    is_step,
    mixture_log_prior,
    model_log_weight,
    recount_transitions,
    switch_counts,
    update_state_log_prior,
)

SWITCH_KICK, RATE_KICK = 3.0, 0.6
Kicks = tuple[float, float, float, float]
"""Random shifts of the log odds of alpha and beta, and of log r1 and log r2: another explanation has other values."""


@compiled
def _open_clade(chain: Chain, clade: int) -> None:
    """Remember a clade's states and the rates, which are about to change."""
    chain.core.node, chain.core.old_deletion_loglik = clade, chain.core.deletion_loglik
    for state in range(3):
        chain.core.old_rates[state] = chain.core.rates[state]
    for index in range(chain.branches[clade].clade_start, clade + 1):
        chain.branches[index].old_state = chain.branches[index].state


@compiled
def _close_clade(chain: Chain) -> bool:
    """Narrow the move to the branches that changed. False if none did."""
    core = chain.core
    core.node = recount_transitions(chain, core.node)
    if core.node != NONE:
        core.deal_is_stale = True
        update_state_log_prior(chain)
    return bool(core.node != NONE)


@inlined
def _stretched_clade(chain: Chain) -> int:
    """The clade whose levels the move changes."""
    core = chain.core
    if core.rates[CONSERVED] == core.old_rates[CONSERVED] and core.rates[ACCELERATED] == core.old_rates[ACCELERATED]:
        return int(core.node)
    return len(chain.branches) - 1


@compiled
def undo(chain: Chain) -> None:
    clade, stretched = chain.core.node, _stretched_clade(chain)
    for index in range(chain.branches[clade].clade_start, clade + 1):
        branch = chain.branches[index]
        branch.state, branch.old_state = branch.old_state, branch.state
    for state in range(3):
        chain.core.rates[state] = chain.core.old_rates[state]
    _close_clade(chain)
    update_levels(chain, stretched)


@inlined
def _finish(chain: Chain, log_ratio: float) -> bool:
    if not log_ratio > -math.inf:
        undo(chain)
        return False
    update_clade(chain, _stretched_clade(chain))
    core = chain.core
    core.log_ratio = log_ratio + chain.rungs[core.rung].position * (core.deletion_loglik - core.old_deletion_loglik)
    return True


@compiled
def flip(chain: Chain) -> bool:
    """Give another state to one branch, or to a whole clade whose branches agree."""
    core, branches = chain.core, chain.branches
    clade = random.below(core, len(branches))
    top = branches[clade]
    state = (top.state + 1 + random.below(core, 2)) % 3
    if not (state != ACCELERATED if top.parent == NONE else is_step(chain, branches[top.parent].state, state)):
        return False
    start = top.clade_start if top.tip != NONE or random.uniform(core) < 0.5 else clade
    for index in range(top.clade_start, clade):
        branch = branches[index]
        if start < clade and branch.state != top.state:
            return False
        if start == clade == branch.parent and not is_step(chain, state, branch.state):
            return False

    old_prior = mixture_log_prior(chain)
    _open_clade(chain, clade)
    for index in range(start, clade + 1):
        branches[index].state = state
    _close_clade(chain)
    return _finish(chain, mixture_log_prior(chain) - old_prior)


@compiled
def _draw_model(chain: Chain) -> int:
    """A model, given the present states."""
    mixture, threshold = mixture_log_prior(chain), random.uniform(chain.core)
    drawn = 0
    for model in range(MODELS):
        probability = math.exp(model_log_weight(chain, model) - mixture)
        if probability > 0 and threshold > 0:
            drawn = model
        threshold -= probability
    return drawn


@inlined
def _trial_switch(chain: Chain, switch: int, model: int, kick: float) -> float:
    taken, passed = switch_counts(chain, switch, model)
    prior = chain.core.switch_prior
    odds = (prior[switch, 0] + taken) / (prior[switch, 1] + passed) * math.exp(kick)
    return float(odds / (1 + odds))


@compiled
def _filter(chain: Chain, clade: int, model: int, kicks: Kicks, power: float) -> Triple:
    """Prepare the guide's messages near the present rates. Returns the switch probabilities that it used."""
    core = chain.core
    switches = (
        _trial_switch(chain, ALPHA, model, kicks[0]),
        _trial_switch(chain, BETA, model, kicks[1]),
        _trial_switch(chain, BETA2, model, 0.0) if core.reversal else 0.0,
    )
    rates = 1.0, core.rates[CONSERVED] * math.exp(kicks[2]), core.rates[ACCELERATED] * math.exp(kicks[3])
    guide.filter_clade(chain, clade, model, rates, switches, power)
    return switches


@inlined
def _kick(chain: Chain, size: float) -> float:
    return size * (random.uniform(chain.core) - random.uniform(chain.core))


@compiled
def redraw(chain: Chain, clade: int) -> bool:
    """Draw all the states of a clade from the guide, perhaps under another model.

    This is the jump between rival explanations of a fast clade. On the whole tree, the rates move with the states.
    """
    core = chain.core
    is_whole = clade == len(chain.branches) - 1
    old_model, model = _draw_model(chain), random.below(core, MODELS)
    if chain.rungs[core.rung].log_weight[model] == -math.inf:
        return False
    # A weakened guide, now and then, reaches and leaves the states that the full guide wrongly rules out.
    power = chain.rungs[core.rung].position * min(1.0, 0.2 + 3 * random.uniform(core))
    kicks = 0.0, 0.0, 0.0, 0.0
    if is_whole:
        kicks = _kick(chain, SWITCH_KICK), _kick(chain, SWITCH_KICK), _kick(chain, RATE_KICK), _kick(chain, RATE_KICK)

    log_ratio = -model_log_weight(chain, old_model)
    guide.deal_changes(chain)
    old_fits = guide.fit_rate(chain, CONSERVED), guide.fit_rate(chain, ACCELERATED)
    switches = _filter(chain, clade, model, kicks, power)
    _open_clade(chain, clade)
    log_ratio -= guide.descend_clade(chain, clade, model, switches, True)
    if not _close_clade(chain):
        return False

    log_ratio += model_log_weight(chain, model)
    guide.deal_changes(chain)
    if is_whole:
        for state in (CONSERVED, ACCELERATED):
            log_ratio += _carry_rate(chain, state, old_fits[state - CONSERVED])
    kicks = -kicks[0], -kicks[1], -kicks[2], -kicks[3]
    switches = _filter(chain, clade, old_model, kicks, power)
    return _finish(chain, log_ratio + guide.descend_clade(chain, clade, old_model, switches, False))


@inlined
def _carry_rate(chain: Chain, state: int, old_fit: tuple[float, float]) -> float:
    """Keep a rate as many spreads from its fitted centre as it was. Returns the prior ratio times the Jacobian."""
    centre, spread = guide.fit_rate(chain, state)
    old_rate = chain.core.rates[state]
    rate = chain.core.rates[state] = math.exp(centre + (math.log(old_rate) - old_fit[0]) * spread / old_fit[1])
    return rate_log_prior(chain, state, rate) - rate_log_prior(chain, state, old_rate) + math.log(spread / old_fit[1])


@inlined
def draw_clade(chain: Chain) -> int:
    """Any clade but the whole tree, larger ones more often."""
    root = len(chain.branches) - 1
    clade = random.below(chain.core, root)
    while chain.branches[clade].parent != root and random.uniform(chain.core) < 0.75:
        clade = chain.branches[clade].parent
    return clade
