"""Runs a search's stages on several cores, and keeps each as it finishes."""

import dataclasses
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from phyloacc_gpu.common.device import CupyDevice
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.search.clock import landscape_of
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.stages import Explored

log = logging.getLogger(__name__)

Stage = Callable[[Landscape], Explored]
WORTH_PROCESSES_SECONDS = 5.0
_MOST_GPU_PROCESSES = 8
_REPORT_SECONDS = 5

_workers_landscape: list[Landscape] = []


@dataclass
class Progress:
    """`done` holds the stages of an earlier attempt, by number, and `keep` is given each new one."""

    done: Mapping[int, bytes] = dataclasses.field(default_factory=dict)
    keep: Callable[[int, bytes], object] = lambda _number, _payload: None


class Runner:
    """Numbers the stages as they come. It starts other processes once the last stage's time shows them to pay."""

    def __init__(self, land: Landscape, threads: int, progress: Progress) -> None:
        self._land, self._processes, self._progress = land, _processes(land, threads), progress
        self._count, self._pace = 0, 0.0

    def run(self, title: str, batch: Sequence[Stage]) -> list[Explored]:
        numbered = dict(enumerate(batch, start=self._count))
        self._count += len(batch)
        payloads = {number: self._progress.done[number] for number in numbered if number in self._progress.done}
        waiting = [(number, stage) for number, stage in numbered.items() if number not in payloads]
        began = reported = time.monotonic()
        for count, (number, payload) in enumerate(self._finish(waiting), start=1):
            self._progress.keep(number, payload)
            payloads[number], now = payload, time.monotonic()
            if count == len(waiting):
                log.info("%s: %sdone in %.1f s", title, f"{len(batch)} " * (len(batch) > 1), now - began)
            elif now - reported > _REPORT_SECONDS and count >= self._processes:  # the first include start-up
                reported, left = now, (now - began) / count * (len(waiting) - count)
                log.info("%s: %d of %d, about %.0f s left", title, len(payloads), len(batch), left)
        return [Explored.from_bytes(payloads[number], self._land.markers.species) for number in numbered]

    def _finish(self, waiting: list[tuple[int, Stage]]) -> Iterator[tuple[int, bytes]]:
        for index, (number, stage) in enumerate(waiting):
            left = len(waiting) - index
            if min(left, self._processes) > 1 and self._pace * left >= WORTH_PROCESSES_SECONDS:
                yield from self._in_processes(waiting[index:])
                return
            began = time.process_time()  # on a crowded machine, more processes would not help
            payload = stage(self._land).to_bytes()
            self._pace = time.process_time() - began
            yield number, payload

    def _in_processes(self, waiting: list[tuple[int, Stage]]) -> Iterator[tuple[int, bytes]]:
        import joblib

        land = self._land
        data = land.markers, land.model, land.settings, land.device and land.device.index, os.getpid()
        processes = min(self._processes, len(waiting))
        pool = joblib.Parallel(
            processes, "loky", "generator_unordered", batch_size=1, initializer=_start_worker, initargs=data
        )
        try:
            yield from pool(joblib.delayed(_work)(number, stage) for number, stage in waiting)
        except BrokenExecutor as error:
            raise InputError(
                "A worker process was killed, perhaps for want of memory. Repeat the command with fewer threads: "
                "finished work is kept."
            ) from error


def _start_worker(markers: Markers, model: MarkerModel, settings: SearchSettings, gpu: int | None, parent: int) -> None:
    threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()
    threadpool_limits(1)
    _workers_landscape[:] = [landscape_of(markers, model, settings, None if gpu is None else CupyDevice(gpu))]


def _exit_with_parent(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _work(number: int, stage: Stage) -> tuple[int, bytes]:
    return number, stage(_workers_landscape[0]).to_bytes()


def _processes(land: Landscape, threads: int) -> int:
    if land.device and land.device.is_exclusive:
        return 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(threads, _MOST_GPU_PROCESSES if land.device else threads, memory // 2 // land.bytes_per_process)
