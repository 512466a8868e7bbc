"""What a locus's chains do from round to round: climb, learn the weights, then measure until precise."""

import functools
import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0, M1, M2
from phyloacc_gpu.sampler.chain import MODELS, Chain
from phyloacc_gpu.sampler.evidence import Array, estimate
from phyloacc_gpu.sampler.ladder import Ladder
from phyloacc_gpu.sampler.precision import MIN_ASCENTS, Evidence, Judge, Need, missing_draws, with_m0_from

NULL_ROUNDS = 7
"""The unit of effort: a typical null locus is done after this many short rounds' worth of sweeps."""

MIN_ROUNDS = 3
GAIN = 3.0
"""In a short round, Wang-Landau lowers a cell's log weight by this much if the chain spends its due share there."""

FLAT = 0.1
"""The weights are good enough once every cell gets this part of its share."""

RESERVE, PATIENCE = 0.1, 20
"""This part of the cap goes to M1 and M2 alone, if M0 still traps the chains after at least this much effort."""

BORROWING_MARGIN = 5.0
"""About the noise of a climb, in log units."""

POSTERIOR_SHARE = {Need.EVIDENCE: 0.25, Need.BAYES_FACTORS: 0.35, Need.DRAWS: 0.9, Need.NOTHING: 0.35}
"""The part of all sweeps that is set aside for the last rung."""


class Schedule:
    """Each `yield` asks the driver to run all the chains until they have no sweeps left.

    Between rounds, a driver may move the chains to other memory, and `follow` them there. A schedule depends on nothing
    but what it has `observed` of the chains. Given that `to_replay`, a new one takes the same course.
    """

    def __init__(self, replicates: Chain, ladder: Ladder, judge: Judge) -> None:
        self._judge, self._models, self._settings = judge, judge.models, judge.settings
        self._rung_count = len(ladder.positions)
        self._round = math.ceil(40 + ladder.length**2)  # a chain's time for about half a journey up and down
        self._unit = NULL_ROUNDS * self._round
        self._cap = math.ceil(self._settings.max_effort * self._unit)
        self._sweeps = 0
        self.observed: list[NDArray[Any]] = []
        self.to_replay: Array = np.empty(0)
        self.follow(replicates)

    def follow(self, replicates: Chain) -> None:
        self._core, self._rungs = replicates.core, replicates.rungs[:, : self._rung_count]

    @property
    def effort(self) -> float:
        return self._sweeps / self._unit

    def rounds(self) -> Generator[None, None, Evidence]:
        guess = yield from self._climb()
        guess = yield from self._learn(guess)
        evidence, guess = yield from self._measure(guess)
        if not self._is_m0_a_trap():
            return evidence
        # M1 against M2 decides the call, and their posteriors say where the locus sped up. Neither needs M0.
        self._judge = Judge([M1, M2], self._settings)
        self._models, self._rungs["log_weight"][:, :, M0] = self._judge.models, -np.inf
        self._core["is_recording"], self._core["ascents"] = False, 0
        guess = yield from self._learn(np.ascontiguousarray(guess[:, self._models]))
        return with_m0_from(evidence, (yield from self._measure(guess))[0])

    def _is_m0_a_trap(self) -> bool:
        """Whether the effort is nearly spent, with chains still caught in rival explanations under M0."""
        is_late = self._sweeps >= max((1 - RESERVE) * self._cap, PATIENCE * self._unit)
        return len(self._models) == MODELS and is_late and self._ascents()[M0] < MIN_ASCENTS

    def _run(self, sweeps: int) -> Iterator[None]:
        self._rungs["occupancy"] = 0
        self._core["sweeps_left"] = sweeps
        self._sweeps += sweeps
        yield

    def _observe(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.to_replay.size:
            past, self.to_replay = np.split(self.to_replay, [values.size])
            values = past.reshape(values.shape).astype(values.dtype)
        self.observed.append(values)
        return values

    def _ascents(self) -> NDArray[np.int64]:
        return self._observe(self._core["ascents"].sum(axis=0))

    def _read(self, field: str) -> Array:
        """Per replicate, rung and fitted model."""
        return self._observe(np.ascontiguousarray(self._rungs[field][:, :, self._models]))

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
        self._rungs["log_weight"] = np.where(self._models[turn, None] == np.arange(MODELS), 0, -np.inf)[:, None]
        dwell = self._core["dwell"] = math.ceil(self._round / 2 / rungs)
        yield from self._run(dwell * rungs)
        self._core["dwell"] = 0
        climbs = np.zeros((chains, rungs))
        rises = self._observe(self._rungs["rise_above"][:, :-1] + self._rungs["rise_below"][:, 1:])
        climbs[:, 1:] = rises.cumsum(axis=1) / 2
        took_turn = turn[:, None] == np.arange(len(self._models))
        own = (climbs[:, :, None] * (took_turn / took_turn.sum(axis=0))[:, None]).sum(axis=0)
        # On a large tree, a quick climb can miss the accelerated states that a narrower model's climb found.
        log_priors = self._observe(self._core["state_log_prior"][:, self._models])
        borrowed = climbs[:, :, None] + (log_priors - log_priors[took_turn][:, None])[:, None]
        return np.maximum(own, borrowed.max(axis=0) - BORROWING_MARGIN)

    def _learn(self, guess: Array) -> Generator[None, None, Array]:
        """Wang-Landau: a visit lowers its cell's weight, until the replicates together visit all cells."""
        shares = self._shares(Need.EVIDENCE, [0] * guess.shape[1])
        self._core["gain"] = GAIN / self._round
        sweeps, chains, limit = self._round // 2, len(self._core), self._sweeps + (self._cap - self._sweeps) / 5
        while True:
            self._aim(shares, guess)
            yield from self._run(sweeps)
            guess = np.log(shares) - self._read("log_weight").sum(axis=0) / chains
            is_flat = (self._read("occupancy").sum(axis=0) > FLAT * chains * sweeps * shares).all()
            if is_flat or self._sweeps > limit:
                self._core["gain"] = 0
                return guess
            sweeps += sweeps // 2

    def _measure(self, guess: Array) -> Generator[None, None, tuple[Evidence, Array]]:
        """Weights stay fixed within a round, so that occupancies are unbiased."""
        self._core["is_recording"] = True
        occupancies: list[Array] = []
        log_weights: list[Array] = []
        need, ascents, sweeps = Need.EVIDENCE, [0] * guess.shape[1], 0
        start = self._sweeps if M0 not in self._models else 0
        while True:
            log_weights.append(self._aim(self._shares(need, ascents), guess))
            yield from self._run(sweeps or self._next_sweeps(start))
            occupancies.append(self._read("occupancy"))
            result = estimate(np.array(occupancies), np.array(log_weights), guess, self._judge.contrasts)
            guess, ascents = result.log_evidence, self._ascents()[self._models].tolist()
            evidence, need = self._judge.judge(result, min(ascents), self.effort)
            is_done = need == Need.NOTHING and self.effort >= self._settings.min_effort
            if len(occupancies) >= MIN_ROUNDS and (is_done or self._sweeps >= self._cap or self._is_m0_a_trap()):
                return evidence, guess
            sweeps = self._sweeps_for(missing_draws(result)) if need == Need.DRAWS else 0

    def _next_sweeps(self, start: int) -> int:
        """Rounds grow, and stop short of the reserve and of the cap."""
        reserve = math.ceil((1 - RESERVE) * self._cap)
        end = reserve if self._sweeps < reserve else self._cap
        return max(self._round, min((self._sweeps - start) // 6, end - self._sweeps))

    def _sweeps_for(self, draws: float) -> int:
        """What the missing draws should take, within half a round and two. Batches should stay alike in size."""
        sweeps = 1.15 * draws * len(self._models) / len(self._core) / POSTERIOR_SHARE[Need.DRAWS]
        return math.ceil(max(self._round / 2, min(sweeps, 2 * self._round, self._cap - self._sweeps)))

    def _shares(self, need: Need, ascents: list[int]) -> Array:
        # A model whose posterior is hard to reach takes time from those that have been reached often enough.
        is_sated = tuple(min(ascents) < MIN_ASCENTS and count >= 2 * MIN_ASCENTS for count in ascents)
        return _shares(self._rung_count, tuple(self._models.tolist()), need, is_sated)


@functools.cache
def _shares(rungs: int, models: tuple[int, ...], need: Need, is_sated: tuple[bool, ...]) -> Array:
    """The part of all sweeps that each rung and model should get.

    M0 is the shortest way down to the prior, so the others need less time on the low rungs. The last rung gives the
    draws, and alone settles a null locus's Bayes factors. Once only those are wanting, effort moves up.
    """
    height = np.linspace(0, 1, rungs)[:, None]
    shares = np.where(np.equal(models, M0), 1, 0.3 + 0.7 * height) / np.where(is_sated, 5, 1)
    if need == Need.BAYES_FACTORS:
        shares *= 0.15 + height**2
    shares *= (1 - POSTERIOR_SHARE[need]) / shares.sum()
    shares[-1] += POSTERIOR_SHARE[need] * shares[-1] / shares[-1].sum()
    return shares
