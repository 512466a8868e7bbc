"""The CPU driver: each thread takes a locus, and runs one chain at a time with its messages in cache."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from concurrent import futures

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, new_workspace, rescore, revert
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import Locus, site_patterns
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.fit import LocusResult, fit_locus, next_round
from phyloacc_gpu.sampler.start import ChainFactory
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


def fit_on_threads(factory: ChainFactory, loci: Mapping[int, Locus], threads: int) -> Iterator[tuple[int, LocusResult]]:
    """Yields each locus's key and result as it finishes."""
    problem, settings = factory.problem, factory.settings
    spectra = problem.substitution.spectra(problem.compositions)
    abandoned = threading.Event()

    def fit(key: int) -> tuple[int, LocusResult]:
        locus = loci[key].without_empty_columns()
        tips, sites = locus.bases.shape
        work = new_workspace(site_patterns(locus.bases, settings.site_blocks), spectra)
        replicates = factory.allocate(blank_trees(settings.replicates, tips), sites)
        rounds = fit_locus(factory, replicates, locus)
        while (result := next_round(rounds)) is None:
            if abandoned.is_set():
                raise futures.CancelledError
            run_round(replicates, work, np.zeros(settings.site_blocks))
        return key, result

    keys = iter(loci)
    with futures.ThreadPoolExecutor(threads) as pool:
        try:
            running = {pool.submit(fit, key) for key in itertools.islice(keys, 4 * threads)}
            while running:
                finished, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                running |= {pool.submit(fit, key) for key in itertools.islice(keys, len(finished))}
                yield from (future.result() for future in finished)
        finally:
            abandoned.set()
