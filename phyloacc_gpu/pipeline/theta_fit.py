"""Thetas from alignments: the maximum of the likelihood with each locus's gene tree, states and rates summed out.

Each locus keeps two chains at its posterior. Their coalescences give the gradient in log theta, as in Monte Carlo EM.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace
from phyloacc_gpu.likelihood.interface import NONE, blank_trees
from phyloacc_gpu.model.locus import Locus, Patterns, site_patterns
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.theta import Thetas, estimated_thetas
from phyloacc_gpu.pipeline.theta_steps import ThetaSteps
from phyloacc_gpu.pipeline.threaded import run_round
from phyloacc_gpu.sampler.chain import RECOALESCE, Chain
from phyloacc_gpu.sampler.ladder import Ladder, build_ladder
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

MAX_SITES = 2000
"""Only so much of a longer locus is used."""

MAX_BYTES = 300_000_000
"""Loci are taken until their chains fill this."""

FIRST_SWEEPS, SETTLING_SWEEPS, SWEEPS = 24, 4, 16
RECOALESCENCES = 2.5
"""Times as many as in a run's sweep, since it is fresh coalescences that the gradient needs."""

_LOG_PRIOR_OF_MODELS = np.array([np.log(0.9), -np.inf, np.log(0.1)])
_CHAINS = 2


@dataclass(frozen=True)
class _Sample:
    """A locus and its chains. Its thetas are `scale` times those of the first problem."""

    factory: ChainFactory
    scale: float
    patterns: Patterns
    chains: Chain


class ThetaFit:
    """The problems' thetas are the first guess, and keep their ratios from one problem to another."""

    def __init__(self, problems: Sequence[Problem], loci: Iterable[tuple[int, Locus]], seed: int, least: int) -> None:
        """`loci` gives each one's problem. At `least` so many are taken, whatever memory they need."""
        guesses = [np.asarray(problem.thetas) for problem in problems]
        self._guess, self._is_internal = guesses[0], ~np.isnan(guesses[0])
        self._species = problems[0].species
        factories = [ChainFactory(problem, Settings(replicates=_CHAINS, draws=_CHAINS), seed) for problem in problems]
        self._samples: list[_Sample] = []
        used = 0
        for problem, locus in loci:
            sample = _start(factories[problem], guesses[problem][-1] / self._guess[-1], locus)
            self._samples.append(sample)
            used += sample.patterns.bases.nbytes + sum(field.nbytes for field in sample.chains[:-2])
            if used > MAX_BYTES and len(self._samples) >= least:
                break

    @property
    def loci(self) -> int:
        return len(self._samples)

    def fit(self, threads: int, on_step: Callable[[], object] = lambda: None) -> Thetas:
        newton, settling = ThetaSteps(self._species, np.log(self._guess[self._is_internal])), FIRST_SWEEPS
        with futures.ThreadPoolExecutor(threads) as pool:
            while not newton.is_done():
                rates = np.nan_to_num(2 / self._per_branch(np.exp(newton.position)))
                tallies = np.array(list(pool.map(_advance, self._samples, *map(itertools.repeat, (rates, settling)))))
                coalescences, hazards = np.moveaxis(tallies[..., self._is_internal], 2, 0)
                newton.step(hazards - coalescences)
                settling = SETTLING_SWEEPS
                on_step()
        log_thetas, errors = map(self._per_branch, newton.estimate())
        return estimated_thetas(self._species, np.exp(log_thetas), errors)

    def _per_branch(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        result = np.full(len(self._guess), np.nan)
        result[self._is_internal] = values
        return result


def _start(factory: ChainFactory, scale: float, locus: Locus) -> _Sample:
    """The ladder has one rung, the posterior."""
    locus = Locus(locus.name, np.ascontiguousarray(locus.without_empty_columns().bases[:, :MAX_SITES]))
    tips, sites = locus.bases.shape
    ladder = build_ladder(factory.problem, sites, 1)
    chains = factory.allocate(blank_trees(_CHAINS, tips), sites)
    factory.start(chains, locus, Ladder(ladder.positions[-1:], ladder.repeats[-1:], 0.0))
    chains = chains._replace(rungs=chains.rungs[:, :1].copy())
    chains.rungs["share"], chains.rungs["log_weight"] = 1, _LOG_PRIOR_OF_MODELS
    chains.rungs["repeats"][..., RECOALESCE] = chains.rungs["repeats"][..., RECOALESCE] * RECOALESCENCES
    return _Sample(factory, scale, site_patterns(locus.bases), chains)


def _advance(sample: _Sample, rates: NDArray[np.float64], settling: int) -> NDArray[np.float64]:
    """Per chain, the mean number of coalescences in each branch, and the mean hazard of coalescing there."""
    tallies = np.zeros((_CHAINS, 2, len(rates)))
    work = new_workspace(sample.patterns, sample.factory.spectra)
    _sweep_and_tally(sample.chains, work, rates / sample.scale, settling, tallies)
    return tallies


@entry_point
def _sweep_and_tally(
    chains: Chain, work: Workspace, rates: NDArray[np.float64], settling: int, tallies: NDArray[np.float64]
) -> None:
    for chain in range(_CHAINS):
        for index in range(len(rates)):
            chains.branches[chain, index].coalescence_rate = rates[index]
        chains.core[chain].typical_wait = (1 / rates[rates > 0]).mean()
    loglik = np.zeros(1)
    for sweep in range(SWEEPS):
        for chain in range(_CHAINS):
            chains.core[chain].sweeps_left = 1 if sweep else settling
        run_round(chains, work, loglik)
        for chain in range(_CHAINS):
            for index in range(len(rates)):
                branch = chains.branches[chain, index]
                lineages, height, event = float(branch.entering), branch.bottom, branch.first_event
                while lineages > 1:
                    end = branch.top if event == NONE else chains.genes[chain, event].height
                    tallies[chain, 1, index] += lineages * (lineages - 1) / 2 * (end - height) * rates[index] / SWEEPS
                    if event == NONE:
                        break
                    tallies[chain, 0, index] += 1 / SWEEPS
                    lineages, height, event = lineages - 1, end, chains.genes[chain, event].next_event
