"""The CPU driver: each thread takes a locus, and runs one chain at a time with its messages in cache."""

import itertools
import threading
from collections.abc import Iterable
from concurrent import futures

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace, rescore, revert
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.pipeline.task import Results, Task
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.fit import LocusResult, fit_locus, next_round
from phyloacc_gpu.sampler.step import decide, propose


@entry_point
def run_round(replicates: Chain, work: Workspace, loglik: NDArray[np.float64]) -> None:
    for index in range(len(replicates.core)):
        chain = chain_in(replicates, index)
        chain.core.needs_full_score = True  # the workspace holds another chain's messages
        while propose(chain):
            flipped = rescore(work, chain.request, chain.edges, loglik)
            if not decide(chain, loglik):
                revert(work, flipped)


def fit_on_threads(tasks: Iterable[Task], threads: int) -> Results:
    abandoned = threading.Event()

    def fit(task: Task) -> tuple[int, LocusResult]:
        factory, settings, locus = task.factory, task.factory.settings, task.locus.without_empty_columns()
        tips, sites = locus.bases.shape
        work = new_workspace(site_patterns(locus.bases, settings.site_blocks), factory.spectra)
        replicates = factory.allocate(blank_trees(settings.replicates, tips), sites)
        rounds = fit_locus(factory, replicates, locus)
        while (result := next_round(rounds)) is None:
            if abandoned.is_set():
                raise futures.CancelledError
            run_round(replicates, work, np.zeros(settings.site_blocks))
        return task.key, result

    waiting = iter(tasks)
    with futures.ThreadPoolExecutor(threads) as pool:
        try:
            running = {pool.submit(fit, task) for task in itertools.islice(waiting, 4 * threads)}
            while running:
                finished, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                running |= {pool.submit(fit, task) for task in itertools.islice(waiting, len(finished))}
                yield from (future.result() for future in finished)
        finally:
            abandoned.set()
