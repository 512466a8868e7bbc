"""Time one score of a network, against PhyloNet's times.  python -m benchmarks.network_scores

Times are CPU seconds for 10,000 sites, after their patterns are counted, as PhyloNet's are. A fit scores one topology
again and again, and a search meets new ones, so both are timed. The exit status is 1 if a target is missed.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.network_truths import FIGURE_4
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.full import FullLikelihood, plan
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.pseudo.samples import SampleLikelihood
from phyloacc_gpu.networks.simulation import simulate_markers

_TEXTS = Path(__file__).with_name("timed_networks.enewick").read_text().split()
NETWORKS = {(len(each.names), len(each.reticulations)): each for each in [FIGURE_4, *map(parse_network, _TEXTS)]}
SAMPLES = {
    "haploid": (MarkerModel(), 1),
    "unequal rates": (MarkerModel(0.7), 1),
    "diploid": (MarkerModel(0.5, 2), 1),
    "2 haploids": (MarkerModel(), 2),
    "2 diploids": (MarkerModel(0.5, 2), 2),
}


class Case(NamedTuple):
    """PhyloNet's seconds (commit 153d202, warmed up) are from an AMD Zen 5, so a speed-up elsewhere is only a guide."""

    likelihood: str
    taxa: int
    reticulations: int
    sample: str
    phylonet_seconds: float
    target: int


CASES = [
    Case("pseudo", 16, 3, "haploid", 0.36, 10_000),
    Case("pseudo", 20, 4, "haploid", 0.85, 10_000),
    Case("pseudo", 50, 4, "haploid", 9.3, 10_000),
    Case("pseudo", 100, 4, "haploid", 142, 10_000),
    Case("pseudo", 16, 3, "unequal rates", 0.36, 1000),
    Case("pseudo", 100, 4, "unequal rates", 142, 1000),
    Case("pseudo", 16, 3, "diploid", 3.3, 100),
    Case("pseudo", 100, 4, "diploid", 142, 100),
    Case("pseudo", 16, 3, "2 haploids", 3.2, 100),
    Case("pseudo", 16, 3, "2 diploids", 3.3, 100),
    Case("full", 5, 1, "haploid", 0.0025, 20),
    Case("full", 5, 2, "haploid", 0.0063, 20),
    Case("full", 5, 3, "haploid", 0.0125, 20),
    Case("full", 10, 1, "haploid", 0.046, 20),
    Case("full", 10, 2, "haploid", 0.12, 20),
    Case("full", 10, 3, "haploid", 0.16, 20),
]


def seconds_of(function: Callable[[], object]) -> float:
    """The median of five spells, each of at least 50 ms."""
    function()
    spells = []
    for _ in range(5):
        start, calls = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.05:
            function()
            calls += 1
        spells.append(spent / calls)
    return float(np.median(spells))


def forget_topologies(likelihood: FullLikelihood | PseudoLikelihood) -> None:
    if isinstance(likelihood, FullLikelihood):
        likelihood._plans.clear()
        plan._size.cache_clear()
    elif isinstance(likelihood.exact, SampleLikelihood):
        likelihood.exact._first_plan.cache_clear()


def measure(case: Case) -> bool:
    network, (model, individuals) = NETWORKS[case.taxa, case.reticulations], SAMPLES[case.sample]
    markers = simulate_markers(network, model, individuals, 10_000, seed=1)
    likelihood = FullLikelihood(markers, model) if case.likelihood == "full" else PseudoLikelihood(markers, model)

    def afresh() -> None:
        forget_topologies(likelihood)
        likelihood.loglik(network)

    again, new = seconds_of(lambda: likelihood.loglik(network)), seconds_of(afresh)
    holds = case.phylonet_seconds / max(again, new) >= case.target
    cells = (
        *case[:4],
        *(f"{1000 * seconds:,.3g}" if seconds < 1 else f"{1000 * seconds:,.0f}" for seconds in (case[4], again, new)),
        f"{float(f'{case.phylonet_seconds / max(again, new):.2g}'):,.0f}",
        f"{case.target:,}" + ("" if holds else " MISSED"),
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return holds


if __name__ == "__main__":
    print(
        "| Likelihood | Taxa | Reticulations | Each species | PhyloNet, ms | Same topology, ms | New topology, ms ",
        end="",
    )
    print("| Speed-up of the slower | Target |\n" + "|---" * 9 + "|")
    sys.exit(0 if min([measure(case) for case in CASES]) else 1)
