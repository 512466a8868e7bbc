"""Time the sampler at default precision, on simulated loci of which 5% are accelerated."""

import argparse
import itertools
import time

import numpy as np

from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.pipeline.backends import BACKENDS, choose_engine, fit_on
from phyloacc_gpu.pipeline.task import Task
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

HEADER = ("Mode", "Tips", "Sites", "Threads", "Seconds a locus", "Median effort", "At the cap", "Largest se / promise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", default=["gt", "st"], choices=["gt", "st"])
    parser.add_argument("--tips", nargs="+", type=int, default=[16, 43, 62])
    parser.add_argument("--sites", nargs="+", type=int, default=[100, 500])
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    parser.add_argument("--loci", type=int, default=40)
    parser.add_argument("--backend", default="cpu", choices=BACKENDS)
    parser.add_argument("--site-blocks", type=int, default=1)
    arguments = parser.parse_args()
    settings = Settings(site_blocks=arguments.site_blocks)

    print(f"| {' | '.join(HEADER)} |\n|{'---|' * len(HEADER)}")
    for mode, tips, sites, threads in itertools.product(
        arguments.modes, arguments.tips, arguments.sites, arguments.threads
    ):
        problem = synthetic_problem(tips, mode)
        compiling = ChainFactory(problem, Settings(max_effort=1), seed=1)
        engine, factory = choose_engine(arguments.backend, threads), ChainFactory(problem, settings, 1)
        list(fit_on(engine, [Task(0, compiling, synthetic_loci(problem, 1, 1)[0])]))

        loci = [Task(key, factory, each) for key, each in enumerate(synthetic_loci(problem, arguments.loci, sites))]
        start = time.perf_counter()
        results = [result.evidence for _, result in fit_on(engine, loci)]
        seconds = (time.perf_counter() - start) / len(loci)
        effort = np.median([result.effort for result in results])
        capped = sum(not result.is_precise for result in results)
        error = max((result.log_bf_se / np.maximum(0.2, 0.05 * abs(result.log_bf))).max() for result in results)
        print(f"| {mode} | {tips} | {sites} | {threads} | {seconds:.3f} | {effort:.1f} | {capped} | {error:.2f} |")


if __name__ == "__main__":
    main()
