"""What a search found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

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


@dataclass(frozen=True)
class SearchResult:
    """`best` is best first, and `by_size` has the best for each number of reticulations.

    Each of the `replicates` has its best for every size up to the limit, or a smaller one in its place. `unit` is how
    often the likelihood counts one site. `chosen_size` is the number of reticulations that the data support.
    """

    best: list[Solution]
    by_size: list[Solution]
    replicates: list[list[Solution]]
    unit: float
    chosen_size: int
    coalescent_units_are_known: bool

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
        """Among the replicates' networks of the same size."""
        networks = [replicate[solution.reticulations].network for replicate in self.replicates]
        return support_of(solution.network, networks) if networks else None


Scored = TypeVar("Scored", Solution, FittedNetwork)


def ranked(solutions: Sequence[Scored], unit: float) -> list[Scored]:
    """Best first. One that only ties with a smaller network is left out, since its extra reticulation does nothing."""

    def is_idle(solution: Scored) -> bool:
        smaller = (other for other in solutions if other.reticulations < solution.reticulations)
        return any(abs(other.loglik - solution.loglik) < TIE * unit for other in smaller)

    return sorted((solution for solution in solutions if not is_idle(solution)), key=lambda solution: -solution.loglik)
