"""Thetas from alignments: the maximum of the likelihood with each locus's gene tree, states and rates summed out.

Each locus keeps two chains at its posterior. Their coalescences give the gradient in log theta, as in Monte Carlo EM.
EM itself crawls where a locus says little about its gene tree, so the step is Newton's. The information is the variance
of the loci's gradients, and the covariance of the two chains measures that free of their own noise.
"""

import itertools
from collections.abc import Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace
from phyloacc_gpu.likelihood.interface import NONE, blank_trees
from phyloacc_gpu.model.locus import Locus, Patterns, site_patterns
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.theta import PLAUSIBLE, Thetas, estimated_thetas
from phyloacc_gpu.pipeline.threaded import run_round
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.ladder import Ladder, build_ladder
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

MAX_SITES = 2000
"""Only so much of a longer locus is used."""

MAX_BYTES = 300_000_000
"""Loci are taken until their chains fill this."""

STEPS, AVERAGED_STEPS = 12, 6
FIRST_SWEEPS, SETTLING_SWEEPS, SWEEPS = 30, 6, 18
GAIN, AVERAGED_GAIN, LONGEST_STEP = 0.8, 0.5, 1.0
"""The gains are the part of Newton's step that is taken."""

SPREAD = 1.0
"""The prior standard deviation of the branches' log thetas about their mean."""

LEAST_INFORMATION = 0.02
"""As a share of what the gene trees would give if they were known. It keeps a step finite."""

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

    def fit(self, threads: int, steps: Iterable[int] = range(STEPS)) -> Thetas:
        """`steps` may be a progress bar around its default."""
        log_thetas = np.log(self._guess[self._is_internal])
        path, informations = [], []
        with futures.ThreadPoolExecutor(threads) as pool:
            for step in steps:
                settling = FIRST_SWEEPS if step == 0 else SETTLING_SWEEPS
                rates = np.nan_to_num(2 / self._per_branch(np.exp(log_thetas)))
                tallies = np.array(list(pool.map(_advance, self._samples, *map(itertools.repeat, (rates, settling)))))
                coalescences, hazards = np.moveaxis(tallies[..., self._is_internal], 2, 0)
                gain = GAIN if step < STEPS - AVERAGED_STEPS else AVERAGED_GAIN
                log_thetas, information = _newton_step(log_thetas, hazards - coalescences, hazards, gain)
                path.append(log_thetas)
                informations.append(information)
        values = np.exp(np.mean(path[-AVERAGED_STEPS:], axis=0))
        errors = self._per_branch((np.mean(informations[-AVERAGED_STEPS:], axis=0).clip(0) + SPREAD**-2) ** -0.5)
        return estimated_thetas(self._species, self._per_branch(values), errors)

    def _per_branch(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        result = np.full(len(self._guess), np.nan)
        result[self._is_internal] = values
        return result


def _newton_step(
    log_thetas: NDArray[np.float64], gradients: NDArray[np.float64], hazards: NDArray[np.float64], gain: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The arrays run over loci, chains and branches. Returns the new log thetas, and the information about each."""
    centred = gradients - gradients.mean(axis=(0, 1))
    information, if_known = (centred[:, 0] * centred[:, 1]).sum(axis=0), hazards.mean(axis=1).sum(axis=0)
    curvature = np.clip(information, LEAST_INFORMATION * if_known, if_known)
    pull = curvature * log_thetas + gradients.mean(axis=1).sum(axis=0)
    shrinkage = 1 / (1 + curvature * SPREAD**2)
    mean = (shrinkage * pull).sum() / (shrinkage * curvature).sum()
    step = gain * (shrinkage * (pull * SPREAD**2 + mean) - log_thetas)
    return np.clip(log_thetas + np.clip(step, -LONGEST_STEP, LONGEST_STEP), *np.log(PLAUSIBLE)), information


def _start(factory: ChainFactory, scale: float, locus: Locus) -> _Sample:
    """The ladder has one rung, the posterior."""
    locus = Locus(locus.name, np.ascontiguousarray(locus.without_empty_columns().bases[:, :MAX_SITES]))
    tips, sites = locus.bases.shape
    ladder = build_ladder(factory.problem, sites, 1)
    chains = factory.allocate(blank_trees(_CHAINS, tips), sites)
    factory.start(chains, locus, Ladder(ladder.positions[-1:], ladder.repeats[-1:], 0.0))
    chains = chains._replace(rungs=chains.rungs[:, :1].copy())
    chains.rungs["share"], chains.rungs["log_weight"] = 1, _LOG_PRIOR_OF_MODELS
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
