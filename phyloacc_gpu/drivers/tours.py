"""The device sampler's tours: kernels/tours.cu, around the sampler's own step."""

import math

import numpy as np

from phyloacc_gpu.common.launcher import WARP, ArraySizes, Definitions, Records
from phyloacc_gpu.drivers.pool import Slots
from phyloacc_gpu.drivers.surveys import Layout, Surveys, chain_arrays
from phyloacc_gpu.likelihood.cuda import BASES, MATRIX
from phyloacc_gpu.likelihood.focus import FOCUS_COUNTS, FOCUS_NODE, PASS, buffers_for
from phyloacc_gpu.sampler.sampler import Sampler

TOUR_BLOCKS = 8
"""The blocks that should fit a multiprocessor. More hide more waits for memory, but leave each fewer registers."""

AT_ONCE = 2
"""The patterns that a lane loads before it works on them."""

PATTERNS_A_MOVE = 8 * WARP
"""Proposing and deciding a move take about as long as rescoring so many site patterns."""


def tours_on_device(sampler: Sampler, gpu_sampler: str) -> bool:
    return gpu_sampler == "device" and sampler.problem.mode == "gt"


def tour_sizes(layout: Layout) -> ArraySizes:
    capacity = layout.capacity
    edges, messages = capacity.trees * capacity.nodes, capacity.patterns * layout.chains * buffers_for(capacity.tips)
    return {
        "moving": (capacity.trees, np.int32),
        "finished": (1, np.uint32),
        "loglik": (capacity.trees * capacity.blocks, np.float64),
        "composition_log_prior": (capacity.compositions, np.float64),
        "focus_counts": (capacity.trees, FOCUS_COUNTS),
        "focus_nodes": (edges, FOCUS_NODE),
        "passes": (edges, PASS),
        "matrices": (2 * edges, MATRIX),
        "messages": (messages, BASES),
        "exponents": (messages, np.int32),
    }


def tour_declarations(layout: Layout) -> tuple[Definitions, Records]:
    capacity = layout.capacity
    sizes = {"CHAINS": layout.chains, "COMPOSITIONS": capacity.compositions, "BUFFERS": buffers_for(capacity.tips)}
    records = {"FocusCounts": FOCUS_COUNTS, "FocusNode": FOCUS_NODE, "Pass": PASS}
    tuning = {"TOUR_BLOCKS": TOUR_BLOCKS, "AT_ONCE": AT_ONCE}
    return {**capacity.constants(), **sizes, **tuning}, {**layout.records(), **records}


class Tours:
    """May raise MemoryError."""

    def __init__(self, surveys: Surveys) -> None:
        from phyloacc_gpu.drivers.device_step import take_step  # needs numba-cuda

        self._program, self._pool, layout = surveys.program, surveys.pool, surveys.layout
        self._program.allocate(tour_sizes(layout))
        self._program.compile("tours", *tour_declarations(layout), calls=take_step)
        self._program.upload(composition_log_prior=layout.sampler.constants.composition_log_prior)

    def run(self, slots: Slots, quorum: float) -> None:
        """The tours that the chains of these slots, which ascend, have begun, until that share of them is done."""
        program, chains = self._program, self._pool.states.chains
        # The longest go first, so that the launch does not end with them alone.
        moves = chains.core["tours_left"][slots] * (chains.core["extra_moves"][slots] + chains.edges.shape[2])
        work = (moves * (self._pool.spans["block_starts"][slots, -1:] + PATTERNS_A_MOVE)).ravel()
        trees = (slots[:, None] * moves.shape[1] + np.arange(moves.shape[1])).ravel()
        moving = trees[np.argsort(-work)[: np.count_nonzero(work)]].astype(np.int32)
        arrays = chain_arrays(chains, slots[-1] + 1)
        program.upload(moving=moving, finished=np.zeros(1, np.uint32), **arrays)
        program.launch("tour_chains", len(moving) * WARP, quorum=math.ceil(quorum * len(moving)), count=len(moving))
        program.download(**arrays)
        program.wait()
