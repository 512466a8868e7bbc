"""Loci in the slots of one pool: start them, take them from round to round, and retire them."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers.pools import Kind, Pool
from phyloacc_gpu.drivers.task import Results, Task
from phyloacc_gpu.drivers.threaded import Workers
from phyloacc_gpu.likelihood.interface import IDLE
from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.sampler.chain import OWN_FIELDS, Chain, chain_in
from phyloacc_gpu.sampler.fit import Fit
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.snapshot import restore, snapshot
from phyloacc_gpu.sampler.step import decide

HANDOVER_EFFORT = 4.0
"""One chain is far slower on a GPU than on a core, so a hard locus would hold up the end of a run. It moves to the CPU
after this many times a typical locus's effort. That depends on the locus alone, and so does its result."""

_SCHEDULE, _DRAWS = ("core", "rungs"), ("draws", "drawn_nodes")
_START = [name for name in OWN_FIELDS if name not in _DRAWS]


def handover_effort(settings: Settings) -> float:
    if not (settings.bayes_factor_se and settings.evidence_se):
        return math.inf
    finer = max(Settings.bayes_factor_se / settings.bayes_factor_se, Settings.evidence_se / settings.evidence_se)
    return HANDOVER_EFFORT * max(1, finer * finer, settings.min_effort)


@entry_point
def _finish_moves(replicates: Chain, loglik: NDArray[np.float64]) -> None:
    """The first half of each chain's next turn."""
    for index in range(len(loglik)):
        chain = chain_in(replicates, index)
        if chain.request.locus != IDLE:
            decide(chain, loglik[index])
            chain.request.locus = IDLE


class Batch:
    def __init__(self, kind: Kind, pool: Pool, slots: int, workers: Workers) -> None:
        self.kind, self.pool, self._workers = kind, pool, workers
        self._is_busy, self._is_old = np.zeros((2, slots), bool)
        self._fits: dict[int, tuple[Task, Fit]] = {}
        self._handover = handover_effort(kind.factory.settings)

    def __len__(self) -> int:
        return len(self._fits)

    def refill(self, waiting: deque[Task]) -> None:
        while waiting and len(self._fits) < len(self._is_busy):
            slot, task = int(self._is_busy.argmin()), waiting.popleft()
            locus, chains = task.locus.without_empty_columns(), self.pool.fetch(slot, ())
            fit = Fit(task.factory, chains, locus)
            if saved := task.saved():
                restore(fit, chains, saved)
            else:
                fit.next_round(chains)
            if fit.effort > self._handover:
                self._hand_over(slot, task, chains, None)
                continue
            self.pool.load(slot, site_patterns(locus.bases, task.factory.settings.site_blocks))
            self.pool.store(slot, OWN_FIELDS if saved else _START)
            self._fits[slot], self._is_busy[slot], self._is_old[slot] = (task, fit), True, False

    def tend(self) -> Results:
        """Wait for the pool, and see to the loci whose round has ended."""
        for slot in np.flatnonzero(self.pool.wait() & self._is_busy).tolist():
            task, fit = self._fits[slot]
            if not fit.next_round(self.pool.fetch(slot, _SCHEDULE)):
                yield task.key, fit.result(self.pool.fetch(slot, _DRAWS))
            elif fit.effort <= self._handover:
                self.pool.store(slot, _SCHEDULE)
                continue
            else:
                chains = self.pool.fetch(slot, [name for name in OWN_FIELDS if name not in _SCHEDULE])
                task.save(begun := snapshot(fit, chains))  # it may wait long for a thread
                self._hand_over(slot, task, chains, begun)
            del self._fits[slot]
            self._is_busy[slot] = False

    def save_old_loci(self) -> None:
        """Those that were here at the last call already. Only between `tend` and the next launch."""
        for slot in np.flatnonzero(self._is_busy & self._is_old).tolist():
            task, fit = self._fits[slot]
            if task.checkpoints:
                chains = self.pool.fetch(slot, OWN_FIELDS)
                _finish_moves(chains, self.pool.scores(slot))
                task.save(snapshot(fit, chains))
        self._is_old[:] = True

    def _hand_over(self, slot: int, task: Task, chains: Chain, begun: bytes | None) -> None:
        self._workers.submit(task, begun)
        chains.core["sweeps_left"] = chains.core["needs_full_score"] = 0
        self.pool.store(slot, ["core"])
