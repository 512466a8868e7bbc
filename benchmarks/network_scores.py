"""Time one score of a network.  python -m benchmarks.network_scores

Times are CPU milliseconds for 10,000 sites, after their patterns are counted. A fit scores one topology again and
again, and a search meets new ones, so both are timed.
"""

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
    likelihood: str
    taxa: int
    reticulations: int
    sample: str


CASES = [
    Case("pseudo", 16, 3, "haploid"),
    Case("pseudo", 20, 4, "haploid"),
    Case("pseudo", 50, 4, "haploid"),
    Case("pseudo", 100, 4, "haploid"),
    Case("pseudo", 16, 3, "unequal rates"),
    Case("pseudo", 100, 4, "unequal rates"),
    Case("pseudo", 16, 3, "diploid"),
    Case("pseudo", 100, 4, "diploid"),
    Case("pseudo", 16, 3, "2 haploids"),
    Case("pseudo", 16, 3, "2 diploids"),
    Case("full", 5, 1, "haploid"),
    Case("full", 5, 2, "haploid"),
    Case("full", 5, 3, "haploid"),
    Case("full", 10, 1, "haploid"),
    Case("full", 10, 2, "haploid"),
    Case("full", 10, 3, "haploid"),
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


def measure(case: Case) -> None:
    network, (model, individuals) = NETWORKS[case.taxa, case.reticulations], SAMPLES[case.sample]
    markers = simulate_markers(network, model, individuals, 10_000, seed=1)
    likelihood = FullLikelihood(markers, model) if case.likelihood == "full" else PseudoLikelihood(markers, model)

    def afresh() -> None:
        forget_topologies(likelihood)
        likelihood.loglik(network)

    milliseconds = (1000 * seconds_of(score) for score in (lambda: likelihood.loglik(network), afresh))
    cells = (*map(str, case), *(f"{own:.3g}" if own < 1000 else f"{own:,.0f}" for own in milliseconds))
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print("| Likelihood | Taxa | Reticulations | Each species | Same topology, ms | New topology, ms |")
    print("|---" * 6 + "|")
    for case in CASES:
        measure(case)
