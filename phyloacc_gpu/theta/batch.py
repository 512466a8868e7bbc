"""Loci of one problem, with all that their chains remember from one step of the fit to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import expanded
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.state import State
from phyloacc_gpu.sampler.survey import Plan


class Memory(NamedTuple):
    """The parts of a `State` that outlast a step. In a batch, each has a first axis of loci."""

    progress: NDArray[np.void]
    surrogates: NDArray[np.void]
    references: Floats
    deletions: Floats
    reference_sums: Floats
    cells: NDArray[np.void]


class ThetaLoci(NamedTuple):
    """The loci's patterns lie end to end, and a locus's begin at its entry in `starts`."""

    keys: NDArray[np.uint64]
    bases: NDArray[np.uint8]
    weights: Floats
    starts: NDArray[np.int64]
    block_starts: NDArray[np.int32]
    chains: Chain
    memory: Memory


def _memory_of(state: State) -> Memory:
    plan = state.plan
    return Memory(state.progress, plan.surrogates, plan.references, plan.deletions, state.reference_sums, state.cells)


def bytes_of(patterns: Patterns, state: State) -> int:
    return sum(field.nbytes for field in (*patterns, *state.chains, *_memory_of(state)))


def new_batch(keys: NDArray[np.uint64], loci: Sequence[Patterns], state: State) -> ThetaLoci:
    """`state` gives the shapes."""
    return ThetaLoci(
        keys,
        np.concatenate([locus.bases.ravel() for locus in loci]),
        np.concatenate([locus.weights for locus in loci]),
        np.cumsum([0, *(len(locus.weights) for locus in loci)]),
        np.array([locus.block_starts for locus in loci]),
        Chain._make(np.zeros((len(loci), *field.shape), field.dtype) for field in state.chains),
        Memory._make(np.zeros((len(loci), *field.shape), field.dtype) for field in _memory_of(state)),
    )


@expanded
def patterns_in(batch: ThetaLoci, locus: int) -> Patterns:
    first, last, tips = batch.starts[locus], batch.starts[locus + 1], len(batch.bases) // len(batch.weights)
    bases = batch.bases[first * tips : last * tips].reshape(tips, last - first)
    return Patterns(bases, batch.weights[first:last], batch.block_starts[locus])


@expanded
def state_in(batch: ThetaLoci, locus: int, spare: State) -> State:
    """`spare` lends the rest, which the sampler writes to and the fit never reads."""
    own = batch.memory
    return State(
        own.progress[locus],
        chain_in(batch.chains, locus),
        Plan(own.surrogates[locus], own.references[locus], spare.plan.rung_rates, own.deletions[locus]),
        own.reference_sums[locus],
        spare.lineages,
        spare.anchors,
        own.cells[locus],
        spare.flows,
        spare.sample,
    )
