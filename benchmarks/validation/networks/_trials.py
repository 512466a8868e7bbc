"""Searches on the paper's kind of data set: haploids, equal rates, and constant sites kept."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import joblib
import numpy as np

from benchmarks.network_recovery import Recovery, recover
from benchmarks.validation.study import Plan, Threshold
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.result import TIE
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes

MODEL = MarkerModel()
NEARLY_ALWAYS = 0.95
"""What the paper's 60 successes of 60 show, with 95% confidence."""

Cells = Mapping[tuple[int, str], list[Recovery]]
"""The searches for each number of sites and each setting."""


class Design(NamedTuple):
    """Data sets of one design are the same in every study."""

    truth: Network
    sites: int
    individuals: int | tuple[int, ...] = 1
    sites_per_tree: int = 1

    def markers(self, plan: Plan, number: int) -> Markers:
        members = named_individuals(self.truth, self.individuals)
        entropy = [plan.seed, number, self.sites, self.sites_per_tree, *map(len, members.values())]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        genotypes = simulate_genotypes(self.truth, MODEL, members, self.sites, seed, self.sites_per_tree)
        return genotypes.as_markers(members, MODEL)


def searches(
    plan: Plan, design: Design, data_sets: int, likelihood: str = "pseudo", extra_reticulations: int = 0
) -> list[Recovery]:
    """The number of reticulations is limited to the true one, as in the paper."""
    settings = SearchSettings(likelihood, len(design.truth.reticulations) + extra_reticulations)
    return joblib.Parallel(plan.threads)(
        joblib.delayed(recover)(design.truth, design.markers(plan, number), MODEL, settings)
        for number in range(data_sets)
    )


def pooled(cells: Cells, least_sites: int = 0, setting: str | None = None) -> list[Recovery]:
    chosen = (cell for (sites, own), cell in cells.items() if sites >= least_sites and setting in (None, own))
    return [recovery for cell in chosen for recovery in cell]


def share(flags: Iterable[bool]) -> float:
    return float(np.mean(list(flags)))


def share_first(recoveries: Iterable[Recovery]) -> float:
    return share(recovery.is_first for recovery in recoveries)


def search_thresholds(cells: Cells) -> list[Threshold]:
    """Whatever the data, a search for the maximum must do no worse than the true network."""
    worse = sum(recovery.lead < -TIE for recovery in pooled(cells))
    return [Threshold("searches whose first network scores below the true one", worse, highest=0)]
