"""The sampler's step, in the form that kernels/tours.cu calls."""

from numba.cuda.np.numpy_support import carray

from phyloacc_gpu.common.jit import Record
from phyloacc_gpu.likelihood.focus import Focus, forget, plan, revert
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.step import BEFORE_THE_FIRST_MOVE, decide, propose

Pointer = Record


def take_step(
    core: Pointer,
    request: Pointer,
    edges: Pointer,
    genes: Pointer,
    branches: Pointer,
    steps: Pointer,
    counts: Pointer,
    nodes: Pointer,
    passes: Pointer,
    log_prior: Pointer,
    loglik: Pointer,
    size: int,
    compositions: int,
    blocks: int,
) -> int:
    chain = Chain(
        carray(core, 1)[0],
        carray(request, 1)[0],
        carray(edges, size),
        carray(genes, size),
        carray(branches, size),
        carray(steps, size),
    )
    focus = Focus(carray(counts, 1), carray(nodes, size), carray(passes, size))
    if chain.core.move == BEFORE_THE_FIRST_MOVE:
        forget(focus)
    elif not decide(chain, carray(loglik, blocks)):
        revert(focus)
    if not propose(chain, carray(log_prior, compositions)):
        return 0
    plan(focus, chain.request, chain.edges)
    return 1
