"""What a locus's chains do from round to round: climb, learn the weights, then measure until precise."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import BAYES_FACTORS
from phyloacc_gpu.sampler.chain import MODELS, Chain
from phyloacc_gpu.sampler.evidence import Array, Estimate, estimate
from phyloacc_gpu.sampler.ladder import Ladder, T
from phyloacc_gpu.sampler.settings import Settings

POSTERIOR_SHARE = T.get("top", 0.35)
"""The extra part of all sweeps that goes to the last rung, which alone settles a null locus's Bayes factors."""

MIN_ASCENTS = 10
"""Standard errors are trusted once each posterior was reached from the prior this many times."""


@dataclass(frozen=True)
class Evidence:
    """Per model, and per Bayes factor. NaN where a model was not fitted."""

    log_evidence: Array
    log_evidence_se: Array
    log_bf: Array
    log_bf_se: Array
    is_precise: bool
    sweeps: int
    effort: float


class Schedule:
    """Each `yield` asks the driver to run all the chains until they have no sweeps left."""

    def __init__(self, replicates: Chain, ladder: Ladder, models: list[int], settings: Settings) -> None:
        self._core, self._rungs = replicates.core, replicates.rungs[:, : len(ladder.positions)]
        self._models, self._settings = models, settings
        self._positions = ladder.positions
        self._set_shares(None, False)
        # A chain's sweeps in a short round: time for about one trip up the ladder and down.
        self._round = math.ceil(T.get("r0", 40) + T.get("r2", 1.0) * ladder.length**2)
        self._null_sweeps = 4 * self._round
        self._sweeps = 0
        self._comparisons = [index for index, pair in enumerate(BAYES_FACTORS) if set(pair) <= set(models)]
        identity = np.eye(MODELS)[:, models]
        differences = [identity[BAYES_FACTORS[index][0]] - identity[BAYES_FACTORS[index][1]] for index in self._comparisons]
        self._contrasts = np.vstack([identity[models], *differences])

    def rounds(self) -> Generator[None, None, Evidence]:
        guess = yield from self._climb()
        guess = yield from self._learn(guess)
        return (yield from self._measure(guess))

    def _run(self, sweeps: int) -> Iterator[None]:
        self._rungs["occupancy"] = 0
        self._core["sweeps_left"] = sweeps
        self._sweeps += sweeps
        yield

    def _set_shares(self, log_evidence, only_bf) -> None:
        n = len(self._positions)
        shares = np.ones((n, len(self._models)))
        if log_evidence is not None and T.get("curv", 0):
            slopes = np.diff(log_evidence, axis=0) / np.diff(self._positions)[:, None]
            spans = np.sqrt(np.abs(np.diff(slopes, axis=0)) * (self._positions[2:] - self._positions[:-2])[:, None] / 2)
            shares = np.clip(np.pad(spans, ((1, 1), (0, 0)), mode="edge"), 0.4, 2.5) ** T.get("curv", 0)
        ramp = np.linspace(0, 1, n)
        shares[:, 1:] *= (T.get("low", 0.3) + (1 - T.get("low", 0.3)) * ramp)[:, None]
        shares /= shares.sum(axis=1, keepdims=True) / shares.mean(axis=1, keepdims=True) if 0 else 1
        top = T.get("top", 0.2)
        if only_bf:
            shares *= (T.get("bflow", 0.3) + ramp ** T.get("bfpow", 1))[:, None]
            top = T.get("bftop", 0.35)
        shares *= (1 - top) / shares.sum()
        shares[-1] += top / len(self._models)
        self._shares = shares
        self._rungs["share"][:, :, self._models] = shares

    def _set_weights(self, log_evidence: Array) -> Array:
        log_weights = np.asarray(np.log(self._shares) - log_evidence)
        self._rungs["log_weight"][:, :, self._models] = log_weights
        return log_weights

    def _climb(self) -> Generator[None, None, Array]:
        """Each replicate climbs under one model."""
        chains, rungs = self._rungs.shape
        turn = np.arange(chains) % len(self._models)
        self._rungs["log_weight"] = np.where(np.eye(MODELS, dtype=bool)[self._models][turn], 0, -np.inf)[:, None]
        dwell = self._core["dwell"] = math.ceil(T.get("climb", 0.5) * self._round / rungs)
        yield from self._run(dwell * rungs)
        self._core["dwell"] = 0
        rises = (self._rungs["rise_above"][:, :-1] + self._rungs["rise_below"][:, 1:]) / 2
        climbs = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.column_stack([climbs[turn == index].mean(axis=0) for index in range(len(self._models))])

    def _learn(self, guess: Array) -> Generator[None, None, Array]:
        """Wang-Landau: a visit lowers its cell's weight, until the replicates together visit all cells."""
        sweeps = self._round * T.get("learn", 0.5)
        while True:
            self._set_weights(guess)
            self._core["gain"] = T.get("gain", 3.0) / self._round
            yield from self._run(math.ceil(sweeps))
            guess = np.log(self._shares) - self._rungs["log_weight"][:, :, self._models].mean(axis=0)
            occupancy = self._rungs["occupancy"][:, :, self._models].mean(axis=0) / sweeps
            is_flat = (occupancy > T.get("flat", 0.1) * self._shares).all()
            if is_flat or self._sweeps > self._settings.max_effort * self._null_sweeps / 5:
                self._core["gain"] = 0
                return np.asarray(guess)
            sweeps *= 1.5

    def _measure(self, guess: Array) -> Generator[None, None, Evidence]:
        """Weights stay fixed within a round, so that occupancies are unbiased."""
        self._core["is_recording"] = True
        cap = math.ceil(self._settings.max_effort * self._null_sweeps)
        occupancies: list[Array] = []
        log_weights: list[Array] = []
        while True:
            log_weights.append(self._set_weights(guess))
            yield from self._run(max(self._round, min(self._sweeps // 6, cap - self._sweeps)))
            occupancies.append(self._rungs["occupancy"][:, :, self._models])
            result = estimate(np.array(occupancies), np.array(log_weights), guess)
            guess = result.log_evidence
            evidence = self._report(result)
            self._set_shares(guess, self._only_bf)
            if len(occupancies) >= 3:
                if (evidence.is_precise and evidence.effort >= self._settings.min_effort) or self._sweeps >= cap:
                    return evidence

    def _report(self, result: Estimate) -> Evidence:
        settings, models = self._settings, len(self._models)
        values, errors = self._contrasts @ result.log_evidence[-1], result.standard_errors(self._contrasts)
        allowed = np.maximum(settings.bayes_factor_se, settings.relative_se * np.abs(values))
        allowed[:models] = max(settings.evidence_se, settings.relative_se * np.abs(values[models:]).max())
        ascents = self._core["ascents"].sum(axis=0)[self._models]
        self._only_bf = (1.3 * errors <= allowed)[:models].all() and ascents.min() >= T.get("asc", 8)
        return Evidence(
            _spread(values[:models], self._models),
            _spread(errors[:models], self._models),
            _spread(values[models:], self._comparisons),
            _spread(errors[models:], self._comparisons),
            is_precise=bool((errors * (1 + T.get("mg", 1.5) / math.sqrt(min(len(result.by_batch), 10 * len(self._core)))) <= allowed).all() and ascents.min() >= T.get("asc", 8)),
            sweeps=self._sweeps * len(self._core),
            effort=self._sweeps / self._null_sweeps,
        )


def _spread(values: Array, places: list[int]) -> NDArray[np.float64]:
    spread = np.full(3, np.nan)
    spread[places] = values
    return spread
