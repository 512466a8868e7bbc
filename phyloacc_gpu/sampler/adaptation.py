"""Fitting the surrogates to the draws. Each follows the part of its model's posterior that it proposes best."""

import math

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.messages import Floats
from phyloacc_gpu.sampler.constants import BETA, Constants
from phyloacc_gpu.sampler.state import State
from phyloacc_gpu.sampler.surrogate.grid import LOGISTIC_SCALE, PARAMETERS, lay_out
from phyloacc_gpu.sampler.survey import Survey
from phyloacc_gpu.sampler.weights import Doubles, switch_counts

MEMORY = 0.25
"""What the sums of earlier rounds count for, beside those of the next."""

ALONE = 0.9
NEEDLESS = 0.01
"""A model's second surrogate goes once less than this part of the posterior is draws that it ALONE would make."""


@compiled
def add_draws(
    constants: Constants,
    state: State,
    survey: Survey,
    mixture: Floats,
    weights: Doubles,
    chances: Doubles,
    shares: Floats,
    mean_rates: Floats,
) -> None:
    """`chances` weighs this cycle for each model. `mean_rates` gets each model's rates given the gene tree."""
    surrogates, sets = state.plan.surrogates, state.progress[0].sets
    for model in range(len(mean_rates)):
        for branch in range(mean_rates.shape[1]):
            mean_rates[model, branch] = 0.0
    for own in range(sets):
        surrogate = surrogates[own]
        model, chance = surrogate.model, chances[surrogate.model]
        for draw in range(sets * WIDTH):
            index, lane, share = draw // WIDTH, draw % WIDTH, weights[model, draw]
            densities = survey.log_densities[index]
            if share > 0:
                rivals = 1.0
                for other in range(sets):
                    if other != own and surrogates[other].model == model:
                        rivals += math.exp(min(densities[other * WIDTH + lane] - densities[own * WIDTH + lane], 50.0))
                share /= rivals
            shares[draw] = share
            if share > 1e-3:
                _add_draw(constants.rules[0], surrogate, survey, own, index, lane, chance * share)
                surrogate.own_mass += chance * share * (densities[own * WIDTH + lane] - mixture[draw] > math.log(ALONE))
            else:
                shares[draw] = 0.0
        for branch in range(mean_rates.shape[1]):
            total = lanes.splat(0.0)
            for index in range(sets):
                total = total + lanes.load(survey.rates[index], branch * WIDTH) * lanes.load(shares, index * WIDTH)
            rate = lanes.total(total)
            mean_rates[model, branch] += rate
            state.reference_sums[own, branch] += chance * rate


@inlined
def _add_draw(rules: Record, surrogate: Record, survey: Survey, own: int, index: int, lane: int, weight: float) -> None:
    """Few draws understate the spread, so each also brings that of its parameters given its states."""
    surrogate.mass += weight
    for parameter in range(PARAMETERS):
        if parameter < 2:
            mean: float = np.float64(survey.log_rates[index, parameter * WIDTH + lane])
            variance = (survey.proposals[index, own, (2 + 4 * parameter) * WIDTH + lane] / LOGISTIC_SCALE) ** 2 / 2
        else:
            taken, passed = switch_counts(survey.counts[index], lane, parameter - 2, surrogate.model)
            mean, variance = _log_odds(rules, parameter - 2, taken, passed)
        surrogate.sums[parameter] += weight * mean
        surrogate.squares[parameter] += weight * (mean * mean + variance)


@inlined
def _log_odds(rules: Record, switch: int, taken: float, passed: float) -> tuple[float, float]:
    """About their mean and their variance."""
    a, b = rules.switch_prior[switch, 0] + taken + 0.01, rules.switch_prior[switch, 1] + passed + 0.01
    return math.log(a / b), 1.5 / a + 1.5 / b


@compiled
def add_surrogate(constants: Constants, state: State, model: int, r1: float) -> None:
    """With a wide grid. Its reference rates are the caller's to set."""
    progress, rules = state.progress[0], constants.rules[0]
    surrogate = state.plan.surrogates[progress.sets]
    surrogate.model, surrogate.mass, surrogate.own_mass = model, 1.0, 0.0
    for parameter in range(PARAMETERS):
        if parameter < 2:
            prior = constants.rate_priors[parameter]
            mean = prior.centre if parameter else min(max(math.log(r1), prior.lowest), prior.highest)
            variance = (prior.spread * (1.5 if parameter else 0.7)) ** 2
        else:
            mean, variance = _log_odds(
                rules, parameter - 2, 0, rules.free_branches[model] / 8 * (parameter - 2 == BETA)
            )
        surrogate.sums[parameter], surrogate.squares[parameter] = mean, mean * mean + variance
    lay_out(surrogate, constants)
    _keep_sums(state, progress.sets, 1e-6)
    progress.sets += 1


@inlined
def _keep_sums(state: State, index: int, mass: float) -> None:
    surrogate = state.plan.surrogates[index]
    for parameter in range(PARAMETERS):
        surrogate.sums[parameter] *= mass / surrogate.mass
        surrogate.squares[parameter] *= mass / surrogate.mass
    for branch in range(state.reference_sums.shape[1]):
        state.reference_sums[index, branch] = state.plan.references[index, branch] * mass
    surrogate.own_mass, surrogate.mass = surrogate.own_mass * mass / surrogate.mass, mass


@compiled
def adapt(constants: Constants, state: State, may_drop: bool) -> None:
    progress, surrogates, references = state.progress[0], state.plan.surrogates, state.plan.references
    for index in range(progress.sets):
        for branch in range(references.shape[1]):
            references[index, branch] = state.reference_sums[index, branch] / surrogates[index].mass
        lay_out(surrogates[index], constants)
        _keep_sums(state, index, max(surrogates[index].mass * MEMORY, 1e-6))
    progress.is_prepared = False
    needless = _least_needed(surrogates[: progress.sets])
    if may_drop and needless >= 0:
        progress.sets -= 1
        surrogates[needless] = surrogates[progress.sets]
        for branch in range(references.shape[1]):
            references[needless, branch] = references[progress.sets, branch]
        _keep_sums(state, needless, surrogates[needless].mass)


@inlined
def _least_needed(surrogates: Record) -> int:
    least, found = NEEDLESS, -1
    for index in range(len(surrogates)):
        others = 0.0
        for other in range(len(surrogates)):
            others += surrogates[other].mass * (other != index and surrogates[other].model == surrogates[index].model)
        need = (surrogates[index].own_mass + 1e-3 * surrogates[index].mass) / (others + surrogates[index].mass)
        if others > 0 and need < least:
            least, found = need, index
    return found
