"""The choice among the three ways to compute the pseudo-likelihood."""

import functools
from collections.abc import Sequence

from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.pseudo.arithmetic import Gradient
from phyloacc_gpu.networks.pseudo.counts import count_triples, has_several_copies
from phyloacc_gpu.networks.pseudo.doubled import doubled_counts
from phyloacc_gpu.networks.pseudo.haploid import FoldedLikelihood, HaploidTables, UnfoldedLikelihood, haploid_tables
from phyloacc_gpu.networks.pseudo.samples import SampleLikelihood


class PseudoLikelihood:
    """Counts the triples' patterns once, and then scores any network on these species."""

    def __init__(self, markers: Markers, model: MarkerModel) -> None:
        self.species, self._markers, self._model = markers.species, markers, model
        self._counts = count_triples(markers, model)
        self.cells = len(self._counts.counts)
        self._has_several_copies = has_several_copies(markers, model)

    @functools.cached_property
    def exact(self) -> FoldedLikelihood | UnfoldedLikelihood | SampleLikelihood:
        if self._has_several_copies:
            return SampleLikelihood(self._counts, self._model)
        return self.folded if self._model.pi0 == 0.5 else UnfoldedLikelihood(self.tables, self._model)

    @functools.cached_property
    def tables(self) -> HaploidTables:
        doubled = doubled_counts(self._markers) if self._has_several_copies else None
        return haploid_tables(self._counts, self._model)._replace(doubled=doubled)

    @functools.cached_property
    def folded(self) -> FoldedLikelihood:
        """The cheap proxy that a search explores first. It is `exact` for one copy per species and equal rates."""
        return FoldedLikelihood(self.tables, self._model)

    def loglik(self, network: Network) -> float:
        return self.exact.loglik(network.with_leaf_order(self.species))

    def gradients(self, networks: Sequence[Network]) -> list[Gradient]:
        """The leaves must be in the order of the markers' species."""
        return self.exact.gradients(networks)
