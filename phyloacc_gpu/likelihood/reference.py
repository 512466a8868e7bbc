"""The reference backend: plain pruning in double precision. It shares no arithmetic with the others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel


class ReferenceLikelihood:
    def __init__(self, model: SubstitutionModel, compositions: Doubles) -> None:
        self._model, self._compositions = model, compositions

    def score(self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void]) -> Doubles:
        rows = []
        for request, tree in zip(requests, edges, strict=True):
            patterns = loci[request["locus"]]
            terms = patterns.weights * self._inside(request, tree, patterns.bases)[2]
            rows.append([block.sum() for block in np.split(terms, patterns.block_starts[1:-1])])
        return np.array(rows)

    def profile(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void], knots: NDArray[np.float32]
    ) -> Doubles:
        gains = np.zeros(knots.shape)
        for request, tree, own_knots, own_gains in zip(requests, edges, knots, gains, strict=True):
            patterns = loci[request["locus"]]
            transitions, below, _ = self._inside(request, tree, patterns.bases)
            at_knots = self._transitions(request, own_knots)
            # The joint probability of a node's base and all the data outside its clade.
            outside = {request["root"]: self._compositions[request["composition"]]}
            for node in _top_down(request, tree)[1:]:
                parent = tree[tree["parent"][node]]
                sibling = parent["right"] if parent["left"] == node else parent["left"]
                above = outside[tree["parent"][node]] * (below[sibling] @ transitions[sibling].T)
                above /= above.max(axis=1, keepdims=True)
                outside[node] = above @ transitions[node]
                ratios = (above @ at_knots[node] * below[node]).sum(axis=2) / (outside[node] * below[node]).sum(axis=1)
                own_gains[node] = np.log(ratios) @ patterns.weights
        return gains

    def _transitions(self, request: np.void, lengths: NDArray[np.float32]) -> Doubles:
        from scipy.linalg import expm  # slow to import, and most runs never need it

        rates = self._model.rate_matrices(self._compositions[request["composition"]])
        with threadpool_limits(1):  # on a busy machine, threads make such small matrices many times slower
            return np.asarray(expm(rates * lengths.astype(float)[..., None, None]))

    def _inside(
        self, request: np.void, edges: NDArray[np.void], bases: NDArray[np.uint8]
    ) -> tuple[Doubles, dict[int, Doubles], Doubles]:
        """The edges' matrices, each clade's scaled likelihood given its base, and each pattern's log-likelihood."""
        transitions, log_scale = self._transitions(request, edges["length"]), np.zeros(bases.shape[1])
        below: dict[int, Doubles] = {}
        for node in reversed(_top_down(request, edges)):
            if node < len(bases):
                partial = (bases[node, :, None] >> np.arange(4) & 1).astype(float)
            else:
                left, right = edges["left"][node], edges["right"][node]
                partial = (below[left] @ transitions[left].T) * (below[right] @ transitions[right].T)
            largest = partial.max(axis=1)
            log_scale += np.log(largest)
            below[node] = partial / largest[:, None]
        at_root = below[request["root"]] @ self._compositions[request["composition"]]
        return transitions, below, np.log(at_root) + log_scale


def _top_down(request: np.void, edges: NDArray[np.void]) -> list[int]:
    nodes = [request["root"]]
    for node in nodes:
        if node > len(edges) // 2:
            nodes += [edges["left"][node], edges["right"][node]]
    return nodes
