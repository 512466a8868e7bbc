"""What pairs of species say: a starting tree, and roughly how sharply the likelihood depends on each F."""

import numpy as np

from phyloacc_gpu.networks.differences import pair_differences
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.search.dated import Dated, Draft

_CONDITIONED_DEPTH = 0.1
"""Polymorphic sites say little of absolute distances, so the largest 1 - F starts at this."""


class Distances:
    """`differences` estimates 1 - F. `weights` is the pseudo-likelihood's curvature in F, along tree-like changes."""

    def __init__(self, markers: Markers, model: MarkerModel) -> None:
        self._names, self._rate, species = markers.species, model.u + model.v, len(markers.species)
        (mismatches, shared, stride), most = pair_differences(markers), 2 * model.pi0 * (1 - model.pi0)
        between, has_pairs = ~np.eye(species, dtype=bool), (shared.diagonal() > 0) & (model.max_copies != 1)
        raw = (mismatches + 0.5) / (shared + 1)
        raw[shared == 0] = (mismatches.sum() + 0.5) / (shared.sum() + 1)
        scale = _CONDITIONED_DEPTH * most / raw.max() if model.polymorphic_only else 1.0
        self.differences = np.minimum(scale * raw / most, 0.95)
        self.weights = (
            stride * shared / scale * (species - 2) * most / (self.differences * (1 - most * self.differences))
        )
        self.weights *= np.where(between, 1 + np.add.outer(has_pairs / 2, has_pairs / 2), (species - 1) / 2)
        self._noise = 1 / np.sqrt(mismatches + 1)
        within = (
            self.differences.diagonal()[has_pairs].mean() if has_pairs.any() else self.differences[between].min() / 2
        )
        self.theta = float(within / (1 - within) / self._rate)

    def tree(self, theta: float, random: np.random.Generator | None = None) -> Dated:
        """By UPGMA. With `random`, the distances first get about twice their sampling noise."""
        from scipy.cluster.hierarchy import linkage

        pairs = np.triu_indices(len(self._names), 1)
        depths = -np.log1p(-self.differences[pairs])
        if random is not None:
            depths *= np.exp(random.normal(0, 2 * self._noise[pairs]))
        joins = linkage(depths, "average")
        parents: list[list[int]] = [[] for _ in range(2 * len(self._names) - 1)]
        for node, children in enumerate(joins[:, :2].astype(int), start=len(self._names)):
            parents[children[0]], parents[children[1]] = [node], [node]
        heights = np.maximum(joins[:, 2] - np.log1p(self._rate * theta), 0) / (2 * self._rate)
        tree = Draft(self._names, parents, [0.0] * len(self._names) + heights.tolist(), {}, theta).finish()
        assert tree is not None
        return tree
