"""The cost of a sweep as loci grow, and the most that a GPU could gain under the host sampler."""

import argparse
import time

import numba
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.drivers.backends import HOST_BYTES
from phyloacc_gpu.drivers.pools import HostPool, Kind
from phyloacc_gpu.drivers.threaded import run_round, start_on_cpu
from phyloacc_gpu.likelihood.interface import Capacity, blank_trees
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

SWEEPS = 40


class FreeScorer:
    """A GPU that takes no time. Every tree gets the same score."""

    def __init__(self, _model: SubstitutionModel, _compositions: NDArray[np.float64], capacity: Capacity) -> None:
        self.requests, self.edges = blank_trees(capacity.trees, capacity.tips)
        self._loglik = np.zeros((capacity.trees, capacity.blocks))

    def load(self, slot: int, patterns: Patterns) -> None: ...
    def submit(self) -> None: ...

    def collect(self) -> NDArray[np.float64]:
        return self._loglik


def measure(tips: int, sites: int) -> tuple[float, int, float]:
    """Seconds a sweep on the CPU backend, a locus's bytes there, and the host's seconds a sweep in lockstep."""
    problem = synthetic_problem(tips, "gt")
    (locus,), factory = synthetic_loci(problem, 1, sites), ChainFactory(problem, Settings(), 1)
    kind, (fit, chains, work) = Kind(factory, sites), start_on_cpu(factory, locus)
    for _ in range(3):
        fit.next_round(chains)
        run_round(chains, work, np.zeros(1))
    chains.core["sweeps_left"], start = 10 * SWEEPS, time.process_time()
    run_round(chains, work, np.zeros(1))
    on_cpu = (time.process_time() - start) / (10 * SWEEPS * len(chains.core))

    slots = HOST_BYTES // kind.chain_bytes() // 16  # one thread's chains, of sixteen
    pool = HostPool(FreeScorer, kind, slots)
    pool.launch()
    chains.core["sweeps_left"], chains.core["dwell"] = SWEEPS, 10**9  # each stays on its rung
    for slot in range(slots):
        for copy, field in zip(pool.fetch(slot, ()), chains, strict=True):
            copy[...] = field
    start = time.process_time()
    while True:
        for _ in range(50):
            pool.launch()
        if pool.wait().all():
            break
    on_host = (time.process_time() - start) / (SWEEPS * slots * len(chains.core))
    return on_cpu, kind.chain_bytes() + sum(field.nbytes for field in work), on_host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--sites", nargs="+", type=int, default=[100, 1000, 10_000])
    arguments = parser.parse_args()
    numba.set_num_threads(1)
    print(
        "| Sites | Microseconds a sweep | MB a locus | The host's microseconds a sweep | Most gain |\n"
        + "|---" * 5
        + "|"
    )
    for sites in arguments.sites:
        on_cpu, size, on_host = measure(arguments.tips, sites)
        print(f"| {sites:,} | {on_cpu * 1e6:.0f} | {size / 1e6:.1f} | {on_host * 1e6:.0f} | {on_cpu / on_host:.1f}x |")


if __name__ == "__main__":
    main()
