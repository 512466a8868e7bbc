"""The CPU time of masking and of probing, as shares of a run in which 5% of the loci are accelerated."""

import argparse
import time
from collections.abc import Iterable
from unittest import mock

import numpy as np

from benchmarks.validation.artefacts._genomes import problem_of
from phyloacc_gpu.artefacts.masks import Masker
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Fitted, Task, task_of
from phyloacc_gpu.jobs import probing
from phyloacc_gpu.model.synthetic import synthetic_loci
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings


def seconds(tips: int, mode: str, count: int) -> list[float]:
    """Of masking, fitting and probing. With a single task, the probes are all in the engine's second pass."""
    problem = problem_of(tips, mode)
    lengths = np.exp(np.random.default_rng(1).uniform(np.log(50), np.log(300), count)).astype(int)
    task, masker = task_of(Sampler(problem, Settings(), 1), synthetic_loci(problem, count, lengths)), Masker([problem])
    start = time.process_time()
    masker(task.loci.columns, task.loci.starts, np.zeros(count, int))
    times = [time.process_time() - start]

    def timed(engine: Engine, tasks: Iterable[Task]) -> Fitted:
        start = time.process_time()
        yield from fit_on(engine, list(tasks))
        times.append(time.process_time() - start)

    with mock.patch.object(probing, "fit_on", timed):
        probing.fit_and_probe(Engine((), 1), [probing.Order(task, lambda _: None)])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--species", type=int, nargs="+", default=[16, 43])
    parser.add_argument("--modes", nargs="+", default=["gt", "st"])
    parser.add_argument("--loci", type=int, default=400)
    arguments = parser.parse_args()
    seconds(16, "st", 20)  # compiling is not timed
    print("mode", "species", "fit, ms", "mask, ms", "masking", "probing", sep="\t")
    for mode in arguments.modes:
        for tips in arguments.species:
            masking, fitting, *probes = seconds(tips, mode, arguments.loci)
            total = masking + fitting + sum(probes)
            each = (f"{1000 * value / arguments.loci:.2f}" for value in (fitting, masking))
            print(mode, tips, *each, *(f"{part / total:.1%}" for part in (masking, sum(probes))), sep="\t", flush=True)


if __name__ == "__main__":
    main()
