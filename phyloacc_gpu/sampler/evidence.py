"""Evidence, with standard errors, from the time that chains spent in each cell of the (rung, model) grid.

A chain visits a cell in proportion to its weight times its evidence. Rounds had different weights, and are pooled by
maximum likelihood (the weighted histogram method).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_UNSEEN = 1e-3
"""The occupancy, in sweeps, granted to a cell that no chain came near."""


ERAS = 4


@dataclass(frozen=True)
class Estimate:
    """The first two are per rung and model. `deviations` holds the last rung's jackknives, a row per unit left out."""

    log_evidence: Array
    occupancy: Array
    deviations: list[Array]

    def standard_errors(self, contrasts: Array) -> Array:
        """One for each row of coefficients on the models: the largest of the jackknives."""
        return np.sqrt(np.max([np.square(rows @ contrasts.T).sum(axis=0) for rows in self.deviations], axis=0))


def _pool(occupancy: Array, log_weights: Array, guess: Array) -> tuple[Array, Array]:
    """From arrays per round, rung and model: the log evidences, and the share of each round that they predict."""
    seen = occupancy.sum(axis=0) + _UNSEEN
    sweeps = occupancy.sum(axis=(1, 2), keepdims=True)
    log_evidence = guess
    for _ in range(100):
        log_shares = log_weights + log_evidence
        shares = np.exp(np.maximum(log_shares - log_shares.max(axis=(1, 2), keepdims=True), -200))
        shares /= shares.sum(axis=(1, 2), keepdims=True)
        correction = np.log(seen / (sweeps * shares).sum(axis=0))
        log_evidence = log_evidence + correction
        if correction.max() - correction.min() < 1e-3:
            break
    # On rung 0, the prior, every model has evidence 1.
    anchor = np.log(seen[0].sum()) - np.logaddexp.reduce(np.log(seen[0]) - log_evidence[0])
    return log_evidence - anchor, shares


def estimate(occupancy: Array, log_weights: Array, guess: Array) -> Estimate:
    """`occupancy` is per round, replicate, rung and model, and `log_weights` per round, rung and model.

    The jackknife leaves out three kinds of unit. Batches (one round of one replicate) are many, but miss a mode that
    holds a chain for longer than a round. Replicates see that mode. Eras (runs of rounds) see one that all replicates
    found late.
    """
    log_evidence, shares = _pool(occupancy.sum(axis=1), log_weights, guess)
    sweeps = occupancy.sum(axis=(2, 3), keepdims=True)
    batches = np.stack([occupancy[:, :, [0, -1]], sweeps * shares[:, None, [0, -1]]], axis=2)
    elapsed = sweeps[:, 0, 0, 0].cumsum()
    era_starts = np.unique(np.searchsorted(elapsed, np.arange(ERAS) * elapsed[-1] / ERAS, side="right"))
    eras = np.add.reduceat(batches.sum(axis=1), era_starts)
    units = batches.reshape(-1, *batches.shape[2:]), batches.sum(axis=0), eras
    return Estimate(log_evidence, occupancy.sum(axis=(0, 1)), [_jackknife(unit) for unit in units])


def _jackknife(units: Array) -> Array:
    """How the log evidences move when each unit is left out, scaled so that the squares sum to a variance.

    `units` is per unit, observed or expected, first or last rung, and model.
    """
    rest = np.maximum(units.sum(axis=0) - units, 0) + _UNSEEN
    relative = np.log(rest[:, :, 1] / rest[:, :, 0].sum(axis=2, keepdims=True))
    left_out = relative[:, 0] - relative[:, 1]
    return (left_out - left_out.mean(axis=0)) * np.sqrt(1 - 1 / len(units))
