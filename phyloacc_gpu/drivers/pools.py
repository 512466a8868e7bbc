"""Slots of chains that step in lockstep, and the host sampler, whose chains stay in host memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numba
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import parallel_entry_point
from phyloacc_gpu.likelihood.comparison import Backend
from phyloacc_gpu.likelihood.interface import IDLE, Capacity, Scorer, blank_trees
from phyloacc_gpu.model.locus import PATTERN_MULTIPLE, Patterns
from phyloacc_gpu.sampler.chain import OWN_FIELDS, Chain, chain_in, part_of
from phyloacc_gpu.sampler.start import ChainFactory
from phyloacc_gpu.sampler.step import take_turn


@dataclass(frozen=True)
class Kind:
    """Loci that can share a pool."""

    factory: ChainFactory
    max_sites: int

    def capacity(self, slots: int) -> Capacity:
        settings, tips = self.factory.settings, len(self.factory.problem.species.tips)
        width = self.max_sites + settings.site_blocks * PATTERN_MULTIPLE
        return Capacity(slots, slots * settings.replicates, tips, width, settings.site_blocks)

    def one_slot(self) -> Chain:
        capacity = self.capacity(1)
        return self.factory.allocate(blank_trees(capacity.trees, capacity.tips), self.max_sites)

    def chain_bytes(self) -> int:
        """Of one slot."""
        return sum(field.nbytes for field in self.one_slot()[: len(OWN_FIELDS)])


class Pool(Protocol):
    """Slots of one locus each. Only `wait` may follow `launch`."""

    def fetch(self, slot: int, fields: Sequence[str]) -> Chain:
        """A slot's chains on the host, with these fields up to date. They last until the next fetch."""

    def store(self, slot: int, fields: Sequence[str]) -> None:
        """Keep the changes to these fields of the chains that were fetched last."""

    def load(self, slot: int, patterns: Patterns) -> None: ...

    def scores(self, slot: int) -> NDArray[np.float64]:
        """The log-likelihoods of the requests that a slot's chains made last."""

    def launch(self) -> None:
        """Set the device to work."""

    def wait(self) -> NDArray[np.bool_]:
        """Which slots have no sweeps left."""


def idle_slots(requests: NDArray[np.void], replicates: int) -> NDArray[np.bool_]:
    return np.asarray(requests["locus"].reshape(-1, replicates).max(axis=1) == IDLE)


@parallel_entry_point
def _step_all(fields: tuple[Any, ...], loglik: NDArray[np.float64], replicates: int) -> None:
    for index in numba.prange(len(loglik)):
        take_turn(chain_in(Chain(*fields), index), loglik[index], index // replicates)


class HostPool:
    """The chains propose on Numba's threads, and one batch of launches scores them all."""

    def __init__(self, backend: Backend, kind: Kind, slots: int) -> None:
        problem, self._replicates = kind.factory.problem, kind.factory.settings.replicates
        self._scorer: Scorer = backend(problem.substitution, problem.compositions, kind.capacity(slots))
        self._chains = kind.factory.allocate((self._scorer.requests, self._scorer.edges), kind.max_sites)

    def fetch(self, slot: int, fields: Sequence[str]) -> Chain:
        return part_of(self._chains, slice(slot * self._replicates, (slot + 1) * self._replicates))

    def store(self, slot: int, fields: Sequence[str]) -> None:
        """`fetch` gave the chains themselves."""

    def load(self, slot: int, patterns: Patterns) -> None:
        self._scorer.load(slot, patterns)

    def scores(self, slot: int) -> NDArray[np.float64]:
        return self._scorer.collect()[slot * self._replicates : (slot + 1) * self._replicates]

    def launch(self) -> None:
        _step_all(tuple(self._chains), self._scorer.collect(), self._replicates)
        self._scorer.submit()

    def wait(self) -> NDArray[np.bool_]:
        self._scorer.collect()
        return idle_slots(self._scorer.requests, self._replicates)
