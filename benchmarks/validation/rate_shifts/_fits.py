"""Loci of the paper's design, simulated and fitted once however many studies ask for them."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.validation.rate_shifts._design import SITES, paper_problem
from benchmarks.validation.study import Plan
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import SimulatedLocus, scenario_states, simulate_locus
from phyloacc_gpu.sampler import posterior
from phyloacc_gpu.sampler.posterior import FAILED, PARAMETERS, STATISTICS
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

MODES = ("gt", "st")
NULL = ""
BF1, BF2, BF3 = range(3)
BATCH_LOCI = 8

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Sample:
    """An endless series of loci, with these clades accelerated and with the paper's thetas times a factor."""

    accelerated: str
    theta_scale: float = 1.0


@dataclass(frozen=True)
class Fits:
    """Each array has a row per locus."""

    results: posterior.Fits

    @property
    def log_bf(self) -> Array:
        return self.results.log_bf

    @property
    def log_bf_against_m0(self) -> Array:
        """Per model. `gt` mode has no absolute evidences by default."""
        return np.column_stack([np.zeros(len(self.log_bf)), self.log_bf[:, BF1], self.log_bf[:, BF3]])

    def state_probability(self, models: int | NDArray[np.int64]) -> Array:
        """Per branch and state, under one model or under each locus's own."""
        probabilities = self.results.state_probability.astype(float)
        return probabilities[np.arange(len(probabilities)), models]

    def acceleration(self, model: int | None = None) -> Array:
        """Its probability on each branch. Without a model, under the one with the most evidence."""
        models = self.log_bf_against_m0.argmax(axis=1) if model is None else model
        return self.state_probability(models)[:, :, ACCELERATED]

    def parameter(self, models: int | NDArray[np.int64], name: str, statistic: str = "mean") -> Array:
        values = self.results.parameters.astype(float)
        return values[np.arange(len(values)), models, PARAMETERS.index(name), STATISTICS.index(statistic)]


def joined(parts: Sequence[posterior.Fits], loci: slice | NDArray[np.int64] = slice(None)) -> Fits:
    """These loci, of the parts laid end to end."""
    return Fits(posterior.Fits._make(np.concatenate(fields)[loci] for fields in zip(*parts, strict=True)))


def random_for(plan: Plan, *purpose: object) -> np.random.Generator:
    """A stream of its own, so that no result depends on which studies run."""
    return np.random.default_rng([plan.seed, zlib.crc32(repr(purpose).encode())])


def fit_loci(plan: Plan, sampler: Sampler, loci: Sequence[Locus]) -> Fits:
    whole = task_of(sampler, loci)
    tasks = (whole.part(whole.indices[first : first + BATCH_LOCI]) for first in range(0, len(loci), BATCH_LOCI))
    indices, parts = zip(*fit_on(Engine((), plan.threads), tasks), strict=True)
    fits = joined(parts, np.concatenate(indices).argsort())
    if (fits.results.status == FAILED).any():
        raise RuntimeError("The sampler failed on a simulated locus.")
    return fits


@functools.cache
def _source(sample: Sample) -> Problem:
    return paper_problem(sample.accelerated, theta_scale=sample.theta_scale)


@functools.cache
def _simulated(plan: Plan, sample: Sample, index: int) -> SimulatedLocus:
    problem, random = _source(sample), random_for(plan, sample.accelerated, float(sample.theta_scale), index)
    return simulate_locus(problem, scenario_states(problem, accelerated=True), SITES, random)


def simulated(plan: Plan, sample: Sample, count: int) -> list[SimulatedLocus]:
    return [_simulated(plan, sample, index) for index in range(count)]


def truth(plan: Plan, sample: Sample, count: int, parameter: str) -> Array:
    return np.array([getattr(locus, parameter) for locus in simulated(plan, sample, count)])


_FITTED: dict[tuple[object, ...], list[posterior.Fits]] = {}


def fitted(
    plan: Plan, sample: Sample, count: int, targets: str, mode: str = "gt", theta_error: tuple[float, ...] = (1.0,)
) -> Fits:
    """The first loci of a sample, at default settings. `theta_error` multiplies the thetas that the fit is told."""
    done = _FITTED.setdefault((plan, sample, targets, mode, theta_error), [])
    if (known := sum(len(part.status) for part in done)) < count:
        problem = paper_problem(targets, mode, sample.theta_scale * np.array(theta_error))
        loci = [
            Locus(f"{sample.accelerated}{index}", locus.bases)
            for index, locus in enumerate(simulated(plan, sample, count))
        ]
        done.append(fit_loci(plan, Sampler(problem, Settings(), plan.seed), loci[known:]).results)
    return joined(done, slice(count))
