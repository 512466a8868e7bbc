"""Evidence, with standard errors, from the time that chains spent in each cell of the (rung, model) grid.

A chain visits a cell in proportion to its weight times its evidence. Rounds had different weights, and are pooled by
maximum likelihood (the weighted histogram method). This runs after every round of every locus, so it is compiled.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, entry_point

Array = NDArray[np.float64]
_UNSEEN = 1e-3
"""The occupancy, in sweeps, granted to a cell that no chain came near."""

ERAS = 4
_OBSERVED, _EXPECTED = 0, 1


class Estimate(NamedTuple):
    """The first two are per rung and model. `variances` is per kind of jackknife and contrast."""

    log_evidence: Array
    occupancy: Array
    variances: Array
    batches: int


def estimate(occupancy: Array, log_weights: Array, guess: Array, contrasts: Array) -> Estimate:
    """`occupancy` is per round, replicate, rung and model, and `log_weights` per round, rung and model.

    `contrasts` has rows of coefficients on the last rung's log evidences. The jackknife leaves out three kinds of
    unit. Batches (one round of one replicate) are many, but miss a mode that holds a chain for longer than a round.
    Replicates see that mode. Eras (runs of rounds) see one that all replicates found late.
    """
    rounds, replicates, _, models = occupancy.shape
    seen, sweeps = occupancy.sum(axis=(0, 1)), occupancy.sum(axis=(2, 3))
    result = Estimate(guess.copy(), seen, np.zeros((3, len(contrasts))), rounds * replicates)
    shares, units = np.empty(log_weights.shape), np.empty((result.batches + ERAS + 1, 2, 2, models))
    _pool(seen, sweeps.sum(axis=1), log_weights, result.log_evidence, shares)
    _jackknives(occupancy, sweeps, shares, contrasts, units, result.variances)
    return result


@entry_point
def _pool(seen: Array, sweeps: Array, log_weights: Array, log_evidence: Array, shares: Array) -> None:
    """Refine the log evidences, and fill in the share of each round that they predict for each cell."""
    rounds, rungs, models = shares.shape
    for _ in range(100):
        for turn in range(rounds):
            _predict(log_weights[turn], log_evidence, shares[turn])
        lowest, highest = math.inf, -math.inf
        for rung in range(rungs):
            for model in range(models):
                expected = 0.0
                for turn in range(rounds):
                    expected += sweeps[turn] * shares[turn, rung, model]
                correction = math.log((seen[rung, model] + _UNSEEN) / expected)
                log_evidence[rung, model] += correction
                lowest, highest = min(lowest, correction), max(highest, correction)
        if highest - lowest < 1e-3:
            break
    # On rung 0, the prior, every model has evidence 1.
    first = log_evidence[0, 0]
    observed = weighted = 0.0
    for model in range(models):
        observed += seen[0, model] + _UNSEEN
        weighted += (seen[0, model] + _UNSEEN) * math.exp(min(first - log_evidence[0, model], 600.0))
    for rung in range(rungs):
        for model in range(models):
            log_evidence[rung, model] -= first + math.log(observed / weighted)


@compiled
def _predict(log_weights: Array, log_evidence: Array, shares: Array) -> None:
    largest, total = -math.inf, 0.0
    for rung, model in np.ndindex(shares.shape):
        largest = max(largest, float(log_weights[rung, model] + log_evidence[rung, model]))
    for rung, model in np.ndindex(shares.shape):
        shares[rung, model] = math.exp(max(float(log_weights[rung, model] + log_evidence[rung, model]) - largest, -200))
        total += float(shares[rung, model])
    for rung, model in np.ndindex(shares.shape):
        shares[rung, model] /= total


@entry_point
def _jackknives(
    occupancy: Array, sweeps: Array, shares: Array, contrasts: Array, units: Array, variances: Array
) -> None:
    """`units` is scratch: per unit, observed or expected, first or last rung, and model. The last row is their sum."""
    rounds, replicates, rungs, models = occupancy.shape
    duration = 0.0
    for turn in range(rounds):
        duration += sweeps[turn, 0]
    for kind in range(3):
        for cell in np.ndindex(units.shape):
            units[cell] = 0.0
        elapsed, era, last_quarter, count = 0.0, -1, -1, 0
        for turn in range(rounds):
            elapsed += sweeps[turn, 0]
            quarter = math.ceil(ERAS * elapsed / duration - 1e-9)
            era, last_quarter = era + (quarter != last_quarter), quarter
            for replicate in range(replicates):
                unit = (turn * replicates + replicate, replicate, era)[kind]
                count = max(count, unit + 1)
                for end, model in np.ndindex(2, models):
                    rung = end * (rungs - 1)
                    for row in (unit, len(units) - 1):
                        units[row, _OBSERVED, end, model] += occupancy[turn, replicate, rung, model]
                        units[row, _EXPECTED, end, model] += sweeps[turn, replicate] * shares[turn, rung, model]
        for contrast in range(len(contrasts)):
            total = squares = 0.0
            for unit in range(count):
                shift = 0.0
                for side, sign in ((_OBSERVED, 1), (_EXPECTED, -1)):
                    shift += sign * _without(units[len(units) - 1, side], units[unit, side], contrasts[contrast])
                total, squares = total + shift, squares + shift * shift
            variances[kind, contrast] = max(squares - total * total / count, 0.0) * (1 - 1 / count)


@compiled
def _without(total: Array, unit: Array, contrast: Array) -> float:
    """A contrast of the last rung's log occupancies, relative to the first rung's, with one unit left out."""
    on_prior = value = 0.0
    for model in range(len(contrast)):
        on_prior += max(total[0, model] - unit[0, model], 0.0) + _UNSEEN
    for model in range(len(contrast)):
        if contrast[model] != 0:
            value += contrast[model] * math.log((max(total[1, model] - unit[1, model], 0.0) + _UNSEEN) / on_prior)
    return value
