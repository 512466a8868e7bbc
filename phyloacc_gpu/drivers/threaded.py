"""The CPU driver: each thread takes a locus, and runs one chain at a time with its messages in cache."""

import contextlib
import queue
import time
from collections.abc import Iterable
from concurrent import futures

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.task import Results, Task
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace, rescore, revert
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import Locus, site_patterns
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.fit import Fit, LocusResult
from phyloacc_gpu.sampler.snapshot import restore, snapshot
from phyloacc_gpu.sampler.start import ChainFactory
from phyloacc_gpu.sampler.step import decide, propose

STRETCH = 2**32
"""The steps between two chances of a checkpoint, times the locus's size: a fraction of a second's work."""

_FIXED_SITES = 200
"""What a step costs whatever the locus's length."""


@entry_point
def run_steps(replicates: Chain, work: Workspace, loglik: NDArray[np.float64], most: int) -> None:
    """Each chain stops between two moves, after the `most` steps or at the end of its round."""
    for index in range(len(replicates.core)):
        chain = chain_in(replicates, index)
        chain.core.needs_full_score = True  # the workspace holds another chain's messages
        for _ in range(most):
            if not propose(chain):
                break
            flipped = rescore(work, chain.request, chain.edges, loglik)
            if not decide(chain, loglik):
                revert(work, flipped)


@entry_point
def run_round(replicates: Chain, work: Workspace, loglik: NDArray[np.float64]) -> None:
    run_steps(replicates, work, loglik, int(2.0**62))


def start_on_cpu(factory: ChainFactory, locus: Locus) -> tuple[Fit, Chain, Workspace]:
    settings, locus = factory.settings, locus.without_empty_columns()
    tips, sites = locus.bases.shape
    replicates = factory.allocate(blank_trees(settings.replicates, tips), sites)
    work = new_workspace(site_patterns(locus.bases, settings.site_blocks), factory.spectra)
    return Fit(factory, replicates, locus), replicates, work


class Workers:
    """Threads that each take one locus to its end."""

    def __init__(self, threads: int) -> None:
        self._pool = futures.ThreadPoolExecutor(threads)
        self._finished: queue.SimpleQueue[futures.Future[tuple[int, LocusResult]]] = queue.SimpleQueue()
        self._is_closed = False
        self.pending = 0

    def submit(self, task: Task, begun: bytes | None = None) -> None:
        """`begun` is a snapshot from another driver."""
        self.pending += 1
        self._pool.submit(self._fit, task, begun).add_done_callback(self._finished.put)

    def take(self) -> tuple[int, LocusResult]:
        """Waits for a locus to finish."""
        self.pending -= 1
        return self._finished.get().result()

    def take_finished(self) -> Results:
        while not self._finished.empty():
            yield self.take()

    def close(self) -> None:
        """Abandon all work, without waiting for a round to end."""
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)

    def _fit(self, task: Task, begun: bytes | None) -> tuple[int, LocusResult]:
        fit, replicates, work = start_on_cpu(task.factory, task.locus)
        if begun := begun or task.saved():
            restore(fit, replicates, begun)
        loglik, sweeps_left = np.zeros(task.factory.settings.site_blocks), replicates.core["sweeps_left"]
        steps, due = _steps_a_stretch(task.locus, len(sweeps_left)), time.monotonic() + checkpoints.INTERVAL
        while sweeps_left.any() or fit.next_round(replicates):
            if self._is_closed:
                raise futures.CancelledError
            if task.checkpoints and time.monotonic() >= due:
                task.save(snapshot(fit, replicates))
                due = time.monotonic() + checkpoints.INTERVAL
            run_steps(replicates, work, loglik, steps)
        return task.key, fit.result(replicates)


def _steps_a_stretch(locus: Locus, chains: int) -> int:
    """The first step scores the whole tree, and should not be a large part of the work."""
    tips, sites = locus.bases.shape
    return max(STRETCH // (chains * tips * (sites + _FIXED_SITES)), tips)


def fit_on_threads(tasks: Iterable[Task], threads: int) -> Results:
    with contextlib.closing(Workers(threads)) as workers:
        for task in tasks:
            workers.submit(task)
            if workers.pending >= 4 * threads:
                yield workers.take()
        while workers.pending:
            yield workers.take()
