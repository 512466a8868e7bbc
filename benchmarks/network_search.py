"""Does the search find the true network, and how fast?  python -m benchmarks.network_search [CASE ...]

Times are CPU seconds on one core, after compilation. Scores are relative to the true topology's, fitted to the same
data, in units of how often the likelihood counts one site. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import sys
from collections.abc import Callable

import numpy as np

from benchmarks.network_recovery import Recovery, recover
from benchmarks.network_truths import FIGURE_4, FIGURE_6
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.moves import random_network
from phyloacc_gpu.networks.search.result import TIE
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import simulate_markers


def trial(
    truth: Network, sites: int, seed: int, model: MarkerModel, individuals: int = 1, likelihood: str = "pseudo"
) -> Recovery:
    markers = simulate_markers(truth, model, individuals, sites, seed)
    return recover(truth, markers, model, SearchSettings(likelihood, len(truth.reticulations), seed=seed))


def summary(title: str, outcomes: list[Recovery], most_seconds: float = np.inf, must_be_first: bool = False) -> bool:
    firsts, leads, seconds = zip(*((each.is_first, each.lead, each.seconds) for each in outcomes), strict=True)
    no_worse = [lead > -TIE for lead in leads]
    holds = all(firsts if must_be_first else no_worse) and max(seconds) <= most_seconds
    print(
        f"{title}: true first in {sum(firsts)} and no worse in {sum(no_worse)} of {len(outcomes)}; "
        f"lead {min(leads):.3f} to {max(leads):.3f}; median {statistics.median(seconds):.2f} s, "
        f"longest {max(seconds):.2f} s{'' if holds else '  MISSED'}",
        flush=True,
    )
    return holds


def five() -> bool:
    holds = summary("5 taxa", [trial(FIGURE_6, 10_000, seed, MarkerModel()) for seed in range(20)], 1)
    full = [trial(FIGURE_6, 10_000, seed, MarkerModel(), likelihood="full") for seed in range(20)]
    return summary("5 taxa, full likelihood", full) and holds


def sixteen() -> bool:
    return summary("16 taxa", [trial(FIGURE_4, 10_000, seed, MarkerModel()) for seed in range(20)], 45, True)


def hundred() -> bool:
    truth = random_network(100, 4, np.random.default_rng(1))
    return summary("100 taxa", [trial(truth, 100_000, 1, MarkerModel())], 1800)


def settings() -> bool:
    """Ten random networks of 8 taxa and 2 reticulations in each."""
    cases = {
        "equal rates": (MarkerModel(), 1, "pseudo"),
        "unequal rates": (MarkerModel(0.25), 1, "pseudo"),
        "polymorphic sites": (MarkerModel(polymorphic_only=True), 1, "pseudo"),
        "two individuals": (MarkerModel(), 2, "pseudo"),
        "polymorphic sites of diploids": (MarkerModel(0.4, 2, polymorphic_only=True), 1, "pseudo"),
        "dominant markers": (MarkerModel(0.6, 2, 1), 1, "pseudo"),
        "full likelihood": (MarkerModel(), 1, "full"),
    }
    truths = list(enumerate(random_network(8, 2, np.random.default_rng(seed)) for seed in range(10)))
    held = [summary(title, [trial(truth, 50_000, n, *case) for n, truth in truths]) for title, case in cases.items()]
    return all(held)


CASES: dict[str, Callable[[], bool]] = {case.__name__: case for case in (five, sixteen, hundred, settings)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default, all")
    chosen = [CASES[name] for name in parser.parse_args().cases or CASES]
    for likelihood, model in (("pseudo", MarkerModel(0.4)), ("pseudo", MarkerModel(0.4, 2)), ("full", MarkerModel())):
        trial(FIGURE_6, 1000, 0, model, likelihood=likelihood)  # compiles
    sys.exit(0 if min([case() for case in chosen]) else 1)
