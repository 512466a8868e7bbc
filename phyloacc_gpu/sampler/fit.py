"""One locus from start to result, whichever driver runs its chains."""

import logging
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.model.locus import INVALID, MISSING, Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.ladder import build_ladder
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


Rounds = Generator[None, None, LocusResult]
"""Each `yield` asks the driver to run the chains until they have no sweeps left."""


def next_round(rounds: Rounds) -> LocusResult | None:
    """Prepare the chains for another round, or return the result."""
    try:
        next(rounds)
    except StopIteration as finished:
        return finished.value
    return None


def fit_locus(factory: ChainFactory, replicates: Chain, locus: Locus) -> Rounds:
    try:
        return (yield from _fit(factory, replicates, locus))
    except (ArithmeticError, ValueError) as error:
        log.warning("Locus %s failed: %s", locus.name, error)
        return without_numbers(FAILED, factory.problem)


def _fit(factory: ChainFactory, replicates: Chain, locus: Locus) -> Rounds:
    problem, settings = factory.problem, factory.settings
    ladder = build_ladder(problem, locus.bases.shape[1], settings.site_blocks)
    factory.start(replicates, locus, ladder)
    evidence = yield from Schedule(replicates, ladder, problem.models, settings).rounds()
    if replicates.core["not_finite"].any() or not np.isfinite(evidence.log_evidence[problem.models]).all():
        raise FloatingPointError("a likelihood was not a finite number")
    return LocusResult(OK if evidence.is_precise else EFFORT_CAP, evidence, summarize(replicates, problem))
