"""Time whole runs at default precision, on simulated loci of which 5% are accelerated."""

import argparse
import dataclasses
import itertools
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peer
from benchmarks.dataset import write_dataset
from benchmarks.timed_run import Case, Timing, time_run
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.drivers.backends import choose_engine, has_device_sampler
from phyloacc_gpu.inputs.models import read_models
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem, uniform_thetas
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem

HEADER = (
    "Mode | Tips | Sites | Backend | Threads | Loci | Loci a second | CPU s a locus | Largest error | At the cap | "
    "Peak MB | Sampler | Likelihood | I/O | PhyloAcc CPU s | Ratio"
)
GENOME = "genome"
"""Lengths like those of conserved elements: log-normal, with a median of 110 and none below 50."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", default=["gt", "st"], choices=["gt", "st"])
    parser.add_argument("--tips", nargs="+", type=int, default=[16, 43, 62, 241], help="of random trees")
    parser.add_argument("--sites", nargs="+", default=["100", "500", "2000"], help=f"numbers, or '{GENOME}'")
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, usable_cores()}), help="for the CPU")
    parser.add_argument("--backends", nargs="+", choices=["cpu", "host", "device"], help="by default, all that work")
    parser.add_argument("--loci", type=int, help="by default, what --seconds should allow")
    parser.add_argument("--seconds", type=float, default=10, help="the time to aim at for each row")
    parser.add_argument("--limit", type=float, default=600, help="give up a row after this many seconds")
    parser.add_argument("--phyloacc", type=Path, help="the folder of PhyloAcc-ST and PhyloAcc-GT")
    parser.add_argument("--phyloacc-loci", type=int, default=1, help="how many it gets, nearest the median length")
    own = parser.add_argument_group("a real tree, in place of --tips")
    own.add_argument("--model", type=Path)
    own.add_argument("--targets", nargs="+", default=[])
    own.add_argument("--outgroup", nargs="+", default=[])
    own.add_argument("--theta", type=float, default=0.03)
    return parser.parse_args()


def make_problem(arguments: argparse.Namespace, tips: int) -> Problem:
    if not arguments.model:
        return synthetic_problem(tips, "gt")
    options = ModelOptions(model=arguments.model, targets=arguments.targets, outgroup=arguments.outgroup)
    problem = read_models(options).problems[0]
    return dataclasses.replace(problem, thetas=uniform_thetas(problem.species, arguments.theta))


def make_loci(arguments: argparse.Namespace, problem: Problem, mode: str, sites: str, cores: int) -> list[Locus]:
    """Every twentieth is accelerated, from the eleventh on. The forecast of the cost only chooses how many to make."""
    tips, length = len(problem.species.tips), 130 if sites == GENOME else int(sites)
    forecast = 2e-5 * tips**2 * length**0.7 / 10 if mode == "gt" else 2e-5 * tips**1.4 * length**0.5
    count = arguments.loci or max(round(arguments.seconds * cores / forecast), 2 * cores)
    count -= count % 20 if count > 20 and not arguments.loci else 0
    if sites != GENOME:
        return synthetic_loci(problem, count, length)
    return synthetic_loci(problem, count, np.random.default_rng(0).lognormal(4.7, 0.55, count).clip(50).astype(int))


def measure(case: Case, limit: float) -> Timing | None:
    """In a process of its own, whose peak memory is then this run's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(time_run, (case,)).get(limit)
        except multiprocessing.TimeoutError:
            return None


def cells(timing: Timing | None, loci: int, limit: float) -> list[str]:
    if timing is None:
        return [f"not done in {limit:g} s", *[""] * 7]
    return [
        f"{loci / timing.wall:.3g}",
        f"{timing.cpu / loci:.3g}",
        f"{timing.largest_error:.2f}",
        f"{timing.capped / loci:.1%}",
        f"{timing.peak_bytes / 1e6:.0f}",
        *(f"{share:.0%}" for share in timing.shares),
    ]


def main() -> None:
    arguments = parse_arguments()
    gpu_samplers = ["host", "device"][: 1 + has_device_sampler()] if choose_engine("auto", 1).devices else []
    backends = arguments.backends or ["cpu", *gpu_samplers]
    engines = [(name, n) for name in backends for n in (arguments.threads if name == "cpu" else [usable_cores()])]
    print(f"| {HEADER} |\n|{'---|' * len(HEADER.split('|'))}", flush=True)
    trees = [0] if arguments.model else arguments.tips
    for mode, tips, sites in itertools.product(arguments.modes, trees, arguments.sites):
        truth = make_problem(arguments, tips)  # real loci have gene trees, whichever mode is fitted
        loci = make_loci(arguments, truth, mode, sites, max(threads for _, threads in engines))
        problem = truth if mode == "gt" else dataclasses.replace(truth, thetas=None)
        with tempfile.TemporaryDirectory() as name:
            write_dataset(Path(name), problem, loci)
            for backend, threads in engines:
                timing = measure(Case(Path(name), problem, loci[:20], backend, threads), arguments.limit)
                against = ["", ""]
                if arguments.phyloacc and timing and (backend, threads) == ("cpu", 1):
                    median = np.median([locus.bases.shape[1] for locus in loci])
                    few = sorted(loci, key=lambda locus: abs(locus.bases.shape[1] - median))[: arguments.phyloacc_loci]
                    seconds = peer.seconds_a_locus(arguments.phyloacc, Path(name) / "peer", problem, few)
                    against = [f"{seconds:.3g}", f"{seconds / (timing.cpu / len(loci)):,.0f}"]
                case = mode, len(problem.species.tips), sites, backend, threads, len(loci)
                row = *map(str, case), *cells(timing, len(loci), arguments.limit), *against
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
