"""Moves on r1, r2 and pi. False means that nothing changed."""

import math

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.sampler import guide, random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.lengths import mark_changed, update_clade, update_levels
from phyloacc_gpu.sampler.state_prior import is_present

STEP = 2.0
"""The size of a step, in standard deviations of its target."""

TRUSTED_CHANGES = 30.0
"""With many more, the guide's bias can exceed its spread, and a chain that draws from it sticks in the tail."""


@inlined
def rate_log_prior(chain: Chain, state: int, rate: float) -> float:
    """The density of the rate's logarithm, up to a constant."""
    prior = chain.core.rate_prior
    if not prior[state, 2] < rate < prior[state, 3]:
        return -math.inf
    return float(prior[state, 0] * math.log(rate) - prior[state, 1] * rate)


@compiled
def scale_rate(chain: Chain, state: int) -> bool:
    """Draw from the guide's gamma, or take a random step."""
    core = chain.core
    guide.deal_changes(chain)
    old_rate = core.old_rates[state] = core.rates[state]
    changes, exposure = guide.rate_counts(chain, state)
    if random.uniform(core) * (TRUSTED_CHANGES + changes) < 0.85 * TRUSTED_CHANGES:
        rate = random.gamma(core, core.rate_prior[state, 0] + changes) / (core.rate_prior[state, 1] + exposure)
        core.log_ratio = changes * math.log(old_rate / rate) + exposure * (rate - old_rate)
    else:
        rate = old_rate * math.exp(STEP * guide.fit_rate(chain, state)[1] * random.stride(core))
        core.log_ratio = rate_log_prior(chain, state, rate) - rate_log_prior(chain, state, old_rate)
    if not core.rate_prior[state, 2] < rate < core.rate_prior[state, 3]:
        return False
    core.rates[state] = rate
    if is_present(chain, state):
        update_clade(chain, len(chain.branches) - 1)
    return True


@inlined
def undo_rate(chain: Chain, state: int) -> None:
    chain.core.rates[state] = chain.core.old_rates[state]
    update_levels(chain, len(chain.branches) - 1)


@compiled
def shift_composition(chain: Chain) -> bool:
    core, request, table = chain.core, chain.request, chain.compositions
    spread = 0.5 / math.sqrt(core.composition_prior_sites + core.sites * chain.rungs[core.rung].position)
    step = max(STEP * spread * len(table), 2.0) * random.stride(core)
    composition = request.composition + int(step + math.copysign(0.5, step))
    if not 0 <= composition < len(table):
        return False
    core.log_ratio = table[composition].log_prior - table[request.composition].log_prior
    core.old_composition, request.composition = request.composition, composition
    for node in range(len(chain.edges)):
        mark_changed(chain, node)
    return True


@inlined
def undo_composition(chain: Chain) -> None:
    chain.request.composition = chain.core.old_composition
