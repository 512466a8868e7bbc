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
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.result import TIE
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.synthetic import random_network
from phyloacc_gpu.networks.simulation import simulate_markers

# Zhu and Nakhleh (2018), figures 6 and 4. One edge of the second is lengthened, to make it ultrametric.
FIGURE_6 = parse_network(
    "[0.006](((((Q:0.004:0.006)#H1:0.002:0.005:0.7,A:0.006:0.006):0.016:0.005,L:0.022:0.006):0.02:0.005,"
    "(#H1:0.003:0.005:0.3,R:0.007:0.006):0.035:0.005):0.038:0.005,C:0.08:0.006);"
)
FIGURE_4 = parse_network(
    "(A:0.201389,(B:0.136824,((C:0.036144,(I:0.005)#H1:0.031144::0.3):0.07,((((D:0.02,(L:0.015)#H3:0.005::0.2):0.048649,"
    "((E:0.047841,((F:0.010532,#H1:0.005532::0.7):0.02,G:0.030532):0.017309):0.007108,H:0.054949):0.0137):0.013127,"
    "((J:0.03,(O:0.01)#H2:0.02::0.4):0.026891,K:0.056891):0.024884):0.011693,((#H3:0.029882::0.8,M:0.044882):0.032226,"
    "(N:0.062964,(#H2:0.013613::0.6,P:0.023613):0.039351):0.014145):0.01636):0.012676):0.03068):0.064564);"
).with_theta(0.01)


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
