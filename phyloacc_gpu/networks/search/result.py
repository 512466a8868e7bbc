"""What a search found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.support import Support, support_of

TIE = 1e-3
"""Scores within this many units are equal, as far as the fits can tell."""


class Solution(NamedTuple):
    """Unless `theta_is_known`, the network's theta is only one of many that fit."""

    network: Network
    loglik: float
    theta_is_known: bool = False

    @property
    def reticulations(self) -> int:
        return len(self.network.reticulations)


class Reticulation(NamedTuple):
    """The hybrid and each parent are given by their species. A parent's are the nearest relatives of its lineage.

    `gamma` is the minor parent's share, with a 95% interval. `z` and `p_value` test the network without it, and the
    p-value allows for the search. Of the species `shown_by`, the first shares more alleles than the second with the
    third, as against the fourth. `other_hybrids` take this one's place in networks that fit about as well.
    """

    hybrid: tuple[str, ...]
    major_parent: tuple[str, ...]
    minor_parent: tuple[str, ...]
    gamma: float
    gamma_low: float
    gamma_high: float
    z: float
    p_value: float
    shown_by: tuple[str, ...]
    other_hybrids: tuple[str, ...]


@dataclass(frozen=True)
class SearchResult:
    """`best` is best first, and `by_size` has the best for each number of reticulations.

    Each of the `replicates` has its best for every size up to the limit, or a smaller one in its place. `unit` is how
    often the likelihood counts one site. `chosen_size` is the number of reticulations that the data support.
    `tests` are by size, up to the first that fails, and `replicate_sizes` are what the replicates chose. Results of
    format 1 have neither. `wrong_alleles` has each species' rate, as fitted with the chosen network, if that is a fit
    to the distances of SNPs.
    """

    best: list[Solution]
    by_size: list[Solution]
    replicates: list[list[Solution]]
    unit: float
    chosen_size: int
    coalescent_units_are_known: bool
    tests: dict[int, list[Reticulation]] = field(default_factory=dict)
    replicate_sizes: list[int] = field(default_factory=list)
    wrong_alleles: dict[str, float] = field(default_factory=dict)

    @property
    def reticulations(self) -> list[Reticulation]:
        """Of the chosen network, the clearest first."""
        return self.tests.get(self.chosen_size, [])

    @property
    def chosen(self) -> Solution:
        return next(solution for solution in self.by_size if solution.reticulations == self.chosen_size)

    @property
    def ranks(self) -> list[int]:
        """Of `best`, from 1. Networks that tie share a rank."""
        ranks = [1]
        for place, solution in enumerate(self.best[1:], start=2):
            ranks.append(ranks[-1] if self.best[ranks[-1] - 1].loglik - solution.loglik < TIE * self.unit else place)
        return ranks

    def support(self, solution: Solution) -> Support | None:
        """Among the networks that the replicates chose. In format 1, among those of the same size."""
        sizes = self.replicate_sizes or [solution.reticulations] * len(self.replicates)
        networks = [replicate[size].network for replicate, size in zip(self.replicates, sizes, strict=True)]
        return support_of(solution.network, networks) if networks else None


def ranked[Scored: (Solution, FittedNetwork)](solutions: Sequence[Scored], unit: float) -> list[Scored]:
    """Best first. One that only ties with a smaller network is left out, since its extra reticulation does nothing."""

    def is_idle(solution: Scored) -> bool:
        smaller = (other for other in solutions if other.reticulations < solution.reticulations)
        return any(abs(other.loglik - solution.loglik) < TIE * unit for other in smaller)

    return sorted((solution for solution in solutions if not is_idle(solution)), key=lambda solution: -solution.loglik)
