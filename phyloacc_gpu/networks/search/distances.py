"""What pairs of species say: a starting tree, and roughly how sharply the likelihood depends on each F."""

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.markers import MarkerModel, Markers

_MOST_SITES, _SITES_AT_ONCE = 200_000, 10_000
_CONDITIONED_DEPTH = 0.1
"""Polymorphic sites say little of absolute distances, so the largest 1 - F starts at this."""
_LARGEST_DIFFERENCE = 0.95
"""At 1, the alleles would be unrelated and the split infinitely old."""


class Distances:
    """`differences` estimates 1 - F. `weights` is the pseudo-likelihood's curvature in F, along tree-like changes."""

    def __init__(self, markers: Markers, model: MarkerModel) -> None:
        self._rate, species = model.u + model.v, len(markers.species)
        (mismatches, shared, stride), most = _pair_differences(markers), 2 * model.pi0 * (1 - model.pi0)
        between, has_pairs = ~np.eye(species, dtype=bool), (shared.diagonal() > 0) & (model.max_copies != 1)
        raw = (mismatches + 0.5) / (shared + 1)
        raw[shared == 0] = (mismatches.sum() + 0.5) / (shared.sum() + 1)
        scale = _CONDITIONED_DEPTH * most / raw.max() if model.polymorphic_only else 1.0
        self.differences = np.minimum(scale * raw / most, _LARGEST_DIFFERENCE)
        self.weights = (
            stride * shared / scale * (species - 2) * most / (self.differences * (1 - most * self.differences))
        )
        self.weights *= np.where(between, 1 + np.add.outer(has_pairs / 2, has_pairs / 2), (species - 1) / 2)
        self._noise = 1 / np.sqrt(mismatches + 1)
        within = (
            self.differences.diagonal()[has_pairs].mean() if has_pairs.any() else self.differences[between].min() / 2
        )
        self.theta = float(within / (1 - within) / self._rate)

    def heights(self, theta: float, random: np.random.Generator | None = None) -> Doubles:
        """Of each pair's split, from F = exp(-2 rate height) / (1 + rate theta).

        With `random`, the distances first get about twice their sampling noise.
        """
        depths = -np.log1p(-self.differences)
        if random is not None:
            depths *= np.exp(random.normal(0, 2 * self._noise))
        return np.asarray((depths - np.log1p(self._rate * theta)) / (2 * self._rate))


def _pair_differences(markers: Markers) -> tuple[Doubles, Doubles, int]:
    """Mismatches and sites, for a copy from each of two species or two copies from one, and the stride of the sites."""
    stride, (mismatches, sites) = -(-markers.sites // _MOST_SITES), np.zeros((2, *[len(markers.species)] * 2))
    for part in markers.at_sites(slice(None, None, stride)).parts(_SITES_AT_ONCE):
        sampled, ones = part.sampled.astype(float), part.ones.astype(float)
        present, shares = sampled.clip(max=1), ones / sampled.clip(1)
        one_way, both = shares @ (present - shares).T, present @ present.T
        np.fill_diagonal(one_way, (shares * (sampled - ones) / (sampled - 1).clip(1)).sum(axis=1))
        np.fill_diagonal(both, (sampled > 1).sum(axis=1))
        mismatches += one_way + one_way.T
        sites += both
    return mismatches, sites, stride
