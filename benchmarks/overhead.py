"""The speed that the work around the sampler would allow a whole `st` run on 16 cores. It needs no GPU.

A run is timed from the FASTA file to the report, with stored fits in place of the sampler. Work counts as serial if it
holds the interpreter's lock, or if no pool of threads does it. With --real, the sampler runs too, and is counted.
"""

import argparse
import collections
import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import phyloacc_gpu
from benchmarks.cpu_meter import CpuMeter
from benchmarks.dataset import groups, write_dataset
from benchmarks.gpu_budget import CORES
from phyloacc_gpu.common import hdf5
from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.bundles import rows_of
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Fitted, Task, task_of
from phyloacc_gpu.drivers.timing import DISTINCT_LOCI, genome_like_loci
from phyloacc_gpu.jobs import merge, probing, run
from phyloacc_gpu.model.synthetic import THETA, synthetic_problem
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

SAMPLING = "reading, probing and recording"
STEPS = {SAMPLING: (run, "fit_source"), "results.h5": (merge, "_write_results"), "tables": (merge, "write_outputs")}
OPENING = "opening"
"""All that is in no other step."""


@functools.cache
def stored_fits(tips: int) -> Fits:
    loci = genome_like_loci(synthetic_problem(tips, "gt"), DISTINCT_LOCI)
    task = task_of(Sampler(synthetic_problem(tips, "st"), Settings(), 1), loci)
    return Fits._make(map(np.concatenate, zip(*(fits for _, fits in fit_on(Engine((), 1), [task])), strict=True)))


def measure(meter: CpuMeter, tips: int, loci: int, real_mode: str | None) -> dict[str, Doubles]:
    """The meter's seconds, by step."""
    problem, fits = synthetic_problem(tips, "gt"), stored_fits(tips)
    seconds: dict[str, Doubles] = collections.defaultdict(lambda: np.zeros(3))

    def replay(_: Engine, tasks: Iterable[Task]) -> Fitted:
        return ((task.indices, rows_of(fits, task.indices % DISTINCT_LOCI)) for task in tasks)

    def wrapped(owner: Any, name: str, around: Callable[[], Any]) -> Any:
        function = getattr(owner, name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            with around() or contextlib.nullcontext():
                return function(*arguments, **keywords)

        return mock.patch.object(owner, name, call)

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        write_dataset(folder := Path(name), problem, genome_like_loci(problem, loci))
        options: dict[str, Any] = {"model": folder / "neutral.mod", "bed": folder / "loci.bed", "out": folder / "out"}
        options |= {"mode": real_mode or "st", "backend": "cpu", "threads": 2, "targets": groups(problem)[0]}
        if real_mode == "gt":
            options["theta_value"] = THETA
        if not real_mode:
            stack.enter_context(mock.patch.object(probing, "fit_on", replay))
        for step, (module, function) in STEPS.items():
            stack.enter_context(wrapped(module, function, functools.partial(meter.adding_to, seconds[step])))
        stack.enter_context(wrapped(hdf5._File, "write", meter.mark_alone))  # HDF5 is written by a thread of its own
        with meter.running(), meter.adding_to(seconds[OPENING]):
            phyloacc_gpu.run(folder / "loci.fa", **options).close()
    seconds[OPENING] -= sum(seconds[step] for step in STEPS)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--loci", type=int, default=40_000)
    parser.add_argument("--sampler-ms", type=float, default=0.0, help="the cores' time for a locus, from gpu_budget")
    parser.add_argument("--real", choices=("st", "gt"), help="run the CPU's sampler in this mode")
    arguments, meter = parser.parse_args(), CpuMeter()
    measure(meter, arguments.tips, 20, arguments.real)  # compiling is not timed
    # The difference of two runs leaves out what does not grow with the loci, such as the report's pictures.
    counts = arguments.loci // 8, arguments.loci
    few, many = (measure(meter, arguments.tips, count, arguments.real) for count in counts)
    print(f"| Step | Microseconds a locus | With the lock | Serial | On {CORES} cores |\n|---|---|---|---|---|")
    sums = np.zeros(4)
    for step in (OPENING, *STEPS):
        locked, alone, shared = 1e6 * (many[step] - few[step]) / (counts[1] - counts[0])
        total = locked + alone + shared
        least = max(locked + alone, (total + 1e3 * arguments.sampler_ms * (step == SAMPLING)) / CORES)
        sums += (row := (total, locked, locked + alone, least))
        print(f"| {step} |", *(f"{value:.0f} |" for value in row))
    print("| all |", *(f"{value:.0f} |" for value in sums))
    print(f"\nThat allows {1e6 / sums[-1]:,.0f} loci a second.")


if __name__ == "__main__":
    main()
