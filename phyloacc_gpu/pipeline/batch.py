"""Loci in the slots of one pool: start them, take them from round to round, and retire them."""

import math
from collections import deque

import numpy as np

from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.pipeline.pools import Kind, Pool
from phyloacc_gpu.pipeline.task import Results, Task
from phyloacc_gpu.pipeline.threaded import Workers
from phyloacc_gpu.sampler.chain import OWN_FIELDS, Chain
from phyloacc_gpu.sampler.fit import Fit
from phyloacc_gpu.sampler.settings import Settings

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


class Batch:
    def __init__(self, kind: Kind, pool: Pool, slots: int) -> None:
        self.kind, self.pool = kind, pool
        self._is_busy = np.zeros(slots, bool)
        self._fits: dict[int, tuple[Task, Fit]] = {}
        self._handover = handover_effort(kind.factory.settings)

    def __len__(self) -> int:
        return len(self._fits)

    def refill(self, waiting: deque[Task]) -> None:
        while waiting and len(self._fits) < len(self._is_busy):
            slot, task = int(self._is_busy.argmin()), waiting.popleft()
            locus, chains = task.locus.without_empty_columns(), self.pool.fetch(slot, ())
            self.pool.load(slot, site_patterns(locus.bases, task.factory.settings.site_blocks))
            fit = Fit(task.factory, chains, locus)
            fit.next_round(chains)
            self.pool.store(slot, _START)
            self._fits[slot], self._is_busy[slot] = (task, fit), True

    def tend(self, workers: Workers) -> Results:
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
                workers.submit(task, (fit, Chain._make(field.copy() for field in chains)))
                chains.core["sweeps_left"] = 0
                self.pool.store(slot, ["core"])
            del self._fits[slot]
            self._is_busy[slot] = False
