"""The sampler's own step as a CUDA kernel, with a thread for each chain."""

import numpy as np
from numba import cuda
from numba.cuda.np.numpy_support import carray

from phyloacc_gpu.common.jit import Record
from phyloacc_gpu.common.launcher import Parameter
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST
from phyloacc_gpu.sampler.chain import BRANCH, COMPOSITION, CORE, DRAW, DRAWN_NODE, GENE, RUNG, Chain, chain_in
from phyloacc_gpu.sampler.ladder import MAX_RUNGS
from phyloacc_gpu.sampler.step import take_turn

Pointer = Record
_SIZES = "chains", "replicates", "nodes", "words", "draws", "compositions", "blocks"
SHAPE = np.dtype([(name, "i8") for name in _SIZES], align=True)
"""Sizes are read at run time, so one compiled kernel serves every problem."""

_WORD, _DOUBLE = np.dtype(np.uint64), np.dtype(np.float64)
_TYPES = CORE, REQUEST, EDGE, GENE, BRANCH, RUNG, _WORD, DRAW, DRAWN_NODE, COMPOSITION, _DOUBLE, _DOUBLE, SHAPE
PARAMETERS = [
    Parameter(label, dtype, True) for label, dtype in zip((*Chain._fields, "loglik", "shape"), _TYPES, strict=True)
]


def step_kernel(
    core: Pointer,
    request: Pointer,
    edges: Pointer,
    genes: Pointer,
    branches: Pointer,
    rungs: Pointer,
    bases: Pointer,
    draws: Pointer,
    drawn_nodes: Pointer,
    compositions: Pointer,
    log_gammas: Pointer,
    loglik: Pointer,
    shapes: Pointer,
) -> None:
    shape, index = carray(shapes, 1)[0], cuda.grid(1)
    chains, nodes = shape.chains, shape.nodes
    if index < chains:
        pool = Chain(
            carray(core, chains),
            carray(request, chains),
            carray(edges, (chains, nodes)),
            carray(genes, (chains, nodes)),
            carray(branches, (chains, nodes)),
            carray(rungs, (chains, MAX_RUNGS)),
            carray(bases, (chains, nodes, 2, shape.words, 4)),
            carray(draws, (chains, shape.draws)),
            carray(drawn_nodes, (chains, shape.draws, nodes)),
            carray(compositions, shape.compositions),
            carray(log_gammas, (3, 3, nodes)),
        )
        take_turn(chain_in(pool, index), carray(loglik, (chains, shape.blocks))[index], index // shape.replicates)
