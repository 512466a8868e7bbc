"""The GPU's driver: thousands of chains propose on the host's threads, and one batch of launches scores them all.

Two batches take turns, so that the device scores one while the host steps the other.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import compiled, parallel_entry_point
from phyloacc_gpu.likelihood.comparison import Backend
from phyloacc_gpu.likelihood.interface import IDLE, Capacity, blank_trees
from phyloacc_gpu.model.locus import PATTERN_MULTIPLE, Locus, site_patterns
from phyloacc_gpu.sampler.chain import Chain, chain_in, part_of
from phyloacc_gpu.sampler.fit import LocusResult, Rounds, fit_locus, next_round
from phyloacc_gpu.sampler.start import ChainFactory
from phyloacc_gpu.sampler.step import decide, propose

BATCH_BYTES = 2**29
"""The host memory of one batch's chains. The device needs less."""


@compiled
def _step(chain: Chain, loglik: NDArray[np.float64], slot: int) -> None:
    if chain.request.locus != IDLE:
        decide(chain, loglik)
    chain.request.locus = slot if propose(chain) else IDLE


@parallel_entry_point
def _step_all(fields: tuple[Any, ...], loglik: NDArray[np.float64], replicates: int) -> None:
    for index in numba.prange(len(loglik)):
        _step(chain_in(Chain(*fields), index), loglik[index], index // replicates)


class _Batch:
    """Slots of one locus each. A slot is refilled as soon as its locus is done."""

    def __init__(self, factory: ChainFactory, backend: Backend, slots: int, max_sites: int) -> None:
        problem, settings = factory.problem, factory.settings
        self._factory, self._replicates, self._blocks = factory, settings.replicates, settings.site_blocks
        width = max_sites + self._blocks * PATTERN_MULTIPLE
        capacity = Capacity(slots, slots * self._replicates, len(problem.species.tips), width, self._blocks)
        self._scorer = backend(problem.substitution, problem.compositions, capacity)
        self._pool = factory.allocate((self._scorer.requests, self._scorer.edges), max_sites)
        self._is_free = np.ones(slots, bool)
        self.fits: dict[int, tuple[int, Rounds]] = {}

    def refill(self, waiting: Iterator[tuple[int, Locus]]) -> None:
        for slot, (key, locus) in zip(np.flatnonzero(self._is_free).tolist(), waiting, strict=False):
            self._scorer.load(slot, site_patterns(locus.bases, self._blocks))
            chains = part_of(self._pool, slice(slot * self._replicates, (slot + 1) * self._replicates))
            self.fits[slot] = key, fit_locus(self._factory, chains, locus)
            self._is_free[slot] = False

    def step(self) -> list[tuple[int, LocusResult]]:
        """Take one step of every chain, and return the loci that are done."""
        _step_all(tuple(self._pool), self._scorer.collect(), self._replicates)
        is_idle = (self._scorer.requests["locus"] == IDLE).reshape(-1, self._replicates).all(axis=1)
        finished = []
        for slot in np.flatnonzero(is_idle & ~self._is_free).tolist():
            if (result := next_round(self.fits[slot][1])) is not None:
                finished.append((self.fits.pop(slot)[0], result))
                self._is_free[slot] = True
        self._scorer.submit()
        return finished


def fit_in_lockstep(
    factory: ChainFactory, loci: Mapping[int, Locus], threads: int, backend: Backend
) -> Iterator[tuple[int, LocusResult]]:
    """Yields each locus's key and result as it finishes."""
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    sites = {key: locus.bases.shape[1] for key, locus in loci.items()}
    # Longest first keeps like sizes together. Very long loci get batches of their own, since all slots are one size.
    longest_first = sorted(loci, key=sites.__getitem__, reverse=True)
    for _, group in itertools.groupby(longest_first, key=lambda key: math.ceil(math.log(max(sites[key] / 2048, 1), 8))):
        keys = list(group)
        max_sites = sites[keys[0]]
        one_slot = factory.allocate(blank_trees(factory.settings.replicates, len(loci[keys[0]].bases)), max_sites)
        slots = min(math.ceil(len(keys) / 2), math.ceil(BATCH_BYTES / sum(field.nbytes for field in one_slot)))
        batches = [_Batch(factory, backend, slots, max_sites) for _ in range(2)]
        waiting = ((key, loci[key].without_empty_columns()) for key in keys)
        for batch in batches:
            batch.refill(waiting)
        while batches := [batch for batch in batches if batch.fits]:
            for batch in batches:
                if finished := batch.step():
                    batch.refill(waiting)
                    yield from finished
