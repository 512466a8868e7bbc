"""The speed that the work around the sampler would allow a whole `st` run on 16 cores. It needs no GPU.

A run is timed from the FASTA file to the report, with stored fits in place of the sampler. Compiled code and zlib
count as shared among the cores, if a pool of threads runs them. All the rest counts as the work of one core.
"""

import argparse
import collections
import contextlib
import functools
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from isal import isal_zlib

import phyloacc_gpu
from benchmarks.dataset import groups, write_dataset
from benchmarks.gpu_budget import CORES
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Fitted, Task, task_of
from phyloacc_gpu.drivers.timing import DISTINCT_LOCI, genome_like_loci
from phyloacc_gpu.jobs import merge, probing, run
from phyloacc_gpu.model.synthetic import synthetic_problem
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

SAMPLING = "reading, probing and recording"
STEPS = {SAMPLING: (run, "fit_source"), "results.h5": (merge, "_write_results"), "tables": (merge, "write_outputs")}
OPENING = "opening"
"""All that is in no other step."""


class Meter:
    """CPU seconds by step: all of them, and those that the cores could share."""

    def __init__(self) -> None:
        self.total: collections.defaultdict[str, float] = collections.defaultdict(float)
        self.shared: collections.defaultdict[str, float] = collections.defaultdict(float)
        self._step = OPENING

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for step, (module, name) in STEPS.items():
                stack.enter_context(mock.patch.object(module, name, self._as_step(step, getattr(module, name))))
            for owner, name in _without_the_lock():
                stack.enter_context(mock.patch.object(owner, name, self._as_shared(getattr(owner, name))))
            began = time.process_time()
            yield
            self.total[OPENING] = time.process_time() - began - sum(self.total.values())

    def _as_step(self, step: str, function: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any, **keywords: Any) -> None:
            self._step, began = step, time.process_time()
            function(*arguments, **keywords)
            self._step, self.total[step] = OPENING, time.process_time() - began

        return call

    def _as_shared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began, result = time.thread_time(), function(*arguments)
            if threading.current_thread() is not threading.main_thread():
                self.shared[self._step] += time.thread_time() - began
            return result

        return call


def _without_the_lock() -> Iterator[tuple[Any, str]]:
    """Only what has been compiled already, since the compiler cannot call a wrapper."""
    yield from ((isal_zlib, "compress"), (isal_zlib, "decompress"))
    for module in [module for name, module in sys.modules.items() if name.startswith("phyloacc_gpu.")]:
        for name, value in vars(module).items():
            if getattr(value, "targetoptions", {}).get("nogil") and value.overloads:
                yield module, name


@functools.cache
def stored_fits(tips: int) -> Fits:
    loci = genome_like_loci(synthetic_problem(tips, "gt"), DISTINCT_LOCI)
    task = task_of(Sampler(synthetic_problem(tips, "st"), Settings(), 1), loci)
    return Fits._make(map(np.concatenate, zip(*(fits for _, fits in fit_on(Engine((), 1), [task])), strict=True)))


def measure(tips: int, loci: int) -> Meter:
    problem, fits, meter = synthetic_problem(tips, "gt"), stored_fits(tips), Meter()

    def replay(_: Engine, tasks: Iterable[Task]) -> Fitted:
        return ((task.indices, Fits._make(field[task.indices % DISTINCT_LOCI] for field in fits)) for task in tasks)

    with tempfile.TemporaryDirectory() as name, mock.patch.object(probing, "fit_on", replay):
        write_dataset(folder := Path(name), problem, genome_like_loci(problem, loci))
        options: dict[str, Any] = {"model": folder / "neutral.mod", "bed": folder / "loci.bed", "out": folder / "out"}
        with meter.timing():
            phyloacc_gpu.run(
                folder / "loci.fa", **options, targets=groups(problem)[0], mode="st", backend="cpu", threads=2
            ).close()
    return meter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--loci", type=int, default=40_000)
    parser.add_argument("--sampler-ms", type=float, default=0.0, help="the cores' time for a locus, from gpu_budget")
    arguments = parser.parse_args()
    measure(arguments.tips, DISTINCT_LOCI)  # compiling is not timed
    # The difference of two runs leaves out what does not grow with the loci, such as the report's pictures.
    few, many = (measure(arguments.tips, count) for count in (arguments.loci // 8, arguments.loci))
    scale, whole = 1e6 / (arguments.loci - arguments.loci // 8), 0.0
    print(f"| Step | Microseconds a locus | On one core alone | On {CORES} cores |\n|---|---|---|---|")
    for step in (OPENING, *STEPS):
        total, shared = scale * (many.total[step] - few.total[step]), scale * (many.shared[step] - few.shared[step])
        least = max(total - shared, (total + 1e3 * arguments.sampler_ms * (step == SAMPLING)) / CORES)
        whole += least
        print(f"| {step} | {total:.0f} | {total - shared:.0f} | {least:.0f} |")
    print(f"\nThat allows {1e6 / whole:,.0f} loci a second.")


if __name__ == "__main__":
    main()
