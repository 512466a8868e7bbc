"""All that a chain needs to know of a survey. It is small enough for a GPU to send, and quick to use.

kernels/digest.cuh is the GPU's form of `digest_survey`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.sampler.constants import MODELS, STAYS_CONSERVED, Constants
from phyloacc_gpu.sampler.surrogate.density import COUNTS
from phyloacc_gpu.sampler.surrogate.grid import LEAST_SHAPE, LOGISTIC_SCALE, PARAMETERS, TRIGAMMA
from phyloacc_gpu.sampler.survey import MAX_SURROGATES, Plan, Survey
from phyloacc_gpu.sampler.weights import rows_of_switch, weigh

STEP_BITS, STEPS_A_WORD = 4, 8
ALL_CONSERVED = STAYS_CONSERVED * 0x11111111
"""Most words are this one. The last word of a draw is filled up from it."""

LEAST_SHARE = 1e-3
"""A surrogate does not learn from draws that weigh less."""
ALONE = 0.9
"""A draw is one surrogate's own if that has this part of the mixture's density."""

SHEET = np.dtype(
    [
        # Of one set's draws, by lane.
        ("log_rates", "f4", 2 * WIDTH),
        ("weights", "f4", MODELS * WIDTH),  # a model's sum to 1 over all the sets
        ("counts", "u2", COUNTS * WIDTH),
        # Sums over all the sets, of the draws that this set's surrogate should follow.
        ("mass", "f8"),
        ("own_mass", "f8"),
        ("sums", "f8", PARAMETERS),
        ("squares", "f8", PARAMETERS),
        ("logliks", "f8", MODELS),  # given the gene tree; on the first sheet only
    ],
    align=True,
)


class Digest(NamedTuple):
    """All but the last are by set."""

    sheets: NDArray[np.void]
    steps: NDArray[np.uint32]  # word and lane
    rates: Floats  # branch: sums like the sheet's
    rungs: Doubles  # their log-likelihoods, by block and lane


class Digester(NamedTuple):
    """Scratch space, by draw."""

    mixture: Floats
    shares: Floats
    weights: Doubles  # and first by model


def words_for(branches: int) -> int:
    return -(-branches // STEPS_A_WORD)


def new_digest(branches: int, blocks: int, sets: int = MAX_SURROGATES) -> Digest:
    steps = np.zeros((sets, words_for(branches), WIDTH), np.uint32)
    return Digest(np.zeros(sets, SHEET), steps, np.zeros((sets, branches), np.float32), np.zeros(blocks * WIDTH))


def new_digester() -> Digester:
    draws = MAX_SURROGATES * WIDTH
    return Digester(lanes.aligned(draws), lanes.aligned(draws), np.zeros((MODELS, draws)))


@inlined
def step_in(word: int, branch: int) -> int:
    """`word` is the one that has the branch."""
    return (signed(word) >> STEP_BITS * (branch % STEPS_A_WORD)) % (1 << STEP_BITS)


@compiled
def digest_survey(
    constants: Constants, plan: Plan, sets: int, threshold: float, survey: Survey, work: Digester, digest: Digest
) -> None:
    """`threshold` is from `weights.draw_threshold`."""
    weigh(constants, plan.deletions, threshold, sets, survey, work.mixture, work.weights, digest.sheets[0].logliks[:])
    for index in range(sets):
        sheet = digest.sheets[index]
        for at in range(2 * WIDTH):
            sheet.log_rates[at] = survey.log_rates[index, at]
        for at in range(COUNTS * WIDTH):
            sheet.counts[at] = survey.counts[index, at]
        for model in range(MODELS):
            for lane in range(WIDTH):
                sheet.weights[model * WIDTH + lane] = work.weights[model, index * WIDTH + lane]
        _pack(survey.steps[index], digest.steps[index])
    for own in range(sets):
        _share_out(plan.surrogates[:sets], own, survey, digest, work.shares)
        _add_up(constants.rules[0], plan.surrogates[own].model, own, sets, survey, work, digest.sheets[own])
        for branch in range(digest.rates.shape[1]):
            total = lanes.splat(0.0)
            for index in range(sets):
                total = total + lanes.load(survey.rates[index], branch * WIDTH) * lanes.load(work.shares, index * WIDTH)
            digest.rates[own, branch] = lanes.total(total)
    for at in range(len(digest.rungs)):
        digest.rungs[at] = survey.loglik[MAX_SURROGATES, at]


@inlined
def _pack(steps: NDArray[np.uint8], words: NDArray[np.uint32]) -> None:
    """Half a word at a time, since single precision holds that exactly."""
    for word in range(len(words)):
        low = high = lanes.splat(0.0)
        for place in range(STEPS_A_WORD // 2 - 1, -1, -1):
            at = (word * STEPS_A_WORD + place) * WIDTH
            low = low * (1 << STEP_BITS) + _steps_at(steps, at)
            high = high * (1 << STEP_BITS) + _steps_at(steps, at + STEPS_A_WORD // 2 * WIDTH)
        lanes.store_halves(words, word * WIDTH, low, high)


@inlined
def _steps_at(steps: NDArray[np.uint8], at: int) -> Lanes:
    return lanes.load_bytes(steps, at) if at < len(steps) else lanes.splat(STAYS_CONSERVED)


@inlined
def _share_out(surrogates: Record, own: int, survey: Survey, digest: Digest, shares: Floats) -> None:
    """The surrogates of one model divide each draw's weight, by their densities."""
    model = surrogates[own].model
    for index in range(len(surrogates)):
        densities = survey.log_densities[index]
        own_density = total = lanes.load(densities, own * WIDTH)
        for other in range(len(surrogates)):
            if other != own and surrogates[other].model == model:
                total = lanes.log_add(total, lanes.load(densities, other * WIDTH))
        share = lanes.load(digest.sheets[index].weights, model * WIDTH) * lanes.exp(own_density - total)
        lanes.store(shares, index * WIDTH, lanes.where_less(LEAST_SHARE, share, share, 0.0))


@inlined
def _add_up(rules: Record, model: int, own: int, sets: int, survey: Survey, work: Digester, sheet: Record) -> None:
    """Few draws understate the spread, so each also brings that of its parameters given its states."""
    mass = own_mass = lanes.to_double(lanes.splat(0.0))
    for index in range(sets):
        share = lanes.load(work.shares, index * WIDTH)
        log_part = lanes.load(survey.log_densities[index], own * WIDTH) - lanes.load(work.mixture, index * WIDTH)
        mass = mass + lanes.to_double(share)
        own_mass = own_mass + lanes.to_double(lanes.where_less(math.log(ALONE), log_part, share, 0.0))
    sheet.mass, sheet.own_mass = lanes.total(mass), lanes.total(own_mass)
    for parameter in range(PARAMETERS):
        sums = squares = lanes.to_double(lanes.splat(0.0))
        for index in range(sets):
            if parameter < 2:
                mean = lanes.load(survey.log_rates[index], parameter * WIDTH)
                spread = lanes.load(survey.proposals[index, own], (2 + 4 * parameter) * WIDTH) / LOGISTIC_SCALE
                variance = spread * spread / 2
            else:
                (taken, passed), prior = rows_of_switch(parameter - 2, model), rules.switch_prior[parameter - 2]
                a = lanes.load(survey.counts[index], taken * WIDTH) + (prior[0] + LEAST_SHAPE)
                b = lanes.load(survey.counts[index], passed * WIDTH) + (prior[1] + LEAST_SHAPE)
                mean, variance = lanes.log(a / b), TRIGAMMA / a + TRIGAMMA / b  # about those of the log odds
            share, exact = lanes.load(work.shares, index * WIDTH), lanes.to_double(mean)
            sums = sums + lanes.to_double(share) * exact
            squares = squares + lanes.to_double(share) * exact * exact + lanes.to_double(share * variance)
        sheet.sums[parameter], sheet.squares[parameter] = lanes.total(sums), lanes.total(squares)
