"""A search on simulated markers, judged against the network that they came from."""

import time
from dataclasses import dataclass

from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.clock import ClockLandscape, landscape_of
from phyloacc_gpu.networks.search.dated import Dated, Draft, dated_from
from phyloacc_gpu.networks.search.fit import FINE, FittedNetwork
from phyloacc_gpu.networks.search.moves import Surroundings
from phyloacc_gpu.networks.search.result import TIE, SearchResult, Solution, ranked
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings


@dataclass(frozen=True)
class Recovery:
    """`truth` is the true topology, fitted to the same markers. `seconds` is the search's CPU time."""

    result: SearchResult
    truth: FittedNetwork
    seconds: float

    def is_true(self, solution: Solution) -> bool:
        return _dated(solution.network).key == self.truth.dated.key

    def holds_truth(self, solution: Solution) -> bool:
        """Whether the true topology is left once some edges of reticulations, or none, are deleted."""
        return _holds(_dated(solution.network), self.truth.dated)

    @property
    def is_first(self) -> bool:
        return self.is_true(self.result.best[0])

    @property
    def is_chosen(self) -> bool:
        return self.is_true(self.result.chosen)

    @property
    def is_listed(self) -> bool:
        return any(map(self.is_true, self.result.best))

    @property
    def lead(self) -> float:
        """Of the first network over the true one, in units of how often the likelihood counts one site."""
        return (self.result.best[0].loglik - self.truth.loglik) / self.result.unit

    @property
    def is_missed(self) -> bool:
        """Whether the true network is not listed, though it scores higher than one that is."""
        result, truth = self.result, Solution(self.truth.dated.network, self.truth.loglik)
        is_eligible = not self.truth.dated.has_unused_edge and truth in ranked([*result.by_size, truth], result.unit)
        return is_eligible and not self.is_listed and truth.loglik > result.best[-1].loglik + TIE * result.unit


def recover(truth: Network, markers: Markers, model: MarkerModel, settings: SearchSettings) -> Recovery:
    began = time.process_time()
    result = search_networks(markers, model, settings)
    seconds = time.process_time() - began
    land = landscape_of(markers, model, settings)
    start = _dated(truth) if isinstance(land, ClockLandscape) else land.for_relaxed(_dated(truth))
    (fitted,) = land.exact.fit([start], tolerance=FINE)
    return Recovery(result, fitted, seconds)


def _dated(network: Network) -> Dated:
    return dated_from(network, network.root_theta)


def _holds(outer: Dated, inner: Dated) -> bool:
    if outer.reticulations <= inner.reticulations:
        return outer.key == inner.key
    for deletion in Surroundings(outer).deletions():
        deletion.edit(draft := Draft.of(outer))
        if (smaller := draft.finish(allow_any=True)) and _holds(smaller, inner):
            return True
    return False
