"""Everything that needs a real GPU, in under eight minutes and without a network.

Each stage is a process with a time limit, so a crash or a hang in one leaves the others to run. Only one process at a
time uses the GPU, as its exclusive mode demands.
"""

import argparse
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.dataset import run_options, write_dataset
from benchmarks.timed_run import CHECKOUT, cost_of_run
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS, choose_engine
from phyloacc_gpu.drivers.checks import Check, check_sampler, check_surveys
from phyloacc_gpu.drivers.gpu import fit_on_gpus
from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.drivers.timing import genome_like_loci
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.posterior import FAILED
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

_MODULE = sys.executable, "-m"
_SELF = *_MODULE, "benchmarks.gpu", "--check"
_SANITIZER = "compute-sanitizer", "--error-exitcode", "1"
STAGES = {
    "doctor": (170, (*_MODULE, "phyloacc_gpu", "doctor", "backend=cuda", "gpu_sampler=device")),
    "statistics": (40, (*_SELF, "statistics")),
    "sanitizer": (40, (*_SANITIZER, *_SELF, "small")),
    "speed": (220, (*_SELF, "speed")),
}
"""Each one's seconds and command. Time that one leaves goes to the next."""

SPEED_CASES = (("gt", 43, 500), ("st", 43, 2500), ("gt", 241, 90), ("st", 241, 400))
"""The mode, the tips, and the loci for each core: about fifteen seconds on the CPU."""
RUN_LIMIT = 60


def statistics() -> Iterable[Check]:
    for sampler in GPU_SAMPLERS:
        engine = choose_engine("cuda", usable_cores(), sampler)
        yield from check_sampler(engine, "gt", tips=43, loci=200)
    yield from check_sampler(engine, "st", tips=43, loci=200, sites=200)
    yield from check_surveys(engine.devices[0], tips=241)


def small() -> Iterable[Check]:
    """Every kernel under both samplers, on as few steps as a run can have."""
    problem = synthetic_problem(4, "gt")
    task = task_of(Sampler(problem, Settings(max_effort=1, site_blocks=2), 1), synthetic_loci(problem, 3, 70))
    for sampler in GPU_SAMPLERS:
        results = fit_on_gpus(choose_engine("cuda", 1, sampler).devices, sampler, [task], 1)
        yield Check(
            f"{sampler} sampler, loci that failed", sum((fits.status == FAILED).sum() for _, fits in results), 0
        )


def speed() -> Iterable[Check]:
    """Whole commands, from files to results. The host sampler fails if it is slower than the CPU alone."""
    for mode, tips, loci_a_core in SPEED_CASES:
        problem, loci, seconds = synthetic_problem(tips, "gt"), loci_a_core * usable_cores(), {}
        with tempfile.TemporaryDirectory() as name:
            write_dataset(folder := Path(name), problem, genome_like_loci(problem, loci))
            for engine in ("cpu", "host", "device")[: 2 + (mode == "gt")]:
                where = ["backend=cpu"] if engine == "cpu" else ["backend=cuda", f"gpu_sampler={engine}"]
                options = [*run_options(folder, problem), f"mode={mode}", *where, f"out='{folder / engine}'"]
                cost = cost_of_run(CHECKOUT, options, RUN_LIMIT)
                seconds[engine] = cost.wall if cost else math.inf
                subject = f"{mode}, {tips} tips, {engine}"
                figures = (
                    f"{loci / cost.wall:,.0f} loci a second, {cost.peak_bytes / 1e6:.0f} MB" if cost else "not done"
                )
                yield Check(f"{subject}: {figures}; seconds", seconds[engine], RUN_LIMIT)
        yield Check(f"{mode}, {tips} tips: the host sampler's time over the CPU's", seconds["host"] / seconds["cpu"], 1)


CHECKS = {"statistics": statistics, "small": small, "speed": speed}


def run_stage(command: tuple[str, ...], seconds: float) -> str:
    if not shutil.which(command[0]):
        return f"NOT RUN: {command[0]} is not on the PATH"
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            return "FAILED" if process.wait(seconds) else "ok"
        except subprocess.TimeoutExpired:
            return "OUT OF TIME"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", choices=CHECKS, help="run only this, in this process")
    if name := parser.parse_args().check:
        passed = True
        for check in CHECKS[name]():
            print(check, flush=True)
            passed &= check.passed
        sys.exit(not passed)

    deadline, verdicts = time.monotonic(), {}
    for name, (seconds, command) in STAGES.items():
        print(f"\n## {name}", flush=True)
        deadline += seconds
        verdicts[name] = run_stage(command, deadline - time.monotonic())
    print("", *(f"{name}: {verdict}" for name, verdict in verdicts.items()), sep="\n")
    sys.exit(set(verdicts.values()) != {"ok"})


if __name__ == "__main__":
    main()
