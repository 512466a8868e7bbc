"""A pool of loci that go through their rounds together. A slot takes a new locus as soon as it is free."""

import collections
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.bundles import mapped
from phyloacc_gpu.common.launcher import bytes_of
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.cores import Cores, own_desk
from phyloacc_gpu.drivers.pool import (
    END_ROUND,
    TAKE_SURVEYS,
    TOUR,
    Slots,
    carry_on,
    close_gaps,
    load_columns,
    start_loci,
    state_in,
)
from phyloacc_gpu.drivers.surveys import Layout, Surveys
from phyloacc_gpu.drivers.task import Result, Task
from phyloacc_gpu.drivers.threaded import REPORT_INTERVAL
from phyloacc_gpu.drivers.tours import Tours, tour_sizes, tours_on_device
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.state import DONE

HANDOVER_EFFORT = 8.0
"""A locus moves to a core after so many times the cycles of a typical one, so that few keep a pool going alone."""

QUORUM = 0.7
"""The share of the device sampler's chains that a round waits for."""

LOCI_A_SHARE = 16
"""The fewest that are worth waking a core for."""

WIDE_GAPS = 0.2
"""The share of the patterns' room that is worth winning back."""

STRAGGLERS = 0.1
"""The share of a task's loci that its results do not wait for."""

CHECKPOINT_SHARE = 0.02
"""The most of its time that a pool spends on checkpoints."""

_FREE = -1


def bytes_a_slot(sampler: Sampler, gpu_sampler: str) -> tuple[int, int]:
    """On the host, and on the device."""

    def bytes_in(arrays: tuple[Any, ...]) -> int:
        return sum(bytes_in(each) if isinstance(each, tuple) else each.nbytes for each in arrays)

    def needs(layout: Layout) -> NDArray[np.int64]:
        on_device = {**layout.sizes(), **(tour_sizes(layout) if tours_on_device(sampler, gpu_sampler) else {})}
        return np.array([bytes_in(layout.new_pool()), bytes_of(on_device)])

    host, device = (needs(Layout(sampler, 2)) - needs(Layout(sampler, 1))).tolist()
    return host, device


class Rounds:
    def __init__(self, surveys: Surveys, gpu_sampler: str, cores: Cores, threads: int) -> None:
        self._surveys, self._pool, self._cores, self._threads = surveys, surveys.pool, cores, threads
        self.sampler, slots = surveys.layout.sampler, surveys.layout.slots
        self._tours = Tours(surveys) if tours_on_device(self.sampler, gpu_sampler) else None
        self._blank = mapped(lambda field: field[:1].copy(), self._pool.fits)
        self._tasks: dict[int, Task] = {}  # by the ids in `_owners`
        self._owners, self._positions = np.full(slots, _FREE), np.zeros(slots, np.int64)
        self._is_new, self._saved_at = np.zeros(slots, bool), np.zeros(slots)
        self._patterns = self._sent_patterns = 0
        self._finished = collections.defaultdict[int, list[list[NDArray[Any]]]](list)  # positions and fits, by owner
        self._report_due = self._checkpoint_due = 0.0

    @property
    def live(self) -> Slots:
        return np.flatnonzero(self._owners != _FREE)

    def admit(self, task: Task, first: int) -> int:
        """As many of the loci from `first` on as there is room for. Returns the first that is left."""
        pool, free = self._pool, np.flatnonzero(self._owners == _FREE)[: len(task.keys) - first]
        count, self._patterns = load_columns(self._surveys.shared, task.loci, first, free, self._patterns)
        if len(free) and not count and self._has_wide_gaps():
            self._close_gaps()
            count, self._patterns = load_columns(self._surveys.shared, task.loci, first, free, self._patterns)
        slots, positions = free[:count], np.arange(first, first + count)
        self._tasks[owner := id(task)] = task
        self._owners[slots], self._positions[slots] = owner, positions
        self._is_new[slots], self._saved_at[slots] = True, time.monotonic()
        pool.keys[slots], pool.deleted[slots] = task.keys[positions], task.loci.deleted[positions]
        for position in task.begun():
            if first <= position < first + count and (saved := task.saved(position)):
                checkpoints.restore(state_in(self._pool, slots[position - first]), saved)
        return first + count

    def run_round(self) -> Iterator[Result]:
        self._hand_over()  # a checkpoint may be of a locus that had left
        if len(self.live):
            self._advance(self.live)
        if (now := time.monotonic()) >= self._checkpoint_due:
            self._finish_tours()
        self._collect()
        if is_due := now >= min(self._report_due, self._checkpoint_due):
            self._report_due = now + REPORT_INTERVAL
        yield from self._results(is_due)
        if now >= self._checkpoint_due:
            self._save()

    def _advance(self, live: Slots) -> None:
        self._share(functools.partial(start_loci, self._surveys.shared), live[self._is_new[live]])
        if self._sent_patterns < self._patterns:
            self._surveys.send_patterns(self._sent_patterns, self._patterns)
        self._sent_patterns, self._is_new[:] = self._patterns, False
        begun = live[self._pool.states.progress["stage"][live, 0] != DONE]
        if len(ready := live[~self._is_touring()[live]]):
            self._surveys.run(ready)
            self._carry_on(ready, TAKE_SURVEYS if self._tours else TAKE_SURVEYS | TOUR | END_ROUND)
        self._tour(begun, QUORUM)

    def _tour(self, slots: Slots, quorum: float) -> None:
        if self._tours and len(slots):
            self._tours.run(slots, quorum)
            self._carry_on(slots[~self._is_touring()[slots]], END_ROUND)

    def _is_touring(self) -> NDArray[np.bool_]:
        """By slot. Such a locus is in the middle of a round, and part of its state is on the device."""
        return np.asarray(self._pool.states.chains.core["tours_left"].any(axis=1))

    def _finish_tours(self) -> None:
        self._tour(np.flatnonzero(self._is_touring()), 1.0)

    def _carry_on(self, slots: Slots, parts: int) -> None:
        shared, sites = self._surveys.shared, int(self._pool.spans["block_starts"][slots, -1].max(initial=0))
        self._share(
            lambda own, taken: carry_on(shared, own_desk(self.sampler, sites).boxed_bench, own, taken, parts), slots
        )

    def _share(self, work: Callable[[Slots, Slots], None], slots: Slots) -> None:
        """Each core takes slots until none is left, so one that comes late holds no other up."""
        if cores := min(self._threads, math.ceil(len(slots) / LOCI_A_SHARE)):
            self._cores.share(functools.partial(work, slots, np.zeros(1, np.int64)), cores)

    def _hand_over(self) -> None:
        progress = self._pool.states.progress[:, 0]  # a free slot's is DONE
        is_hard = (progress["stage"] != DONE) & (progress["cycles"] > HANDOVER_EFFORT * progress["unit"])
        for slot in np.flatnonzero(is_hard & ~self._is_touring()).tolist():
            task = self._tasks[self._owners[slot]].part([self._positions[slot]])
            self._cores.fit_alone(task, checkpoints.snapshot(state_in(self._pool, slot)))
            self._owners[slot], self._pool.states.progress["stage"][slot] = _FREE, DONE

    def _collect(self) -> None:
        live, fits = self.live, self._pool.fits
        if len(done := live[(self._pool.states.progress["stage"][live, 0] == DONE) & ~self._is_new[live]]):
            done = done[self._owners[done].argsort()]
            owners, firsts = np.unique(self._owners[done], return_index=True)
            columns = [self._positions[done], *(field[done] for field in fits)]
            for owner, first, end in zip(owners.tolist(), firsts, [*firsts[1:], len(done)], strict=True):
                self._finished[owner].append([column[first:end] for column in columns])
            self._owners[done] = _FREE
            for name in Fits._fields:
                getattr(fits, name)[done] = getattr(self._blank, name)

    def _results(self, is_due: bool) -> Iterator[Result]:
        """Unless they are due, those of a task wait for most of its others, since they cost less to write together."""
        under_way = dict(zip(*(each.tolist() for each in np.unique(self._owners, return_counts=True)), strict=True))
        for owner, parts in list(self._finished.items()):
            if is_due or under_way.get(owner, 0) <= STRAGGLERS * sum(len(part[0]) for part in parts):
                positions, *fields = map(np.concatenate, zip(*self._finished.pop(owner), strict=True))
                order = positions.argsort()
                yield self._tasks[owner].indices[positions[order]], Fits._make(field[order] for field in fields)
        self._tasks = {owner: task for owner, task in self._tasks.items() if owner in under_way}

    def _save(self) -> None:
        """Only the loci that have been under way for long. Most are done before that."""
        began, live = time.monotonic(), self.live
        for slot in live[began - self._saved_at[live] >= checkpoints.INTERVAL]:
            if (task := self._tasks[self._owners[slot]]).checkpoints:
                task.save(self._positions[slot], checkpoints.snapshot(state_in(self._pool, slot)))
            self._saved_at[slot] = began
        self._checkpoint_due = began + max(checkpoints.INTERVAL, (time.monotonic() - began) / CHECKPOINT_SHARE)

    def _has_wide_gaps(self) -> bool:
        """Otherwise a pool of long loci would move them all in every round."""
        return bool(self._pool.spans["block_starts"][self.live, -1].sum() <= (1 - WIDE_GAPS) * self._patterns)

    def _close_gaps(self) -> None:
        """Move the patterns of the live loci to the start."""
        self._finish_tours()  # their messages lie where their patterns do
        self._collect()
        live = self.live
        self._patterns = close_gaps(self._surveys.shared, live[self._pool.spans["start"][live].argsort()])
        self._sent_patterns = 0
