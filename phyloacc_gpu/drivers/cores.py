"""The cores of a GPU run. They do their share of its rounds, and fit the long and the hard loci by themselves."""

import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Self

from phyloacc_gpu.common.boxes import boxed
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.task import Result, Task
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.sampler import Sampler

STRETCH = 2**21
"""The budget of a call of `fit_loci`: about one typical locus, after which a core may stop or checkpoint."""

KEPT_DESKS = 4

_own = threading.local()


class _Desk:
    """A thread's bench for one sampler. It grows with the loci."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._sites = sampler, 0

    def make_room(self, sites: int) -> Self:
        if sites >= self._sites:
            self._sites = 1 << sites.bit_length()
            self.bench = new_bench(self._sampler, self._sites)
            self.boxed_bench = boxed(self.bench)
        return self


def own_desk(sampler: Sampler, sites: int) -> _Desk:
    """The calling thread's."""
    if not hasattr(_own, "desks"):
        _own.desks = functools.lru_cache(KEPT_DESKS)(_Desk)
    return _own.desks(sampler).make_room(sites)


class Cores:
    """They do their jobs in order, and a job wakes only one of them. `changed` tells of `alone` and `is_closed`."""

    def __init__(self, changed: threading.Condition, report: Callable[[Result | BaseException], None]) -> None:
        self._changed, self._report = changed, report
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.alone = 0
        """The loci that wait for a core of their own."""
        self.is_closed = False

    def fit_alone(self, task: Task, begun: bytes | None = None) -> None:
        """One locus, perhaps from a snapshot."""
        with self._changed:
            self.alone += 1
        self._jobs.put(functools.partial(self._fit, task, begun))

    def share(self, work: Callable[[], None], cores: int) -> None:
        """Returns when so many cores have called it. Only the last to finish wakes the caller."""
        ended, outcomes = itertools.count(1), queue.SimpleQueue[BaseException | None]()

        def job() -> None:
            try:
                if self.is_closed:
                    raise CancelledError
                work()
            except BaseException as error:
                outcomes.put(error)
            if next(ended) == cores:
                outcomes.put(None)

        with self._changed:
            if self.is_closed:
                raise CancelledError
            for _ in range(cores):
                self._jobs.put(job)
        if error := outcomes.get():
            raise error

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._jobs.put(None)
            self._changed.notify_all()

    def work(self) -> None:
        """A core's thread."""
        while job := self._jobs.get():
            try:
                job()
            except BaseException as error:  # it stays, so that no pool waits for it in vain
                self._report(error)
            del job  # or it would keep its pool's memory
        self._jobs.put(None)  # for the next

    def _fit(self, task: Task, begun: bytes | None) -> None:
        with self._changed:
            self.alone -= 1
            self._changed.notify_all()
        if self.is_closed:
            return
        sampler, fits, state = task.sampler, task.blank_fits(), task.sampler.new_state()
        bench, due = own_desk(sampler, len(task.loci.columns)).bench, time.monotonic() + checkpoints.INTERVAL
        if begun := begun or task.saved(0):
            checkpoints.restore(state, begun)
        while not self.is_closed:
            if fit_loci(sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, bench, fits, STRETCH):
                self._report((task.indices, fits))
                return
            if time.monotonic() >= due:
                task.save(0, checkpoints.snapshot(state))
                due = time.monotonic() + checkpoints.INTERVAL
