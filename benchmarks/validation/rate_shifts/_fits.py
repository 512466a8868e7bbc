"""Loci of the paper's design, simulated and fitted once however many studies ask for them."""

import functools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.validation.rate_shifts._design import SITES, paper_problem
from benchmarks.validation.study import Plan
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import SimulatedLocus, scenario_states, simulate_locus
from phyloacc_gpu.sampler.fit import FAILED, LocusResult
from phyloacc_gpu.sampler.posterior import PARAMETERS, STATISTICS
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

MODES = ("gt", "st")
NULL = ""
BF1, BF2, BF3 = range(3)

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Sample:
    """An endless series of loci, with these clades accelerated and with the paper's thetas times a factor."""

    accelerated: str
    theta_scale: float = 1.0


@dataclass(frozen=True)
class Fits:
    """Each array has a row per locus."""

    results: list[LocusResult]

    @property
    def log_bf(self) -> Array:
        return np.array([result.evidence.log_bf for result in self.results])

    @property
    def log_evidence(self) -> Array:
        return np.array([result.evidence.log_evidence for result in self.results])

    def state_probability(self, models: int | NDArray[np.int64]) -> Array:
        """Per branch and state, under one model or under each locus's own."""
        probabilities = np.array([result.posterior.state_probability for result in self.results], float)
        return probabilities[np.arange(len(probabilities)), models]

    def acceleration(self, model: int | None = None) -> Array:
        """Its probability on each branch. Without a model, under the one with the most evidence."""
        return self.state_probability(self.log_evidence.argmax(axis=1) if model is None else model)[:, :, ACCELERATED]

    def parameter(self, models: int | NDArray[np.int64], name: str, statistic: str = "mean") -> Array:
        values = np.array([result.posterior.parameters for result in self.results], float)
        return values[np.arange(len(values)), models, PARAMETERS.index(name), STATISTICS.index(statistic)]


def random_for(plan: Plan, *purpose: object) -> np.random.Generator:
    """A stream of its own, so that no result depends on which studies run."""
    return np.random.default_rng([plan.seed, zlib.crc32(repr(purpose).encode())])


def fit_loci(plan: Plan, factory: ChainFactory, loci: Iterable[Locus]) -> Fits:
    tasks = (Task(key, factory, locus) for key, locus in enumerate(loci))
    results = dict(fit_on(Engine((), plan.threads), tasks))
    if any(result.status == FAILED for result in results.values()):
        raise RuntimeError("The sampler failed on a simulated locus.")
    return Fits([results[key] for key in range(len(results))])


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


_FITTED: dict[tuple[object, ...], list[LocusResult]] = {}


def fitted(
    plan: Plan, sample: Sample, count: int, targets: str, mode: str = "gt", theta_error: tuple[float, ...] = (1.0,)
) -> Fits:
    """The first loci of a sample, at default settings. `theta_error` multiplies the thetas that the fit is told."""
    done = _FITTED.setdefault((plan, sample, targets, mode, theta_error), [])
    if len(done) < count:
        problem = paper_problem(targets, mode, sample.theta_scale * np.array(theta_error))
        loci = [
            Locus(f"{sample.accelerated}{index}", locus.bases)
            for index, locus in enumerate(simulated(plan, sample, count))
        ]
        done += fit_loci(plan, ChainFactory(problem, Settings(), plan.seed), loci[len(done) :]).results
    return Fits(done[:count])
