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


@dataclass(frozen=True)
class Estimate:
    """`log_evidence` is per rung and model. The others hold the last rung's jackknife deviations, one to a row."""

    log_evidence: Array
    by_batch: Array
    by_replicate: Array

    def standard_errors(self, contrasts: Array) -> Array:
        """One for each row of coefficients on the models.

        A batch is one round of one replicate. Batches are many, but miss a mode that holds a chain for longer than a
        round; replicates see it, but are few. So take the larger error.
        """
        variances = (np.square(deviations @ contrasts.T).sum(axis=0) for deviations in (self.by_batch, self.by_replicate))
        return np.asarray(np.sqrt(np.maximum(*variances)))


def estimate(occupancy: Array, log_weights: Array, guess: Array) -> Estimate:
    """`occupancy` is per round, replicate, rung and model, and `log_weights` per round, rung and model."""
    seen = occupancy.sum(axis=(0, 1)) + _UNSEEN
    sweeps = occupancy.sum(axis=(2, 3))
    sweeps_by_round = sweeps.sum(axis=1)[:, None, None]
    log_evidence = guess
    for _ in range(100):
        log_shares = log_weights + log_evidence
        shares = np.exp(np.maximum(log_shares - log_shares.max(axis=(1, 2), keepdims=True), -200))
        shares /= shares.sum(axis=(1, 2), keepdims=True)
        correction = np.log(seen / (sweeps_by_round * shares).sum(axis=0))
        log_evidence = log_evidence + correction
        if correction.max() - correction.min() < 1e-3:
            break
    # On rung 0, the prior, every model has evidence 1.
    anchor = np.log(seen[0].sum()) - np.logaddexp.reduce(np.log(seen[0]) - log_evidence[0])
    observed, expected = occupancy[:, :, [0, -1]], sweeps[:, :, None, None] * shares[:, None, [0, -1]]
    return Estimate(
        log_evidence - anchor,
        _jackknife(observed.reshape(-1, *observed.shape[2:]), expected.reshape(-1, *observed.shape[2:])),
        _jackknife(observed.sum(axis=0), expected.sum(axis=0)),
    )


def _log_ratios(observed: Array, expected: Array) -> Array:
    top = (observed[:, 1] + _UNSEEN) / (expected[:, 1] + 1e-300)
    return np.log(top * (expected[:, 0].sum(axis=1) / (observed[:, 0].sum(axis=1) + _UNSEEN))[:, None])


def _jackknife(observed: Array, expected: Array) -> Array:
    """How the log evidences move when each unit is left out, scaled so that the squares sum to a variance."""
    left_out = _log_ratios(np.maximum(observed.sum(axis=0) - observed, 0), expected.sum(axis=0) - expected)
    return np.asarray((left_out - left_out.mean(axis=0)) * np.sqrt(1 - 1 / len(left_out)))
