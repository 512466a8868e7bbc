"""The device sampler's sweeps: the sampler's own step as a CUDA kernel, between launches of the scoring kernel."""

import numpy as np
from numba import cuda
from numba.cuda.np.numpy_support import carray

from phyloacc_gpu.common.device import DeviceArray
from phyloacc_gpu.common.jit import Record
from phyloacc_gpu.common.launcher import WARP, Parameter, PythonKernel
from phyloacc_gpu.drivers.surveys import Surveys, chain_arrays
from phyloacc_gpu.likelihood.cuda import order_trees, score_trees
from phyloacc_gpu.likelihood.interface import EDGE, IDLE, REQUEST
from phyloacc_gpu.sampler.chain import BRANCH, CORE, GENE, Chain, chain_in
from phyloacc_gpu.sampler.step import decide, propose

STEPS_A_GRAPH = 32
"""The host looks after so many steps whether any chain still has moves to make."""

Pointer = Record
SHAPE = np.dtype([(name, "i8") for name in ("trees", "chains", "nodes", "compositions", "blocks")], align=True)
"""Sizes are read at run time, so one compiled kernel serves every problem."""

_CHAINS = {"cores": CORE, "requests": REQUEST, "edges": EDGE, "genes": GENE, "branches": BRANCH}
_TYPES = _CHAINS | {"composition_log_prior": np.dtype(float), "loglik": np.dtype(float), "shapes": SHAPE}
PARAMETERS = [Parameter(name, name, dtype, True) for name, dtype in _TYPES.items()]


def take_steps(
    cores: Pointer,
    requests: Pointer,
    edges: Pointer,
    genes: Pointer,
    branches: Pointer,
    composition_log_prior: Pointer,
    loglik: Pointer,
    shapes: Pointer,
) -> None:
    """Each chain has a warp to itself, so that it never waits for chains that take other branches of the code."""
    shape, thread = carray(shapes, 1)[0], cuda.grid(1)
    tree, trees, nodes = thread // WARP, shape.trees, shape.nodes
    if thread % WARP == 0 and tree < trees:
        pool = Chain(
            carray(cores, trees),
            carray(requests, trees),
            carray(edges, (trees, nodes)),
            carray(genes, (trees, nodes)),
            carray(branches, (trees, nodes)),
        )
        chain = chain_in(pool, tree)
        if chain.request.locus != IDLE:
            decide(chain, carray(loglik, (trees, shape.blocks))[tree])
        has_moved = propose(chain, carray(composition_log_prior, shape.compositions))
        chain.request.locus = tree // shape.chains if has_moved else IDLE


class Sweeps:
    def __init__(self, surveys: Surveys) -> None:
        program, layout, capacity = surveys.program, surveys.layout, surveys.layout.capacity
        self._program, self._chains = program, surveys.pool.states.chains
        shape = capacity.trees, layout.chains, capacity.nodes, capacity.compositions, capacity.blocks
        log_prior = layout.sampler.constants.composition_log_prior
        for name, array in {"shapes": np.array([shape], SHAPE), "composition_log_prior": log_prior}.items():
            program.arrays[name] = DeviceArray(program.device, array.size, array.dtype)
            program.upload_at(name, array, 0)
        program.kernels["take_steps"] = PythonKernel(program.device, take_steps, PARAMETERS)

        def enqueue_steps() -> None:
            for _ in range(STEPS_A_GRAPH):
                program.launch("take_steps", capacity.trees * WARP)
                order_trees(program)
                score_trees(program)

        self._take_steps = program.device.record(enqueue_steps, program.stream)

    def run(self, slots: int) -> None:
        """All the sweeps that the chains of the first so many slots have begun."""
        program, arrays = self._program, chain_arrays(self._chains, slots)
        is_moving = arrays["cores"]["sweeps_left"].any()
        program.upload(**arrays)
        while is_moving:
            self._take_steps()
            program.download(requests=arrays["requests"])
            program.wait()
            is_moving = (arrays["requests"]["locus"] != IDLE).any()
        program.download(**arrays)
        program.wait()
