"""The prior on the states of all branches under each model, with alpha, beta and beta2 summed out."""

import math

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND, CONSERVED
from phyloacc_gpu.sampler.chain import ALPHA, BETA, BETA2, MODELS, Chain


@inlined
def is_free(freedom: int, model: int) -> bool:
    """The numbers of M1 and M2 are their bits in `freedom`."""
    return (freedom & model) != 0


@inlined
def is_step(chain: Chain, above: int, state: int) -> bool:
    """Whether some model lets a branch in `state` follow one in state `above`."""
    return bool(0 <= state - above <= 1 or (above == ACCELERATED and state == CONSERVED and chain.core.reversal))


@inlined
def is_present(chain: Chain, state: int) -> bool:
    """Whether any branch is in this state, which is conserved or accelerated."""
    count = 0
    for freedom in range(4):
        count += chain.core.transitions[freedom, state - 1, state] + chain.core.transitions[freedom, state, state]
    return bool(count > 0 or chain.branches[len(chain.branches) - 1].state == state)


@compiled
def recount_transitions(chain: Chain, clade: int) -> int:
    """Go from a clade's old states to its new ones. Returns the smallest clade that holds all changes, or NONE."""
    branches, transitions = chain.branches, chain.core.transitions
    first = last = NONE
    for index in range(branches[clade].clade_start, clade + 1):
        branch = branches[index]
        if branch.state != branch.old_state:
            first, last = min(first, index), index
            if branch.state == CONSERVED or branch.old_state == CONSERVED:
                chain.core.deletion_loglik += branch.deletion if branch.state == CONSERVED else -branch.deletion
        if branch.parent != NONE:
            parent = branches[branch.parent]
            old_above = parent.state if index == clade else parent.old_state
            if (branch.state != branch.old_state) | (parent.state != old_above):
                transitions[branch.freedom, old_above, branch.old_state] -= 1
                transitions[branch.freedom, parent.state, branch.state] += 1
    while last != NONE and branches[last].clade_start > first:
        last = branches[last].parent
    return last


@inlined
def switch_counts(chain: Chain, switch: int, model: int) -> tuple[int, int]:
    """How many branches took this switch, and how many could have but did not."""
    above = BACKGROUND if switch == ALPHA else CONSERVED if switch == BETA else ACCELERATED
    switched = ACCELERATED if switch == BETA else CONSERVED
    taken = passed = 0
    for freedom in range(4):
        if switch != BETA or is_free(freedom, model):
            taken += chain.core.transitions[freedom, above, switched]
            passed += chain.core.transitions[freedom, above, above]
    return taken, passed


@inlined
def _log_beta_ratio(chain: Chain, switch: int, model: int) -> float:
    taken, passed = switch_counts(chain, switch, model)
    table = chain.log_gammas
    return float(table[switch, 0, taken] + table[switch, 1, passed] - table[switch, 2, taken + passed])


@compiled
def update_state_log_prior(chain: Chain) -> None:
    core = chain.core
    shared = _log_beta_ratio(chain, ALPHA, 0) + (_log_beta_ratio(chain, BETA2, 0) if core.reversal else 0.0)
    for model in range(MODELS):
        core.state_log_prior[model] = shared + _log_beta_ratio(chain, BETA, model)
        for freedom in range(4):
            if core.transitions[freedom, CONSERVED, ACCELERATED] and not is_free(freedom, model):
                core.state_log_prior[model] = -math.inf


@inlined
def model_log_weight(chain: Chain, model: int) -> float:
    return float(chain.rungs[chain.core.rung].log_weight[model] + chain.core.state_log_prior[model])


@compiled
def mixture_log_prior(chain: Chain) -> float:
    """The chain does not commit to a model: its states follow the weighted mixture of all three."""
    largest = max(model_log_weight(chain, 0), model_log_weight(chain, 1), model_log_weight(chain, 2))
    if largest == -math.inf:
        return largest
    total = 0.0
    for model in range(MODELS):
        total += math.exp(model_log_weight(chain, model) - largest)
    return largest + math.log(total)
