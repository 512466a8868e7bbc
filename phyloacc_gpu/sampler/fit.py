"""One locus from start to result, whichever driver runs its chains."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.locus import INVALID, MISSING, Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.posterior import Posterior, blank_posterior, summarize
from phyloacc_gpu.sampler.precision import Evidence
from phyloacc_gpu.sampler.schedule import Schedule
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)

OK, EFFORT_CAP, FAILED = "ok", "effort_cap", "failed"
MAX_SITES, MAX_CELLS = 100_000, 25_000_000


@dataclass(frozen=True)
class LocusResult:
    status: str
    evidence: Evidence
    posterior: Posterior


def reason_to_skip(locus: Locus) -> str | None:
    if locus.bases.shape[1] > MAX_SITES or locus.bases.size > MAX_CELLS:
        return "too_long"
    if (locus.bases == INVALID).any():
        return "invalid_character"
    if (locus.bases == MISSING).all():
        return "no_data"
    return None


def without_numbers(status: str, problem: Problem) -> LocusResult:
    blank = np.full(3, np.nan)
    return LocusResult(status, Evidence(blank, blank, blank, blank, False, np.nan), blank_posterior(problem))


class Fit:
    """Starts `replicates` on a locus. A driver then calls `next_round` and runs the chains, in turn."""

    def __init__(self, factory: ChainFactory, replicates: Chain, locus: Locus) -> None:
        self._problem, self._name = factory.problem, locus.name
        ladder = factory.ladder(locus.bases.shape[1])
        factory.start(replicates, locus, ladder)
        self._schedule = Schedule(replicates, ladder, factory.judge)
        self._rounds = self._schedule.rounds()
        self._evidence: Evidence | None = None

    @property
    def effort(self) -> float:
        """With the round that was prepared last."""
        return self._schedule.effort

    def next_round(self, replicates: Chain) -> bool:
        """Give the chains sweeps to run, or return False. Only their cores and their rungs are touched."""
        self._schedule.follow(replicates)
        try:
            next(self._rounds)
            return True
        except StopIteration as finished:
            self._evidence = finished.value
        except (ArithmeticError, ValueError) as error:
            log.warning("Locus %s failed: %s", self._name, error)
        return False

    def history(self) -> NDArray[np.float64]:
        """All that the rounds so far have shown."""
        return np.concatenate([np.empty(0), *self._schedule.observed], axis=None)

    def replay(self, replicates: Chain, history: NDArray[np.float64]) -> None:
        """Take a new fit to the round that another with this history had prepared, without running the chains."""
        self._schedule.to_replay = history
        while self.next_round(replicates) and self._schedule.to_replay.size:
            pass

    def result(self, replicates: Chain) -> LocusResult:
        """Reads the chains' cores and draws."""
        problem, evidence = self._problem, self._evidence
        if evidence is None:
            return without_numbers(FAILED, problem)
        if replicates.core["not_finite"].any() or not np.isfinite(evidence.log_evidence[problem.models]).all():
            log.warning("Locus %s failed: a likelihood was not a finite number", self._name)
            return without_numbers(FAILED, problem)
        return LocusResult(OK if evidence.is_precise else EFFORT_CAP, evidence, summarize(replicates, problem))
