"""Where a surrogate's grid lies. A poor grid costs time, and never accuracy."""

import math

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler.constants import ALPHA, BETA, BETA2, STEPS, Constants

R1_POINTS, R2_POINTS = 4, 8
GRID = R1_POINTS * R2_POINTS
REACH = 2.4
"""The rates' grid spans so many standard deviations on each side of their centres."""

MAX_SWITCH_POINTS = 16
FEW_FREE = 24
"""With fewer free branches, beta's posterior is wide, and half the points serve."""
LATTICE = (1, 7, 3)
"""The generators of a lattice over alpha, beta and beta2, in which no two points share a value."""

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
        ("switch_logs", "f4", (STEPS + 1) * MAX_SWITCH_POINTS),  # by step and point; the last row weighs the points
        ("switch_points", "i4"),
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
    xs = bends = xx = xb = bb = 0.0
    for point in range(GRID):
        x = (point // stride % count - (count - 1) / 2) * spacing
        bend = math.expm1(x) - x
        xs, bends, xx, xb, bb = xs + x, bends + bend, xx + x * x, xb + x * bend, bb + bend * bend
        value = surrogate.rates[(rate + 1) * GRID + point] = math.exp(middle + x)
        surrogate.log_weights[point] += prior.shape * x - prior.rate * math.exp(middle) * math.expm1(x)
        surrogate.slowest, surrogate.fastest = min(surrogate.slowest, value), max(surrogate.fastest, value)
    bb -= bends * bends / GRID
    for point in range(GRID):  # the weights of the least-squares fit
        x = (point // stride % count - (count - 1) / 2) * spacing
        bend = math.expm1(x) - x - bends / GRID
        surrogate.gamma_fit[point, 2 * rate] = (bb * x - xb * bend) / (xx * bb - xb * xb)
        surrogate.gamma_fit[point, 2 * rate + 1] = (xb * x - xx * bend) / (xx * bb - xb * xb)


@inlined
def _lay_out_switches(surrogate: Record, rules: Record) -> None:
    free = rules.free_branches[surrogate.model]
    count = surrogate.switch_points = (2 if free == 0 else 4 if free < FEW_FREE else 8) * (1 + rules.reversal)
    logs, largest = surrogate.switch_logs, 0.0
    for point in range(count):
        log_weight = 0.0
        for switch in range(3):
            quantile = (point * (LATTICE[switch] if count > 8 else 1 + 2 * switch) % count + 0.5) / count
            mean, spread = _moments(surrogate, 2 + switch)
            log_odds = min(max(mean + LOGISTIC_SCALE * spread * math.log(quantile / (1 - quantile)), -30.0), 30.0)
            passed = -math.log1p(math.exp(log_odds))
            taken = passed + log_odds
            if switch == ALPHA or (free > 0 and (switch == BETA or rules.reversal)):
                log_weight += rules.switch_prior[switch, 0] * taken + rules.switch_prior[switch, 1] * passed
                log_weight -= math.log(quantile * (1 - quantile))
            else:
                passed = 0.0
            slower, faster = (taken, passed) if switch == BETA2 else (passed, taken)
            logs[2 * switch * MAX_SWITCH_POINTS + point] = slower
            logs[(2 * switch + 1) * MAX_SWITCH_POINTS + point] = faster
        if point == 0 or log_weight > largest:  # relative to the largest, those that matter keep their precision
            for earlier in range(point):
                logs[STEPS * MAX_SWITCH_POINTS + earlier] -= log_weight - largest
            largest = log_weight
        logs[STEPS * MAX_SWITCH_POINTS + point] = log_weight - largest
