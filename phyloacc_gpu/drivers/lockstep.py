"""The GPU's driver: a stream of loci through batches of thousands of chains.

The batches take turns, so that the devices work on the others while the host tends one.
"""

import contextlib
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numba

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.batch import Batch
from phyloacc_gpu.drivers.pools import Kind, Pool
from phyloacc_gpu.drivers.task import Results, Task
from phyloacc_gpu.drivers.threaded import Workers

log = logging.getLogger(__name__)

BATCHES_A_DEVICE = 3
MAX_SLOTS = 2730
"""With four replicates, a device's batches then have 32,768 chains: about as many as an H100 can step at once."""

MAX_WAITING_BASES = 2**26
SHORTEST_KIND, KIND_RATIO = 512, 4
"""All slots of a pool are one size, so much longer loci get pools of their own."""


@dataclass
class Station:
    """One device, with one of the two samplers. `slots` says how many fit in a batch's share of the memory."""

    open_pool: Callable[[Kind, int], Pool]
    slots: Callable[[Kind], int]
    batches: list[Batch] = field(default_factory=list)


class _Queue:
    """The next tasks, by kind."""

    def __init__(self, tasks: Iterable[Task], most: int) -> None:
        self._tasks, self._most = iter(tasks), most
        self.waiting: dict[Kind, deque[Task]] = defaultdict(deque)

    def top_up(self) -> None:
        count = sum(map(len, self.waiting.values()))
        size = sum(len(tasks) * tasks[0].locus.bases.size for tasks in self.waiting.values() if tasks)
        while count < self._most and size < MAX_WAITING_BASES and (task := next(self._tasks, None)):
            steps = math.ceil(math.log(max(task.locus.bases.shape[1] / SHORTEST_KIND, 1), KIND_RATIO) - 1e-12)
            self.waiting[Kind(task.factory, SHORTEST_KIND * KIND_RATIO**steps)].append(task)
            count, size = count + 1, size + task.locus.bases.size

    def neediest(self, served: set[Kind]) -> Kind | None:
        """A kind without a batch comes first."""
        kinds = [kind for kind, tasks in self.waiting.items() if tasks]
        return max(kinds, key=lambda kind: (kind not in served, len(self.waiting[kind])), default=None)


def fit_in_lockstep(stations: Sequence[Station], tasks: Iterable[Task], threads: int) -> Results:
    queue = _Queue(tasks, MAX_SLOTS * BATCHES_A_DEVICE * len(stations))
    due = time.monotonic() + checkpoints.INTERVAL
    with contextlib.closing(Workers(threads)) as workers:
        try:
            while _open_batches(stations, queue, workers):
                # Threads in lockstep would all wait for one that shares its core with a worker.
                numba.set_num_threads(min(max(threads - workers.pending, 1), numba.config.NUMBA_NUM_THREADS))
                is_due = time.monotonic() >= due
                for station, batch in list(_batches(stations)):
                    yield from batch.tend()
                    if is_due:
                        batch.save_old_loci()
                    batch.refill(queue.waiting[batch.kind])
                    if batch:
                        batch.pool.launch()
                    else:
                        station.batches.remove(batch)
                if is_due:  # counted from now, so that a slow disk still leaves time for sampling
                    due = time.monotonic() + checkpoints.INTERVAL
                yield from workers.take_finished()
                while workers.pending > 16 * threads:
                    yield workers.take()
        finally:
            for _, batch in _batches(stations):
                batch.pool.wait()  # its memory is about to be freed
        while workers.pending:
            yield workers.take()


def _batches(stations: Sequence[Station]) -> Iterator[tuple[Station, Batch]]:
    return ((station, batch) for station in stations for batch in station.batches)


def _open_batches(stations: Sequence[Station], queue: _Queue, workers: Workers) -> bool:
    """Give the waiting tasks as many new batches as there is room for. False once nothing is left to do."""
    while True:
        queue.top_up()
        station = min(stations, key=lambda station: len(station.batches))
        room = BATCHES_A_DEVICE * len(stations) - sum(len(station.batches) for station in stations)
        if not room or not (kind := queue.neediest({batch.kind for _, batch in _batches(stations)})):
            return any(station.batches for station in stations)
        # A short run is spread over all the batches, so that they hide each other's waits.
        even_share = max(math.ceil(sum(map(len, queue.waiting.values())) / room), 32)
        slots = min(station.slots(kind), MAX_SLOTS, len(queue.waiting[kind]), even_share)
        batch = _allocate(station, kind, max(slots, 1), workers)
        batch.refill(queue.waiting[kind])
        batch.pool.launch()
        station.batches.append(batch)


def _allocate(station: Station, kind: Kind, slots: int, workers: Workers) -> Batch:
    while slots:
        try:
            return Batch(kind, station.open_pool(kind, slots), slots, workers)
        except MemoryError:
            log.info("No memory for a batch of %d loci; trying half as many.", slots)
        slots //= 2
    raise InputError(
        f"The GPU has no memory left for one locus of up to {kind.max_sites:,} sites. Free it, or use backend=cpu."
    )
