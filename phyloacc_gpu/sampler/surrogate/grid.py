"""Where a surrogate's grid lies. A poor grid costs time, and never accuracy."""

import math

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.sampler.constants import ALPHA, BETA, BETA2, STEPS, Constants

R1_POINTS, R2_POINTS = 4, 8
GRID = R1_POINTS * R2_POINTS
CENTRAL_POINT = (GRID + R2_POINTS) // 2
REACH = 2.4
"""The rates' grid spans so many standard deviations on each side of their centres."""

LATTICE = (9, 13, 7)
"""Each point of the grid also has its own alpha, beta and beta2. From one point to the next, their quantiles advance by
so many parts in GRID, so that even a few neighbouring points cover them evenly."""

_QUANTILES = ((np.outer(LATTICE, np.arange(GRID)) % GRID + 0.5) / GRID).astype(np.float32)
_LOGITS, _LOG_DENSITIES = np.log(_QUANTILES / (1 - _QUANTILES)), np.log(_QUANTILES * (1 - _QUANTILES))
"""Of the standard logistic distribution, by switch and point."""
_SUREST = 30.0
"""The largest log odds of a switch."""

LOGISTIC_SCALE = 0.6
"""A logistic distribution of this scale is a little wider than the standard normal one, and has heavier tails."""

TRIGAMMA, LEAST_SHAPE = 1.5, 0.01
"""Under Beta(a, b), the log odds have a variance of trigamma(a) + trigamma(b). Each is taken as 1.5 / shape, which errs
on the wide side for all but small shapes. A little is added to each shape, to keep that finite."""

PARAMETERS = 5
"""log r1, log r2, and the log odds of the three switches."""

SURROGATE = np.dtype(
    [
        ("rates", "f4", 3 * GRID),  # by state and point of the grid
        ("log_weights", "f4", GRID),
        ("gamma_fit", "f4", (GRID, 4)),  # sums with these weights give each rate's slope and curvature
        ("middle", "f4", 2),  # the log rates at which they do
        ("switch_logs", "f4", (STEPS + 1) * GRID),  # by step and point; the last row weighs the points
        ("model", "i4"),
        ("slowest", "f4"),
        ("fastest", "f4"),
        # Sums over its draws, from which it is adapted.
        ("mass", "f8"),
        ("own_mass", "f8"),  # of the draws that the other surrogates would hardly make
        ("sums", "f8", PARAMETERS),
        ("squares", "f8", PARAMETERS),
    ],
    align=True,
)


@inlined
def _moments(surrogate: Record, parameter: int) -> tuple[float, float]:
    mean = surrogate.sums[parameter] / surrogate.mass
    return mean, math.sqrt(max(surrogate.squares[parameter] / surrogate.mass - mean * mean, 1e-10))


@compiled
def lay_out(surrogate: Record, constants: Constants) -> None:
    """Around the means of its sums."""
    surrogate.slowest = surrogate.fastest = 1.0
    for point in range(GRID):
        surrogate.rates[point], surrogate.log_weights[point] = 1.0, 0.0
    for rate in range(2):
        _lay_out_rate(surrogate, rate, constants.rate_priors[rate])
    _lay_out_switches(surrogate, constants.rules[0])


@inlined
def _lay_out_rate(surrogate: Record, rate: int, prior: Record) -> None:
    mean, spread = _moments(surrogate, rate)
    low, high = max(mean - REACH * spread, prior.lowest), min(mean + REACH * spread, prior.highest)
    count, stride = (R1_POINTS, R2_POINTS) if rate == 0 else (R2_POINTS, 1)
    middle, spacing = (low + high) / 2, max(high - low, 1e-6) / count
    surrogate.middle[rate] = middle

    # A gamma's log density in x = log r, about the middle, is slope x - curvature (exp(x) - 1 - x).
    bends = xx = xb = bb = 0.0
    for place in range(count):
        x = (place - (count - 1) / 2) * spacing
        bend = math.expm1(x) - x
        bends, xx, xb, bb = bends + bend, xx + x * x, xb + x * bend, bb + bend * bend
    bb -= bends * bends / count
    determinant = (xx * bb - xb * xb) * (GRID // count)
    for place in range(count):
        x = (place - (count - 1) / 2) * spacing
        growth, value = math.expm1(x), math.exp(middle + x)
        bend, log_weight = growth - x - bends / count, prior.shape * x - prior.rate * math.exp(middle) * growth
        surrogate.slowest, surrogate.fastest = min(surrogate.slowest, value), max(surrogate.fastest, value)
        for first in range(place * stride, GRID, count * stride):
            for point in range(first, first + stride):
                surrogate.rates[(rate + 1) * GRID + point] = value
                surrogate.log_weights[point] += log_weight
                # The weights of the least-squares fit.
                surrogate.gamma_fit[point, 2 * rate] = (bb * x - xb * bend) / determinant
                surrogate.gamma_fit[point, 2 * rate + 1] = (xb * x - xx * bend) / determinant


@inlined
def _lay_out_switches(surrogate: Record, rules: Record) -> None:
    logs, free = surrogate.switch_logs, rules.free_branches[surrogate.model]
    weights = logs[STEPS * GRID :]
    for point in range(GRID):
        weights[point] = 0.0
    for switch in range(3):
        is_open = switch == ALPHA or (free > 0 and (switch == BETA or rules.reversal))
        mean, spread = _moments(surrogate, 2 + switch)
        prior, (slower, faster) = rules.switch_prior[switch], (2 * switch * GRID, (2 * switch + 1) * GRID)
        at_mean = prior[0] * mean - (prior[0] + prior[1]) * math.log1p(math.exp(min(mean, _SUREST)))
        for at in range(0, GRID, WIDTH):
            log_odds = lanes.load(_LOGITS[switch], at) * (LOGISTIC_SCALE * spread) + mean
            log_odds = lanes.minimum(lanes.maximum(log_odds, -_SUREST), _SUREST)
            passed = _log_of_passing(log_odds) * np.float32(is_open)
            taken = passed + log_odds
            lanes.store(logs, (faster if switch == BETA2 else slower) + at, passed)
            lanes.store(logs, (slower if switch == BETA2 else faster) + at, taken)
            if is_open:  # relative to the mean, so that the weights that matter stay small
                weight = prior[0] * taken + prior[1] * passed - at_mean - lanes.load(_LOG_DENSITIES[switch], at)
                lanes.store(weights, at, lanes.load(weights, at) + weight)


@inlined
def _log_of_passing(log_odds: Lanes) -> Lanes:
    """-log(1 + exp(x)), to full relative precision."""
    return lanes.minimum(0.0 - log_odds, 0.0) - lanes.log1p(lanes.exp(lanes.minimum(log_odds, 0.0 - log_odds)))
