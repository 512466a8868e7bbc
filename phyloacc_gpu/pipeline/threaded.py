"""The CPU driver: each thread takes a locus, and runs one chain at a time with its messages in cache."""

import contextlib
import queue
import time
from collections.abc import Iterable
from concurrent import futures

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace, rescore, revert
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.pipeline.checkpoint import Checkpoint
from phyloacc_gpu.pipeline.task import Results, Task
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.fit import Fit, LocusResult
from phyloacc_gpu.sampler.step import decide, propose

STRETCH = 256
"""The most sweeps between two chances of a checkpoint."""


@entry_point
def run_round(replicates: Chain, work: Workspace, loglik: NDArray[np.float64]) -> None:
    for index in range(len(replicates.core)):
        chain = chain_in(replicates, index)
        chain.core.needs_full_score = True  # the workspace holds another chain's messages
        while propose(chain):
            flipped = rescore(work, chain.request, chain.edges, loglik)
            if not decide(chain, loglik):
                revert(work, flipped)


class Workers:
    """Threads that each take one locus to its end."""

    def __init__(self, threads: int) -> None:
        self._pool = futures.ThreadPoolExecutor(threads)
        self._finished: queue.SimpleQueue[futures.Future[tuple[int, LocusResult]]] = queue.SimpleQueue()
        self._cores: dict[int, NDArray[np.void]] = {}
        self._is_closed = False
        self.pending = 0

    def submit(self, task: Task, begun: tuple[Fit, Chain] | None = None) -> None:
        """`begun` is a fit from another driver, with its next round prepared."""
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
        self._pool.shutdown(wait=False, cancel_futures=True)
        while self._cores:
            for core in list(self._cores.values()):
                core["sweeps_left"] = 0
            time.sleep(0.001)

    def _fit(self, task: Task, begun: tuple[Fit, Chain] | None) -> tuple[int, LocusResult]:
        factory, settings, locus = task.factory, task.factory.settings, task.locus.without_empty_columns()
        work = new_workspace(site_patterns(locus.bases, settings.site_blocks), factory.spectra)
        if begun:
            fit, replicates = begun
        else:
            replicates = factory.allocate(blank_trees(settings.replicates, len(locus.bases)), locus.bases.shape[1])
            fit = Fit(factory, replicates, locus)
        checkpoint = Checkpoint(None if begun else task.checkpoint, fit, replicates)
        self._cores[id(fit)] = replicates.core
        try:
            left = int(replicates.core["sweeps_left"][0]) if begun else checkpoint.first_round()
            while not self._is_closed:
                checkpoint.save_if_due(left)
                if not (left := left or checkpoint.next_round()):
                    break
                # A climb counts its rungs by the sweeps left, so it is not cut up.
                sweeps = replicates.core["sweeps_left"] = left if replicates.core["dwell"][0] else min(left, STRETCH)
                run_round(replicates, work, np.zeros(settings.site_blocks))
                left -= sweeps
        finally:
            del self._cores[id(fit)]
        return task.key, fit.result(replicates)


def fit_on_threads(tasks: Iterable[Task], threads: int) -> Results:
    with contextlib.closing(Workers(threads)) as workers:
        for task in tasks:
            workers.submit(task)
            if workers.pending >= 4 * threads:
                yield workers.take()
        while workers.pending:
            yield workers.take()
