"""A whole search: its stages in order, on several cores, each kept as it finishes."""

import dataclasses
import functools
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.likelihood.device import CupyDevice, Device
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.search import stages
from phyloacc_gpu.networks.search.fit import Fit
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.result import SearchResult, Solution, ranked
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.stages import Findings

log = logging.getLogger(__name__)

Stage = Callable[[Landscape], Findings]
WORTH_PROCESSES_SECONDS = 5.0
_MOST_GPU_PROCESSES = 8
_REPORT_SECONDS, _SLOW_GRADIENT_SECONDS = 5, 0.2
_NOISE = 2
"""In the fitter's units. Theta is determined if halving it costs more."""

_workers_landscape: list[Landscape] = []


@dataclass
class Progress:
    """`done` holds the stages of an earlier attempt, by number, and `keep` is given each new one."""

    done: Mapping[int, bytes] = dataclasses.field(default_factory=dict)
    keep: Callable[[int, bytes], None] = lambda _number, _payload: None


def search_networks(
    markers: Markers,
    model: MarkerModel,
    settings: SearchSettings,
    threads: int = 1,
    device: Device | None = None,
    progress: Progress | None = None,
) -> SearchResult:
    """The result does not depend on `threads`, or on where an earlier attempt stopped."""
    with threadpool_limits(1):  # the matrices are small, and their rounding must not depend on the cores
        land = Landscape(markers, model, settings, device)
        if land.has_guide and (seconds := land.seconds_per_gradient()) > _SLOW_GRADIENT_SECONDS:
            log.warning(
                f"One gradient of this likelihood takes {seconds:.2g} s on a tree, and more on a network. A search "
                "needs thousands; a smaller max_reticulations, or fewer individuals, will shorten it."
            )
        runner = _Runner(land, _processes(land, threads), progress or Progress())
        final = _find(land, runner)
        numbers = range(settings.replicates)
        replicates = runner.run(
            "Bootstrap", [functools.partial(stages.replicate, final=final, number=n) for n in numbers]
        )
        theta_is_known, units_are_known = _what_is_known(land, final.fits[0])

    if skipped := len({key for findings in (final, *replicates) for key in findings.skipped}):
        log.warning("Warning: %d candidate networks were passed over, as too costly to score.", skipped)
    by_size = {fit.dated.reticulations: fit for fit in reversed(final.fits)}
    return SearchResult(
        ranked(list(map(_solution, final.fits)), land.exact.unit)[: settings.networks],
        [_solution(by_size[size]) for size in sorted(by_size)],
        [list(map(_solution, findings.fits)) for findings in replicates],
        land.exact.unit,
        theta_is_known,
        units_are_known,
    )


def _processes(land: Landscape, threads: int) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(threads, _MOST_GPU_PROCESSES if land.device else threads, memory // 2 // land.bytes_per_process)


def _solution(fit: Fit) -> Solution:
    return Solution(fit.dated.network, fit.loglik)


def _find(land: Landscape, runner: "_Runner") -> Findings:
    settings = land.settings

    def with_restarts(title: str, found: Findings, count: int, exact: bool) -> Findings:
        restarts = [functools.partial(stages.restart, earlier=found, number=n, exact=exact) for n in range(count)]
        return stages.pooled(land, [found, *runner.run(title, restarts)])

    (found,) = runner.run("Ascent from the starting tree", [stages.ascent])
    found = with_restarts("Annealing", found, settings.restarts, exact=False)
    if land.has_guide:
        refine = functools.partial(stages.refinement, guided=found)
        (trees,) = runner.run("Exact fits of trees", [functools.partial(refine, size=0, theta=land.theta)])
        sizes, theta = range(1, settings.max_reticulations + 1), trees.best(0)[0].dated.theta
        networks = runner.run("Exact fits of networks", [functools.partial(refine, size=n, theta=theta) for n in sizes])
        found = stages.pooled(land, [trees, *networks])
        found = with_restarts("Exact annealing", found, land.exact_restarts, exact=True)
    return runner.run("Final fits", [functools.partial(stages.conclusion, earlier=found)])[0]


def _what_is_known(land: Landscape, best: Fit) -> tuple[bool, bool]:
    """Whether theta is, and whether lengths in coalescent units are. Conditioning hides the scale of both alike."""
    settings, conditioned = land.settings, land.model.polymorphic_only
    sees_drift = land.has_several_copies or (settings.likelihood == "full" and len(land.markers.species) > 3)
    if settings.theta is not None:
        return True, sees_drift or not conditioned
    if not sees_drift:
        return False, False
    (halved,) = dataclasses.replace(land.exact, fits_theta=False).fit([best.dated.with_theta(best.dated.theta / 2)])
    is_known = best.loglik - halved.loglik > _NOISE * land.exact.unit
    return is_known, is_known or (conditioned and land.has_several_copies)


class _Runner:
    """Numbers the stages as they come. It starts other processes once the last stage's time shows them to pay."""

    def __init__(self, land: Landscape, processes: int, progress: Progress) -> None:
        self._land, self._processes, self._progress = land, processes, progress
        self._count, self._pace = 0, 0.0

    def run(self, title: str, batch: Sequence[Stage]) -> list[Findings]:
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
            elif now - reported > _REPORT_SECONDS:
                reported, left = now, (now - began) / count * (len(waiting) - count)
                log.info("%s: %d of %d, about %.0f s left", title, len(payloads), len(batch), left)
        return [Findings.from_bytes(payloads[number], self._land.markers.species) for number in numbered]

    def _finish(self, waiting: list[tuple[int, Stage]]) -> Iterator[tuple[int, bytes]]:
        for index, (number, stage) in enumerate(waiting):
            left = len(waiting) - index
            if min(left, self._processes) > 1 and self._pace * left >= WORTH_PROCESSES_SECONDS:
                yield from self._in_processes(waiting[index:])
                return
            began = time.monotonic()
            payload = stage(self._land).to_bytes()
            self._pace = time.monotonic() - began
            yield number, payload

    def _in_processes(self, waiting: list[tuple[int, Stage]]) -> Iterator[tuple[int, bytes]]:
        import joblib

        land = self._land
        data = land.markers, land.model, land.settings, land.device is not None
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


def _start_worker(markers: Markers, model: MarkerModel, settings: SearchSettings, on_gpu: bool) -> None:
    threadpool_limits(1)
    _workers_landscape[:] = [Landscape(markers, model, settings, CupyDevice(0) if on_gpu else None)]


def _work(number: int, stage: Stage) -> tuple[int, bytes]:
    return number, stage(_workers_landscape[0]).to_bytes()
