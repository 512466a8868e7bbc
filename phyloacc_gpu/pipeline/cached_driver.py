"""The CPU driver: one chain at a time per thread, with its messages in cache."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.jit import entry_point
from phyloacc_gpu.likelihood.cpu import Workspace, rescore, revert
from phyloacc_gpu.sampler.chain import Chain, chain_in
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
