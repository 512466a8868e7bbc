"""What a locus's chains do from round to round: climb, learn the weights, then measure until precise."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.sampler.chain import MODELS, Chain
from phyloacc_gpu.sampler.evidence import Array, estimate
from phyloacc_gpu.sampler.ladder import Ladder
from phyloacc_gpu.sampler.precision import MIN_ASCENTS, Evidence, Judge, Need
from phyloacc_gpu.sampler.settings import Settings

NULL_ROUNDS = 7
"""The unit of effort: a typical null locus is done after this many short rounds' worth of sweeps."""

MIN_ROUNDS = 3
GAIN = 3.0
"""In a short round, Wang-Landau lowers a cell's log weight by this much if the chain spends its due share there."""

FLAT = 0.1
"""The weights are good enough once every cell gets this part of its share."""

POSTERIOR_SHARE = {Need.EVIDENCE: 0.25, Need.BAYES_FACTORS: 0.35, Need.DRAWS: 0.9, Need.NOTHING: 0.35}
"""The part of all sweeps that is set aside for the last rung."""


class Schedule:
    """Each `yield` asks the driver to run all the chains until they have no sweeps left."""

    def __init__(self, replicates: Chain, ladder: Ladder, models: list[int], settings: Settings) -> None:
        self._core, self._rungs = replicates.core, replicates.rungs[:, : len(ladder.positions)]
        self._models, self._settings = models, settings
        self._round = math.ceil(40 + ladder.length**2)  # a chain's time for about half a journey up and down
        self._unit = NULL_ROUNDS * self._round
        self._cap = math.ceil(settings.max_effort * self._unit)
        self._sweeps = 0

    def rounds(self) -> Generator[None, None, Evidence]:
        guess = yield from self._climb()
        guess = yield from self._learn(guess)
        return (yield from self._measure(guess))

    def _run(self, sweeps: int) -> Iterator[None]:
        self._rungs["occupancy"] = 0
        self._core["sweeps_left"] = sweeps
        self._sweeps += sweeps
        yield

    def _aim(self, shares: Array, log_evidence: Array) -> Array:
        """Set the weights that give each cell its share, if the guess at the evidence is right."""
        log_weights = np.log(shares) - log_evidence
        self._rungs["share"][:, :, self._models] = shares
        self._rungs["log_weight"][:, :, self._models] = log_weights
        return log_weights

    def _climb(self) -> Generator[None, None, Array]:
        """Each replicate climbs under one model."""
        chains, rungs = self._rungs.shape
        turn = np.arange(chains) % len(self._models)
        self._rungs["log_weight"] = np.where(np.eye(MODELS, dtype=bool)[self._models][turn], 0, -np.inf)[:, None]
        dwell = self._core["dwell"] = math.ceil(self._round / 2 / rungs)
        yield from self._run(dwell * rungs)
        self._core["dwell"] = 0
        climbs = np.zeros((chains, rungs))
        climbs[:, 1:] = (self._rungs["rise_above"][:, :-1] + self._rungs["rise_below"][:, 1:]).cumsum(axis=1) / 2
        return np.column_stack([climbs[turn == index].mean(axis=0) for index in range(len(self._models))])

    def _learn(self, guess: Array) -> Generator[None, None, Array]:
        """Wang-Landau: a visit lowers its cell's weight, until the replicates together visit all cells."""
        shares = self._shares(Need.EVIDENCE)
        self._core["gain"] = GAIN / self._round
        sweeps = self._round // 2
        while True:
            self._aim(shares, guess)
            yield from self._run(sweeps)
            guess = np.log(shares) - self._rungs["log_weight"][:, :, self._models].mean(axis=0)
            occupancy = self._rungs["occupancy"][:, :, self._models].mean(axis=0)
            if (occupancy > FLAT * sweeps * shares).all() or self._sweeps > self._cap / 5:
                self._core["gain"] = 0
                return guess
            sweeps += sweeps // 2

    def _measure(self, guess: Array) -> Generator[None, None, Evidence]:
        """Weights stay fixed within a round, so that occupancies are unbiased."""
        self._core["is_recording"] = True
        judge = Judge(self._models, self._settings)
        occupancies: list[Array] = []
        log_weights: list[Array] = []
        need = Need.EVIDENCE
        while True:
            log_weights.append(self._aim(self._shares(need), guess))
            yield from self._run(max(self._round, min(self._sweeps // 6, self._cap - self._sweeps)))
            occupancies.append(self._rungs["occupancy"][:, :, self._models])
            result = estimate(np.array(occupancies), np.array(log_weights), guess)
            guess, effort = result.log_evidence, self._sweeps / self._unit
            if len(occupancies) >= MIN_ROUNDS:
                evidence, need = judge.judge(result, self._core["ascents"].sum(axis=0), effort)
                if (need == Need.NOTHING and effort >= self._settings.min_effort) or self._sweeps >= self._cap:
                    return evidence

    def _shares(self, need: Need) -> Array:
        """The part of all sweeps that each rung and model should get.

        M0 is the shortest way down to the prior, so the others need less time on the low rungs. The last rung gives
        the draws, and alone settles a null locus's Bayes factors. Once only those are wanting, effort moves up.
        """
        height = np.linspace(0, 1, self._rungs.shape[1])[:, None]
        shares = np.where(np.equal(self._models, M0), 1, 0.3 + 0.7 * height)
        if need == Need.BAYES_FACTORS:
            shares *= 0.15 + height**2
        # A model whose posterior is hard to reach takes time from those that have been reached often enough.
        ascents = self._core["ascents"].sum(axis=0)[self._models]
        if ascents.min() < MIN_ASCENTS:
            shares[:, ascents >= 2 * MIN_ASCENTS] /= 5
        shares *= (1 - POSTERIOR_SHARE[need]) / shares.sum()
        shares[-1] += POSTERIOR_SHARE[need] * shares[-1] / shares[-1].sum()
        return shares
