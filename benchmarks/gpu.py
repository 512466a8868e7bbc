"""Everything that needs a real GPU, in under eight minutes and without a network.

Each stage is a process with a time limit, so a crash or a hang in one leaves the others to run.
"""

import argparse
import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable

from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS, choose_engine, fit_on
from phyloacc_gpu.drivers.checks import Check, check_sampler
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

_MODULE = sys.executable, "-m"
_SELF = *_MODULE, "benchmarks.gpu"
_SPEED = *_MODULE, "benchmarks.speed", "--modes", "gt", "--threads", str(usable_cores())
_SANITIZER = "compute-sanitizer", "--error-exitcode", "1"
STAGES = {
    "doctor": (90, (*_MODULE, "phyloacc_gpu", "doctor", "backend=cuda")),
    "statistics": (80, (*_SELF, "--check", "statistics")),
    "sanitizer": (50, (*_SANITIZER, *_SELF, "--check", "small")),
    "speed, 16 tips": (100, (*_SPEED, "--tips", "16", "--sites", "genome", "--loci", "4000", "--limit", "50")),
    "speed, 43 tips": (150, (*_SPEED, "--tips", "43", "--sites", "genome", "--loci", "2000", "--limit", "60")),
}
"""Each one's seconds and command. Time that one leaves goes to the next."""


def statistics() -> Iterable[Check]:
    for sampler in GPU_SAMPLERS:
        engine = choose_engine("cuda", usable_cores(), sampler)
        yield from check_sampler(engine, "gt", tips=12, loci=60)
        yield from check_sampler(engine, "st", tips=43, loci=60, sites=200)


def small() -> Iterable[Check]:
    """Every kernel under both samplers, on as few steps as a run can have."""
    problem = synthetic_problem(4, "gt")
    task = functools.partial(Task, factory=ChainFactory(problem, Settings(max_effort=1, site_blocks=2), 1))
    tasks = [task(key=key, locus=locus) for key, locus in enumerate(synthetic_loci(problem, 3, 70))]
    for sampler in GPU_SAMPLERS:
        failed = sum(result.status == "failed" for _, result in fit_on(choose_engine("cuda", 1, sampler), tasks))
        yield Check(f"{sampler} sampler, loci that failed", failed, 0)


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
    parser.add_argument("--check", choices=["statistics", "small"], help="run only this, in this process")
    if name := parser.parse_args().check:
        passed = True
        for check in {"statistics": statistics, "small": small}[name]():
            print(check, flush=True)
            passed &= check.passed
        sys.exit(not passed)

    deadline, verdicts = time.monotonic(), {}
    # Idle cores compile the later stages' code meanwhile.
    for backend in ("cpu", "device"):
        tiny = "--tips", "4", "--sites", "10", "--loci", "2", "--limit", "120", "--backends", backend
        subprocess.Popen((*_SPEED, *tiny), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    for name, (seconds, command) in STAGES.items():
        print(f"\n## {name}", flush=True)
        deadline += seconds
        verdicts[name] = run_stage(command, deadline - time.monotonic())
    print("", *(f"{name}: {verdict}" for name, verdict in verdicts.items()), sep="\n")
    sys.exit(set(verdicts.values()) != {"ok"})


if __name__ == "__main__":
    main()
