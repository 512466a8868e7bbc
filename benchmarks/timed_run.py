"""One whole run, from files to report, and where its time went."""

import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import h5py
import numpy as np

from benchmarks.dataset import groups
from benchmarks.likelihood_share import on_the_cpu, watching_the_gpu
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Results, Task
from phyloacc_gpu.jobs import stream
from phyloacc_gpu.jobs.options import RunOptions
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.settings import Settings


@dataclass(frozen=True)
class Case:
    """`backend` is cpu, or one of the GPU's samplers."""

    folder: Path
    problem: Problem
    first_loci: list[Locus]
    backend: str
    threads: int


class Timing(NamedTuple):
    """`largest_error` is that of a log Bayes factor, over the promised one. `shares`: sampler, likelihood and I/O."""

    wall: float
    cpu: float
    largest_error: float
    capped: int
    peak_bytes: int
    shares: tuple[float, float, float]


class _EngineClock:
    """The time that the calling thread spends in the engine. All its other time is input and output."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now, self.seconds = now, 0.0

    def _timed(self, items: Iterator[Any], sign: int) -> Iterator[Any]:
        while True:
            start, item = self._now(), next(items, None)
            self.seconds += sign * (self._now() - start)
            if item is None:
                return
            yield item

    def fit_on(self, engine: Engine, tasks: Iterable[Task]) -> Results:
        return self._timed(fit_on(engine, self._timed(iter(tasks), -1)), 1)


def time_run(case: Case) -> Timing:
    """Start-up is left out: the shortest of runs comes first."""
    is_cpu = case.backend == "cpu"
    now = time.thread_time if is_cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as name:
        job, clock = _job(case, Path(name) / "timed"), _EngineClock(now)
        (bed := Path(name) / "one.bed").write_text("one\t0\t2\n")
        run(replace(job, bed=bed, out=Path(name) / "first", sampler=Settings(max_effort=1)))
        with mock.patch.object(stream, "fit_on", clock.fit_on), watching_the_gpu() as gpu_share:
            start = np.array([time.perf_counter(), time.process_time(), now()])
            run(job)
            wall, cpu, own = np.array([time.perf_counter(), time.process_time(), now()]) - start
        with h5py.File(job.out / "results.h5") as file:
            promised = np.maximum(Settings.bayes_factor_se, Settings.relative_se * np.abs(file["log_bf"][:]))
            error, capped = np.nanmax(file["log_bf_se"][:] / promised), np.sum(file["status"][:] == b"effort_cap")
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    io = (own - clock.seconds) / (cpu if is_cpu else wall)
    likelihood = on_the_cpu(case.problem, case.first_loci, cpu / 20) if is_cpu else gpu_share(clock.seconds)
    return Timing(wall, cpu, error, capped, peak, ((1 - io) * (1 - likelihood), (1 - io) * likelihood, io))


def _job(case: Case, out: Path) -> RunOptions:
    folder, mode, (targets, outgroup, _) = case.folder, case.problem.mode, groups(case.problem)
    return RunOptions(
        alignment=folder / "loci.fa",
        bed=folder / "loci.bed",
        model=folder / "neutral.mod",
        coalescent_tree=folder / "coalescent.tre" if mode == "gt" else None,
        targets=targets,
        outgroup=outgroup,
        mode=mode,
        out=out,
        backend="cpu" if case.backend == "cpu" else "cuda",
        gpu_sampler=RunOptions.gpu_sampler if case.backend == "cpu" else case.backend,
        threads=case.threads,
    )
