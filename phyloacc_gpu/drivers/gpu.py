"""The GPU driver. Each device has several pools of loci, and surveys one while the cores carry on with another."""

import collections
import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.drivers.agreement import require_agreement
from phyloacc_gpu.drivers.cores import Cores
from phyloacc_gpu.drivers.pace import Pace
from phyloacc_gpu.drivers.rounds import Rounds, bytes_a_slot
from phyloacc_gpu.drivers.surveys import MAX_SITES, Layout, Surveys
from phyloacc_gpu.drivers.task import Fitted, Result, Task
from phyloacc_gpu.drivers.threaded import PATIENCE
from phyloacc_gpu.sampler.sampler import Sampler

log = logging.getLogger(__name__)

POOLS_A_DEVICE = 3
"""A pool waits in turn for the cores, the bus and the GPU."""
MAX_SLOTS = 4096
HOST_BYTES = 2**30
"""For all pools together."""
WAITING_TASKS, WAITING_BYTES = 256, 2**26
"""The most that is read ahead."""
DEVICE_SHARE = 0.8
"""Of the memory that is free at the start."""


def fit_on_gpus(devices: Sequence[Device], gpu_sampler: str, tasks: Iterable[Task], threads: int) -> Fitted:
    """Tasks are drawn on the caller's thread. Where a locus is fitted depends on it alone, and so does its result."""
    checked = set()
    with contextlib.closing(_Run(devices, gpu_sampler, threads)) as run:
        for task in tasks:
            if (mode := task.sampler.problem.mode) not in checked:
                checked.add(mode)
                for device in devices:
                    with _explaining_lack_of_memory(device):
                        require_agreement(device, task)
            run.submit(task)
            yield from run.results(until=run.has_room)
        run.finish()
        yield from run.results(until=lambda: not run.pending)


@dataclass
class _Waiting:
    task: Task
    first: int = 0

    def __len__(self) -> int:
        return len(self.task.keys) - self.first


class _Run:
    """A thread for each core, and one for each pool, which mostly waits for the cores or for its GPU."""

    def __init__(self, devices: Sequence[Device], gpu_sampler: str, threads: int) -> None:
        self._gpu_sampler, self._threads = gpu_sampler, threads
        self._host_bytes = HOST_BYTES // POOLS_A_DEVICE // len(devices)
        self._changed, self.pending = threading.Condition(), 0
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._finished: collections.deque[Result | BaseException] = collections.deque()
        self._pools: collections.Counter[Sampler] = collections.Counter()
        self._has_filled = self._has_all = False
        self._cores, self._pace = Cores(self._changed, self._report), Pace(threads)
        duties: list[Callable[[], None]] = [self._cores.work] * threads
        for device in devices:
            device_bytes = int(DEVICE_SHARE * device.free_bytes()) // POOLS_A_DEVICE
            duties += [functools.partial(self._keep_pool, device, device_bytes)] * POOLS_A_DEVICE
        self._workers = [threading.Thread(target=self._do, args=[duty], daemon=True) for duty in duties]
        for worker in self._workers:
            worker.start()

    def submit(self, task: Task) -> None:
        self.pending += len(task.keys)
        self._pace.note_task(task)
        is_long = np.diff(task.loci.starts) > MAX_SITES
        for position in np.flatnonzero(is_long):
            self._cores.fit_alone(task.part([position]))
        with self._changed:
            if not is_long.all():
                self._waiting.append(_Waiting(task.part(np.flatnonzero(~is_long)) if is_long.any() else task))
            self._has_filled |= not self.has_room()
            self._changed.notify_all()

    def has_room(self) -> bool:
        loci, size = sum(map(len, self._waiting)), sum(each.task.loci.columns.nbytes for each in self._waiting)
        is_short = loci < MAX_SLOTS and size < WAITING_BYTES and len(self._waiting) < WAITING_TASKS
        return is_short and self._cores.alone <= self._threads

    def finish(self) -> None:
        """No more tasks will come."""
        with self._changed:
            self._has_filled = self._has_all = True
            self._changed.notify_all()

    def results(self, until: Callable[[], bool]) -> Fitted:
        while True:
            with self._pace.waiting(), self._changed:
                self._changed.wait_for(lambda: self._finished or until())
                if not self._finished:
                    return
                result = self._finished.popleft()
            if isinstance(result, BaseException):
                raise result
            self.pending -= len(result[0])
            self._pace.note_results(len(result[0]))
            yield result

    def close(self) -> None:
        """Abandon all work."""
        self._cores.close()
        deadline = time.monotonic() + PATIENCE
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))

    def _do(self, duty: Callable[[], None]) -> None:
        try:
            duty()
        except CancelledError:
            pass
        except BaseException as error:
            self._report(error)

    def _report(self, result: Result | BaseException) -> None:
        with self._changed:
            self._finished.append(result)
            self._changed.notify_all()

    def _keep_pool(self, device: Device, device_bytes: int) -> None:
        rounds = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._cores.is_closed or (self._has_filled and self._waiting))
                if self._cores.is_closed:
                    return
                samplers = [each.task.sampler for each in self._waiting]
                sampler = min(samplers, key=lambda each: (self._pools[each], not rounds or each is not rounds.sampler))
                loci = sum(len(each) for each in self._waiting if each.task.sampler is sampler)
                self._pools[sampler] += 1
            if not rounds or rounds.sampler is not sampler:
                rounds = None  # frees its memory
                host, on_device = bytes_a_slot(sampler, self._gpu_sampler)
                slots = min(self._host_bytes // host, device_bytes // on_device, loci if self._has_all else MAX_SLOTS)
                with _explaining_lack_of_memory(device):
                    rounds = self._new_pool(device, sampler, min(max(slots, 1), MAX_SLOTS))
            while self._refill(rounds):
                for result in rounds.run_round():
                    self._report(result)
            with self._changed:
                self._pools[sampler] -= 1

    def _new_pool(self, device: Device, sampler: Sampler, slots: int) -> Rounds:
        while slots > 1:
            with contextlib.suppress(MemoryError):
                return Rounds(Surveys(device, Layout(sampler, slots)), self._gpu_sampler, self._cores, self._threads)
            log.info("%s has no room for %d loci at once, so it is trying half as many", device.name, slots)
            slots //= 2
        return Rounds(Surveys(device, Layout(sampler, 1)), self._gpu_sampler, self._cores, self._threads)

    def _refill(self, rounds: Rounds) -> bool:
        """False once the pool is empty. It runs empty on purpose if loci of another sampler need it more."""
        while waiting := self._next_for(rounds.sampler):
            before, waiting.first = waiting.first, rounds.admit(waiting.task, waiting.first)
            with self._changed:
                if waiting:
                    self._waiting.appendleft(waiting)
                self._changed.notify_all()
            if waiting.first == before:
                break
        return len(rounds.live) > 0 and not self._cores.is_closed

    def _next_for(self, sampler: Sampler) -> _Waiting | None:
        with self._changed:
            if self._pools[sampler] > 1 and any(not self._pools[each.task.sampler] for each in self._waiting):
                return None
            for place, waiting in enumerate(self._waiting):
                if waiting.task.sampler is sampler:
                    del self._waiting[place]
                    return waiting
            return None


@contextlib.contextmanager
def _explaining_lack_of_memory(device: Device) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"{device.name} has no memory left for even one locus. Stop the other programs that use it, choose another "
            "GPU with CUDA_VISIBLE_DEVICES, or use backend=cpu."
        ) from error
