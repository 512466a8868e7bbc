"""What a locus's chains do from round to round: climb, learn the weights, then measure until precise."""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.sampler.chain import FLIP, MODELS, REDRAW_TREE, Chain
from phyloacc_gpu.sampler.evidence import Array, estimate
from phyloacc_gpu.sampler.ladder import Ladder
from phyloacc_gpu.sampler.precision import MIN_ASCENTS, Evidence, Judge, Need, missing_draws, with_brackets
from phyloacc_gpu.sampler.shares import POSTERIOR_SHARE, shares_of_cells

NULL_ROUNDS = 7
"""The unit of effort: a typical null locus is done after this many short rounds' worth of sweeps."""

MIN_ROUNDS = 3
GAIN = 3.0
"""In a short round, Wang-Landau lowers a cell's log weight by this much if the chain spends its due share there."""

FLAT = 0.1
"""The weights are good enough once every cell gets this part of its share."""

RESERVE, PATIENCE = 0.2, 40
"""This part of the cap is kept for models that trap the chains, provided that so much effort comes before it."""

WALK, RETRY = 0.01, 0.03
"""The parts of the cap for each walk along the ladder under such a model, and for measuring the others without it."""

SHUNNED = -1e6
"""The log weight of a model that a chain must leave, but may not yet be able to."""

BORROWING_MARGIN = 5.0
"""About the noise of a climb, in log units."""


class Schedule:
    """Each `yield` asks the driver to run all the chains until they have no sweeps left.

    Between rounds, a driver may move the chains to other memory, and `follow` them there. A schedule depends on nothing
    but what it has `observed` of the chains. Given that `to_replay`, a new one takes the same course.
    """

    def __init__(self, replicates: Chain, ladder: Ladder, judge: Judge) -> None:
        self._judge, self._models, self._settings = judge, judge.models, judge.settings
        self._rung_count = len(ladder.positions)
        self._repeats = ladder.repeats
        self._round = math.ceil(40 + ladder.length**2)  # a chain's time for about half a journey up and down
        self._unit = NULL_ROUNDS * self._round
        self._cap = math.ceil(self._settings.max_effort * self._unit)
        deadline = (1 - RESERVE) * self._cap
        self._deadline = deadline if deadline >= PATIENCE * self._unit else math.inf
        self._sweeps, self._draws = 0, replicates.draws.shape[1]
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
        evidence, guess = yield from self._measure(guess, start=0)
        brackets = {}
        while self._is_trapped():
            # One trap starves all models of visits. The narrowest is the most likely to hold it.
            model = int(self._models[self._ascents()[self._models] < MIN_ASCENTS][0])
            brackets[model] = yield from self._bracket(model)
            if not (is_kept := self._models != model).any():
                break
            self._keep_to(self._models[is_kept].tolist())
            guess = yield from self._learn(np.ascontiguousarray(guess[:, is_kept]))
            evidence, guess = yield from self._measure(guess, start=self._sweeps)
        return with_brackets(evidence, brackets, self.effort) if brackets else evidence

    def _is_trapped(self) -> bool:
        """Whether the time is up, with chains still caught in one model's rival explanations."""
        return self._sweeps >= self._deadline and bool(self._ascents()[self._models].min() < MIN_ASCENTS)

    def _keep_to(self, models: list[int]) -> None:
        self._judge = Judge(models, self._settings)
        self._models, self._deadline = self._judge.models, self._sweeps + RETRY * self._cap
        self._rungs["log_weight"] = np.where(np.isin(np.arange(MODELS), models), 0, SHUNNED)
        self._core["is_recording"], self._core["ascents"] = False, 0
        # Or the new draws would hardly enter a sample of the very many from the trap.
        self._core["draws_seen"] = np.minimum(self._core["draws_seen"], self._draws)

    def _bracket(self, model: int) -> Generator[None, None, tuple[float, float]]:
        """Bounds on a model's log evidence, from slow walks along the ladder.

        A walk down keeps to the posterior's mode for too long, so its integral is too high. A walk up finds that mode
        late or never, and is too low. With the states pinned it cannot stray, and lacks only the other states' part.
        """
        up, sweeps = range(self._rung_count), WALK * self._cap
        self._rungs["log_weight"] = np.where(np.arange(MODELS) == model, 0, SHUNNED)
        yield from self._walk(up[-1:], sweeps / 2)
        log_priors = self._observe(self._core["state_log_prior"][:, model] + math.log(1 / 2))  # the root's two states
        self._rungs["repeats"][..., REDRAW_TREE : FLIP + 1] = 0
        pinned_down = log_priors + (yield from self._walk(up[::-1], sweeps))
        pinned_up = log_priors + (yield from self._walk(up, sweeps))
        self._rungs["repeats"] = self._repeats
        free_down = yield from self._walk(up[::-1], sweeps)
        free_up = yield from self._walk(up, sweeps)
        is_under_model = np.isfinite(log_priors)
        lower, upper = np.maximum(pinned_up, free_up), np.maximum(pinned_down, free_down)
        return lower[is_under_model].max(), upper[is_under_model].max()

    def _walk(self, rungs: Sequence[int], sweeps: float) -> Generator[None, None, Array]:
        """Returns each chain's integral of the log-likelihood over the ladder."""
        self._rungs["rise_above"] = self._rungs["rise_below"] = 0
        dwell = self._core["dwell"] = math.ceil(sweeps / len(rungs))
        for rung in rungs:
            self._core["rung"] = rung
            yield from self._run(dwell)
            integrals = self._integrals()  # a replay counts on each round to observe something
        self._core["dwell"] = 0
        return integrals[:, -1]

    def _integrals(self) -> Array:
        """Up to each rung, per chain."""
        rises = self._observe(self._rungs["rise_above"][:, :-1] + self._rungs["rise_below"][:, 1:])
        return np.column_stack([np.zeros(len(rises)), rises.cumsum(axis=1) / 2])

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
        climbs = self._integrals()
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

    def _measure(self, guess: Array, start: int) -> Generator[None, None, tuple[Evidence, Array]]:
        """Weights stay fixed within a round, so that occupancies are unbiased."""
        self._core["is_recording"] = True
        occupancies: list[Array] = []
        log_weights: list[Array] = []
        need, ascents, sweeps = Need.EVIDENCE, [0] * guess.shape[1], 0
        while True:
            log_weights.append(self._aim(self._shares(need, ascents), guess))
            yield from self._run(sweeps or self._next_sweeps(start))
            occupancies.append(self._read("occupancy"))
            result = estimate(np.array(occupancies), np.array(log_weights), guess, self._judge.contrasts)
            guess, ascents = result.log_evidence, self._ascents()[self._models].tolist()
            evidence, need = self._judge.judge(result, min(ascents), self.effort)
            is_done = need == Need.NOTHING and self.effort >= self._settings.min_effort
            if len(occupancies) >= MIN_ROUNDS and (is_done or self._sweeps >= self._cap or self._is_trapped()):
                return evidence, guess
            sweeps = self._sweeps_for(missing_draws(result)) if need == Need.DRAWS else 0

    def _next_sweeps(self, start: int) -> int:
        """Rounds grow, and stop short of the deadline and of the cap."""
        end = math.ceil(min(self._deadline if self._sweeps < self._deadline else math.inf, self._cap))
        return max(self._round, min((self._sweeps - start) // 6, end - self._sweeps))

    def _sweeps_for(self, draws: float) -> int:
        """What the missing draws should take, within half a round and two. Batches should stay alike in size."""
        sweeps = 1.15 * draws * len(self._models) / len(self._core) / POSTERIOR_SHARE[Need.DRAWS]
        return math.ceil(max(self._round / 2, min(sweeps, 2 * self._round, self._cap - self._sweeps)))

    def _shares(self, need: Need, ascents: list[int]) -> Array:
        # A model whose posterior is hard to reach takes time from those that have been reached often enough.
        is_sated = tuple(min(ascents) < MIN_ASCENTS and count >= 2 * MIN_ASCENTS for count in ascents)
        return shares_of_cells(self._rung_count, tuple(self._models.tolist()), need, is_sated)
