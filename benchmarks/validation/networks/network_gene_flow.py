"""Default searches on linked SNPs that break the paper's model: trees must stay trees, and gene flow must be found."""

from typing import NamedTuple

import joblib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.network_snps import FLOWS, Scenario, Snps, draw_snps
from benchmarks.validation.networks._trials import share
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.support import parts_of

MODEL = MarkerModel(ploidy=2, polymorphic_only=True)
_DEPARTURES = {"rate_sd": 0.2, "size_sd": 0.5, "errors": 0.01, "missing": 0.2, "rarest": 0.05}
_CHANCE_OF_EACH = 0.75


class Verdict(NamedTuple):
    """`p_value` is the first reticulation's. `is_named` also counts a true hybrid that is given as an alternative."""

    chosen: int
    p_value: float
    is_placed: bool
    is_named: bool
    covers_gamma: bool


def scenario_of(flow: str | None, random: np.random.Generator, is_quick: bool = False) -> Scenario:
    fewest, most = (50_000 if flow else 10_000), (50_000 if is_quick else 200_000)
    return Scenario(
        species=int(random.integers(6, 9 if is_quick else 17)),
        sites=round(np.exp(random.uniform(np.log(fewest), np.log(most)))),
        diploids=int(random.choice([1, 2, 2])),
        divergence=float(random.choice([0.005, 0.02, 0.06])),
        has_uneven_errors=False,
        flow=flow,
        gamma=random.uniform(0.1, 0.3) if flow else 0.0,
        **{name: size * (random.random() < _CHANCE_OF_EACH) for name, size in _DEPARTURES.items()},
    )


def _placement(network: Network) -> set[tuple[frozenset[int], frozenset[frozenset[int]]]]:
    """Each edge into a hybrid, as the two sides of the branch that it leaves. So the root does not matter."""
    species, parts = frozenset(range(len(network.names))), parts_of(network).values()
    edges = ((part.clade, part.sister, species - part.clade) for part in parts if part.kind == "hybrid_edge")
    return {(hybrid, frozenset([sister, others - sister])) for hybrid, sister, others in edges}


def judge(result: SearchResult, scenario: Scenario, snps: Snps) -> Verdict:
    network, found = result.chosen.network, result.reticulations
    truth = parse_network(snps.truth).with_leaf_order(network.names)
    hybrids = {truth.names[leaf] for hybrid, _ in _placement(truth) for leaf in hybrid}
    is_placed = len(found) == 1 and _placement(network) == _placement(truth)
    return Verdict(
        result.chosen_size,
        result.tests[1][0].p_value if result.tests else 1.0,
        is_placed,
        is_placed or (len(found) == 1 and not hybrids.isdisjoint(found[0].other_hybrids)),
        is_placed and found[0].gamma_low <= scenario.gamma <= found[0].gamma_high,
    )


def data_set(plan: Plan, flow: str | None, number: int) -> tuple[Scenario, Snps]:
    random = np.random.default_rng([plan.seed, (None, *FLOWS).index(flow), number])
    scenario = scenario_of(flow, random, plan.is_quick)
    return scenario, draw_snps(scenario, int(random.integers(2**31)))


def _trial(plan: Plan, flow: str | None, number: int) -> Verdict:
    scenario, snps = data_set(plan, flow, number)
    return judge(search_networks(snps.markers, MODEL, SearchSettings()), scenario, snps)


def _figure(verdicts: dict[str | None, list[Verdict]]) -> Figure:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for flow, cell in verdicts.items():
        axes.ecdf([max(verdict.p_value, 1e-30) for verdict in cell], label=flow or "tree")
    axes.axvline(SearchSettings.significance, color="grey", linewidth=0.5)
    axes.set(xscale="log", xlabel="p-value of the first reticulation", ylabel="Share of the data sets")
    axes.legend(frameon=False)
    return figure


def study(plan: Plan) -> Outcome:
    counts = [(None, plan.size(6, 200)), *((flow, plan.size(1, 40)) for flow in FLOWS)]
    verdicts: dict[str | None, list[Verdict]] = {
        flow: joblib.Parallel(plan.threads)(joblib.delayed(_trial)(plan, flow, number) for number in range(count))
        for flow, count in counts
    }
    table: list[dict[str, str | int | float]] = [
        {
            "sites": "50,000 or more" if flow else "10,000 or more",
            "truth": flow or "tree",
            "data sets": len(cell),
            "no reticulation": sum(verdict.chosen == 0 for verdict in cell),
            "one": sum(verdict.chosen == 1 for verdict in cell),
            "more": sum(verdict.chosen > 1 for verdict in cell),
            "rightly placed": sum(verdict.is_placed for verdict in cell),
            "or named as an alternative": sum(verdict.is_named for verdict in cell),
            "interval holds gamma": sum(verdict.covers_gamma for verdict in cell),
        }
        for flow, cell in verdicts.items()
    ]
    with_flow = [verdict for flow in FLOWS for verdict in verdicts[flow]]
    thresholds = [
        Threshold("trees given a reticulation", share(verdict.chosen > 0 for verdict in verdicts[None]), highest=0.05),
        Threshold("gene flow given exactly one", share(verdict.chosen == 1 for verdict in with_flow), 0.9),
    ]
    if not plan.is_quick:
        thresholds.append(Threshold("and rightly placed", share(verdict.is_placed for verdict in with_flow), 0.9))
    return Outcome(table, thresholds, _figure(verdicts))
