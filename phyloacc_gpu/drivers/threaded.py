"""The CPU driver. Each thread fits a run of loci, for a stretch of time, without the interpreter's lock.

Between two stretches it may hand in the loci that are done, and gives up part of its run if other threads need work.
"""

import collections
import contextlib
import itertools
import math
import queue
import threading
import time
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.bundles import rows_of
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.task import Fitted, Result, Task
from phyloacc_gpu.sampler.fit import Bench, fit_loci, new_bench
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.state import DONE, State

STRETCH = {"st": 2**24, "gt": 2**22}
"""The budget of one call of `fit_loci`, by mode: about a tenth of a second."""

REPORT_INTERVAL = 2.0
"""In seconds. Results that are handed in together cost less to write."""

PATIENCE = 0.5
"""The seconds that closing waits for the threads. One round of a huge locus can take longer."""


class _Stretch(NamedTuple):
    """The loci from `first` to before `end`. Only the first may have been begun."""

    task: Task
    fits: Fits
    first: int
    end: int
    begun: bytes | None = None


class _Desk(NamedTuple):
    """A thread's memory, for loci of up to so many sites."""

    sampler: Sampler
    sites: int
    state: State
    bench: Bench


class Workers:
    """`pending` counts the loci that were submitted and not yet taken."""

    def __init__(self, threads: int) -> None:
        self._waiting: collections.deque[_Stretch] = collections.deque()
        self._finished: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._idle, self._is_closed, self.pending = threads, False, 0
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    @property
    def has_room(self) -> bool:
        return len(self._waiting) <= len(self._threads)

    def submit(self, task: Task, begun: bytes | None = None) -> None:
        """`begun` is another driver's snapshot of the task's first locus."""
        fits, bounds = task.blank_fits(), sorted({0, *task.begun(), len(task.keys)})
        self.pending += len(task.keys)
        with self._changed:
            for first, end in itertools.pairwise(bounds):
                self._waiting.append(_Stretch(task, fits, first, end, None if first else begun))
                self._changed.notify()

    def take(self) -> Result:
        """Waits for some loci to finish."""
        if isinstance(result := self._finished.get(), BaseException):
            raise result
        self.pending -= len(result[0])
        return result

    def take_finished(self) -> Fitted:
        while not self._finished.empty():
            yield self.take()

    def close(self) -> None:
        """Abandon all work."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        deadline = time.monotonic() + PATIENCE
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _work(self) -> None:
        desk = None
        try:
            while run := self._next_run():
                sampler, sites = run.task.sampler, int(np.diff(run.task.loci.starts[run.first : run.end + 1]).max())
                if desk is None or desk.sampler is not sampler or desk.sites < sites:
                    desk = _Desk(sampler, sites, sampler.new_state(), new_bench(sampler, sites))
                self._fit(run, desk.state, desk.bench)
                with self._changed:
                    self._idle += 1
        except BaseException as error:
            self._finished.put(error)

    def _next_run(self) -> _Stretch | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            self._idle -= 1
            return None if self._is_closed else self._waiting.popleft()

    def _fit(self, run: _Stretch, state: State, bench: Bench) -> None:
        task, fits, sampler = run.task, run.fits, run.task.sampler
        if begun := run.begun or task.saved(run.first):
            checkpoints.restore(state, begun)
        budget, due = STRETCH[sampler.problem.mode], time.monotonic() + checkpoints.INTERVAL
        reported, report_due = run.first, time.monotonic() + REPORT_INTERVAL
        while run.first < run.end and not self._is_closed:
            if time.monotonic() >= due and state.progress[0]["stage"] != DONE:
                task.save(run.first, checkpoints.snapshot(state))
                due = time.monotonic() + checkpoints.INTERVAL
            run = self._share(run)
            keys = task.keys[: run.end]
            reached = fit_loci(
                sampler.constants, sampler.first_chain, task.loci, keys, run.first, state, bench, fits, budget
            )
            if reached > run.first:
                run, due = run._replace(first=reached), time.monotonic() + checkpoints.INTERVAL
            if reached > reported and (reached == run.end or time.monotonic() >= report_due):
                done, reported, report_due = slice(reported, reached), reached, time.monotonic() + REPORT_INTERVAL
                self._finished.put((task.indices[done], rows_of(fits, done)))

    def _share(self, run: _Stretch) -> _Stretch:
        """Returns the part to keep. The idle threads get a part each, and so does the next that will be idle."""
        with self._changed:
            parts = 2 + self._idle - len(self._waiting)
            end = run.first + math.ceil((run.end - run.first) / max(parts, 1))
            if end < run.end:
                self._waiting.append(run._replace(first=end, begun=None))
                self._changed.notify()
        return run._replace(end=end)


def fit_on_threads(tasks: Iterable[Task], threads: int) -> Generator[Result, None, None]:
    with contextlib.closing(Workers(threads)) as workers:
        for task in tasks:
            workers.submit(task)
            yield from workers.take_finished()
            while not workers.has_room:
                yield workers.take()
        while workers.pending:
            yield workers.take()
