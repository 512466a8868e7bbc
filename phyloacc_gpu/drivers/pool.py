"""The loci that are under way on a GPU, in slots of flat arrays, and the compiled share of their rounds."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.boxes import Box
from phyloacc_gpu.common.bundles import rows_of
from phyloacc_gpu.common.jit import compiled, entry_point, expanded, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.cuda import most_rows
from phyloacc_gpu.model.locus import Loci, Patterns, most_patterns, patterns_of
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.constants import Constants
from phyloacc_gpu.sampler.cycle import take_survey
from phyloacc_gpu.sampler.digest import Digest
from phyloacc_gpu.sampler.fit import Bench, run_tours
from phyloacc_gpu.sampler.posterior import Fits, summarize
from phyloacc_gpu.sampler.schedule import end_round
from phyloacc_gpu.sampler.start import begin_exploring, clear_state
from phyloacc_gpu.sampler.state import DONE, State
from phyloacc_gpu.sampler.survey import MAX_SURROGATES, have_same_profiles
from phyloacc_gpu.sampler.weights import draw_threshold

Slots = NDArray[np.int64]

TAKE_SURVEYS, TOUR, END_ROUND = 1, 2, 4
"""The parts of a round after its surveys, as bits."""

RUNGS, TRIALS = MAX_SURROGATES, MAX_SURROGATES + 1
"""The sets whose rates are not drawn."""

TURN = np.dtype(
    [
        ("keys", "u4", MAX_SURROGATES),
        ("threshold", "f4"),
        ("log_rates", "f4", 2),
        ("sets", "i4"),  # 0 in a light cycle, and in an empty slot
        ("has_rungs", "i4"),  # 0 in an empty slot
        ("first_job", "i4"),
        ("random_counter", "u8"),  # the chain's, after this survey
    ],
    align=True,
)
"""What the GPU must know of a chain, for its next survey."""


class Jobs(NamedTuple):
    """What the GPU must do in a round."""

    tree_jobs: NDArray[np.void]  # whose joins are listed
    profile_jobs: NDArray[np.void]
    table_jobs: NDArray[np.void]
    draw_jobs: NDArray[np.void]  # the sets to draw and score


class Pool(NamedTuple):
    """Between two rounds, a slot's state is a complete checkpoint, whatever the GPU is doing."""

    # By slot.
    states: State
    fits: Fits
    keys: NDArray[np.uint64]
    deleted: NDArray[np.bool_]
    sites: NDArray[np.int64]
    spans: NDArray[np.void]
    turns: NDArray[np.void]  # and by chain
    # Of all slots, end to end.
    bases: NDArray[np.uint8]
    weights: Floats
    jobs: Jobs
    digests: Digest  # by draw job, but the rungs by slot and chain


class Shared(NamedTuple):
    """What all the cores need of a pool."""

    constants: Constants
    first_chain: Chain
    pool: Pool


def state_in(pool: Pool, slot: int) -> State:
    return rows_of(pool.states, slot)


@intrinsic
def _row(_: Any, arrays: Any, index: Any) -> lanes.Lowering:
    """`rows_of` for compiled code."""

    def row_type(whole: Any) -> Any:
        if isinstance(whole, types.Array):
            return whole.copy(ndim=whole.ndim - 1)
        return types.BaseTuple.from_types([row_type(each) for each in whole], whole.instance_class)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(whole: Any, value: Any) -> Any:
            if isinstance(whole, types.Array):
                getitem = context.get_function(operator.getitem, row_type(whole)(whole, types.intp))
                return getitem(builder, (value, arguments[1]))
            parts = [row(each, builder.extract_value(value, place)) for place, each in enumerate(whole)]
            return context.make_tuple(builder, row_type(whole), parts)

        return row(arrays, arguments[0])

    return row_type(arrays)(arrays, types.intp), lower


@intrinsic
def _take_one(_: Any, taken: Any) -> lanes.Lowering:
    """Adds 1 to a count that threads share, and returns what it was."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = context.make_array(taken)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", count, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(taken), lower


@entry_point
def load_columns(shared: Box[Shared], loci: Loci, first: int, slots: Slots, used: int) -> tuple[int, int]:
    """Of the loci from `first` on, into these slots, while there is room. Returns how many, and the patterns in use.

    A locus takes the room of the most patterns that it can have, and `start_loci` finds them.
    """
    pool = shared.contents.pool
    for count in range(len(slots)):
        span, locus = pool.spans[slots[count]], first + count
        columns, blocks = loci.columns[loci.starts[locus] : loci.starts[locus + 1]], len(span.block_starts) - 1
        width = most_patterns(len(columns), blocks)
        if used + width > len(pool.weights):
            return count, used
        _copy(columns.reshape(-1), pool.bases[used * columns.shape[1] :])
        pool.sites[slots[count]], span.start, span.block_starts[blocks], used = len(columns), used, width, used + width
    return len(slots), used


@entry_point
def close_gaps(shared: Box[Shared], slots: Slots) -> int:
    """Move these slots' patterns, which must lie in this order, to the start. Returns the patterns in use."""
    pool, used = shared.contents.pool, 0
    for slot in slots:
        span, tips = pool.spans[slot], pool.deleted.shape[1]
        start, width = np.int64(span.start), span.block_starts[len(span.block_starts) - 1]
        _copy(pool.bases[start * tips : (start + width) * tips], pool.bases[used * tips :])
        _copy(pool.weights[start : start + width], pool.weights[used:])
        span.start, used = used, used + width
    return used


@entry_point
def start_loci(shared: Box[Shared], slots: Slots, taken: Slots) -> None:
    """Several threads may take from the slots at once. `taken` counts them, from 0."""
    own, pool = shared.contents, shared.contents.pool
    tips, place = pool.deleted.shape[1], _take_one(taken)
    while place < len(slots):
        slot = slots[place]
        span, sites = pool.spans[slot], pool.sites[slot]
        columns = pool.bases[span.start * tips : (span.start + sites) * tips].reshape((sites, tips))
        _start_locus(own, slot, patterns_of(columns, len(span.block_starts) - 1))
        place = _take_one(taken)


@compiled
def _start_locus(shared: Shared, slot: int, patterns: Patterns) -> None:
    """A slot whose state is not DONE carries on from a checkpoint. The others spend a round on the trial rates."""
    constants, first, pool = shared
    span, state, deleted = pool.spans[slot], _row(pool.states, slot), pool.deleted[slot]
    _copy(patterns.bases.reshape(-1), pool.bases[span.start * len(deleted) :])
    _copy(patterns.weights, pool.weights[span.start :])
    _copy(patterns.block_starts, span.block_starts)
    if state.progress[0].stage == DONE:
        clear_state(constants, first, patterns, deleted, pool.keys[slot], state)
    else:
        state.progress[0].is_prepared = False
        _plan_turns(state, pool.turns[slot])


@inlined
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@entry_point
def list_jobs(shared: Box[Shared], slots: Slots, has_one_tree: bool) -> tuple[int, int, int, int]:
    """Returns how many there are of each kind."""
    own = shared.contents
    return _list_jobs(own.pool, slots, has_one_tree)


@compiled
def _list_jobs(pool: Pool, slots: Slots, has_one_tree: bool) -> tuple[int, int, int, int]:
    jobs, (_, chains, nodes) = pool.jobs, pool.states.chains.edges.shape
    trees = profiles = tables = draws = first_row = rows = 0
    pool.turns["sets"][:] = pool.turns["has_rungs"][:] = 0
    for slot in slots:
        progress, plan = pool.states.progress[slot, 0], _row(pool.states.plan, slot)
        block_starts, is_starting = pool.spans[slot].block_starts, progress.stage == DONE
        for chain in range(1 if is_starting else chains):
            core, turn, tree = pool.states.chains.core[slot, chain], pool.turns[slot, chain], slot * chains + chain
            if core.is_resting:
                continue
            sets, is_new_tree = 0 if core.is_light or is_starting else progress.sets, chain == 0 or not has_one_tree
            turn.sets, turn.has_rungs, turn.first_job = sets, progress.has_rungs or is_starting, draws
            if is_new_tree:
                blocks = len(block_starts) - 1
                first_row, rows = rows, rows + most_rows(nodes, block_starts[blocks], blocks)
            for own in range(sets + turn.has_rungs):
                job, draws = jobs.draw_jobs[draws], draws + 1
                job.locus, job.tree, job.first_row = slot, tree, first_row
                job.set = own if own < sets else TRIALS if is_starting else RUNGS
                job.table = (slot if has_one_tree else tree) * MAX_SURROGATES + job.set
                if is_new_tree and own == 0:
                    jobs.tree_jobs[trees], trees = job, trees + 1
                if is_new_tree and own < sets and not progress.is_prepared:
                    if own == 0 or not have_same_profiles(plan, own - 1, own):
                        jobs.profile_jobs[profiles], profiles = job, profiles + 1
                    job.profile = profiles - 1
                    jobs.table_jobs[tables], tables = job, tables + 1
    return trees, profiles, tables, draws


@entry_point
def carry_on(shared: Box[Shared], bench: Box[Bench], slots: Slots, taken: Slots, parts: int) -> None:
    """The rest of `run_round` and `fit_loci`, or some parts of it, once the digests have come back.

    Threads share the slots as in `start_loci`.
    """
    own = shared.contents
    _carry_on(own.constants, own.pool, bench.contents, slots, taken, parts)


@compiled
def _carry_on(constants: Constants, pool: Pool, bench: Bench, slots: Slots, taken: Slots, parts: int) -> None:
    """Apart from the entry point, where the threads would contend for the arrays' reference counts."""
    place = _take_one(taken)
    while place < len(slots):
        slot = slots[place]
        state = _row(pool.states, slot)
        if state.progress[0].stage == DONE:
            begin_exploring(constants, state, pool.digests.rungs[slot, 0])
            _plan_turns(state, pool.turns[slot])
        else:
            _carry_round_on(constants, pool, bench, slot, state, parts)
        place = _take_one(taken)


@inlined
def _carry_round_on(constants: Constants, pool: Pool, bench: Bench, slot: int, state: State, parts: int) -> None:
    progress, patterns = state.progress[0], _patterns(pool, slot)
    progress.is_prepared = not constants.rules[0].has_gene_tree
    for index in range(len(state.chains.core)):
        chain = chain_in(state.chains, index)
        if parts & TAKE_SURVEYS:
            turn, (sheets, steps, rates, rungs) = pool.turns[slot, index], pool.digests
            first, chain.core.random_counter = turn.first_job, turn.random_counter
            digest = Digest(sheets[first:], steps[first:], rates[first:], rungs[slot, index])
            take_survey(constants, state, index, digest, bench.tally)
        if parts & TOUR:
            run_tours(constants, patterns, chain, bench.rescorer, bench.loglik)
    if parts & END_ROUND:
        end_round(constants, state, bench.tally.flows)
        if progress.stage == DONE:
            summarize(constants, state, pool.fits, slot, bench.summarizer)
        else:
            _plan_turns(state, pool.turns[slot])


@expanded
def _patterns(pool: Pool, slot: int) -> Patterns:
    span, tips = pool.spans[slot], pool.deleted.shape[1]
    first, width = np.int64(span.start), np.int64(span.block_starts[len(span.block_starts) - 1])
    bases = pool.bases[first * tips : (first + width) * tips].reshape((tips, width))
    return Patterns(bases, pool.weights[first : first + width], span.block_starts[:])


@compiled
def _plan_turns(state: State, turns: NDArray[np.void]) -> None:
    """With the numbers that the CPU would draw. A chain's stream moves on only when its digest is read."""
    for index in range(len(turns)):
        core, turn = state.chains.core[index], turns[index]
        before = turn.random_counter = core.random_counter
        if core.is_light or core.is_resting:
            continue
        for own in range(state.progress[0].sets):
            turn.keys[own] = random.key(core)
        turn.threshold, turn.log_rates[0], turn.log_rates[1] = (
            draw_threshold(core),
            core.log_rates[0],
            core.log_rates[1],
        )
        turn.random_counter, core.random_counter = core.random_counter, before
