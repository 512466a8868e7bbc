"""Thetas from alignments: the maximum of the likelihood with each locus's gene tree, states and rates summed out.

Each locus keeps two chains at its posterior. They give the gradient in log theta, for Newton's method.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass, replace

import numpy as np

from phyloacc_gpu.likelihood.cpu import new_workspace
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import Locus, Patterns, site_patterns
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import RECOALESCE, Chain, part_of
from phyloacc_gpu.sampler.ladder import Ladder, build_ladder
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory
from phyloacc_gpu.theta.gradient import mean_gradient
from phyloacc_gpu.theta.priors import FITTED_PRIORS, first_position, priors_at, with_root_odds, with_uncut_r1
from phyloacc_gpu.theta.sizes import Thetas, estimated_thetas
from phyloacc_gpu.theta.steps import Array, ThetaSteps

MAX_SITES = 2000
"""Only so much of a longer locus is used."""

MAX_BYTES = 300_000_000
"""Loci are taken until their chains fill this."""

FIRST_SWEEPS, SETTLING_SWEEPS, SWEEPS = 24, 3, 12
TRIAL_LOCI, LOWEST_START = 200, 0.001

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
        self._species, self._first_priors = problems[0].species, first_position(problems[0])
        settings = Settings(replicates=_CHAINS, draws=_CHAINS)
        factories = [ChainFactory(with_uncut_r1(problem), settings, seed) for problem in problems]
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
        with futures.ThreadPoolExecutor(threads) as pool:
            newton, settling = ThetaSteps(self._low_start(pool), self._first_priors), FIRST_SWEEPS
            while not newton.is_done():
                newton.step(self._gradients(self._samples, newton.position, settling, pool))
                settling = SETTLING_SWEEPS
                on_step()
        log_thetas, errors = map(self._per_branch, newton.estimate())
        return estimated_thetas(self._species, np.exp(log_thetas), errors)

    def _low_start(self, pool: futures.Executor) -> Array:
        """Lower the guess for as long as copies of a few loci's chains ask for it.

        Under thetas that are far too large, a chain explains a fast branch by a deep coalescence, and sticks with that.
        """
        log_thetas = np.log(self._guess[self._is_internal])
        while log_thetas.mean() > np.log(LOWEST_START):
            trial = [replace(sample, chains=copy.deepcopy(sample.chains)) for sample in self._samples[:TRIAL_LOCI]]
            gradients = self._gradients(trial, np.append(log_thetas, self._first_priors), FIRST_SWEEPS, pool)
            if gradients[..., :-FITTED_PRIORS].sum() > 0:
                break
            log_thetas -= np.log(2)
        return log_thetas

    def _gradients(self, samples: list[_Sample], position: Array, settling: int, pool: futures.Executor) -> Array:
        """Per locus, chain and parameter. The parameters are the internal branches' log thetas, then the priors'."""
        rates = np.nan_to_num(2 / self._per_branch(np.exp(position[:-FITTED_PRIORS])))
        priors = priors_at(position[-FITTED_PRIORS:])
        log_gammas = with_root_odds(samples[0].chains.log_gammas, priors)

        def advance(sample: _Sample) -> list[Array]:
            work = new_workspace(sample.patterns, sample.factory.spectra)
            chains = sample.chains._replace(log_gammas=log_gammas)
            singles = (part_of(chains, slice(chain, chain + 1)) for chain in range(_CHAINS))
            return [mean_gradient(one, work, rates / sample.scale, priors, settling, SWEEPS) for one in singles]

        is_fitted = np.append(self._is_internal, [True] * FITTED_PRIORS)
        return np.array(list(pool.map(advance, samples)))[..., is_fitted]

    def _per_branch(self, values: Array) -> Array:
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
    chains.rungs["share"], chains.rungs["repeats"][..., RECOALESCE] = 1, 0
    return _Sample(factory, scale, site_patterns(locus.bases), chains)
