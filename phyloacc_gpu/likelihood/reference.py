"""The reference backend: plain pruning in double precision. It shares no arithmetic with the others."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.likelihood.interface import IDLE, Capacity, blank_trees
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel


class ReferenceScorer:
    def __init__(self, model: SubstitutionModel, compositions: NDArray[np.float64], capacity: Capacity) -> None:
        self.requests, self.edges = blank_trees(capacity.trees, capacity.tips)
        self._model, self._compositions = model, compositions
        self._loci: dict[int, Patterns] = {}
        self._loglik = np.zeros((capacity.trees, capacity.blocks))

    def load(self, slot: int, patterns: Patterns) -> None:
        self._loci[slot] = patterns

    def submit(self) -> None:
        for tree, request in enumerate(self.requests):
            if request["locus"] != IDLE:
                patterns = self._loci[request["locus"]]
                terms = patterns.weights * self._pattern_logliks(request, self.edges[tree], patterns.bases)
                self._loglik[tree] = [block.sum() for block in np.split(terms, patterns.block_starts[1:-1])]

    def collect(self) -> NDArray[np.float64]:
        return self._loglik

    def _pattern_logliks(
        self, request: np.void, edges: NDArray[np.void], bases: NDArray[np.uint8]
    ) -> NDArray[np.float64]:
        from scipy.linalg import expm  # slow to import, and most runs never need it

        frequencies = self._compositions[request["composition"]]
        transitions = expm(self._model.rate_matrices(frequencies) * edges["length"].astype(float)[:, None, None])
        top_down = [request["root"]]
        for node in top_down:
            if node >= len(bases):
                top_down += [edges["left"][node], edges["right"][node]]

        messages: dict[int, NDArray[np.float64]] = {}
        log_scale = np.zeros(bases.shape[1])
        for node in reversed(top_down):
            if node < len(bases):
                partial = (bases[node, :, None] >> np.arange(4) & 1).astype(float)
            else:
                partial = messages.pop(edges["left"][node]) * messages.pop(edges["right"][node])
            largest = partial.max(axis=1)
            log_scale += np.log(largest)
            partial /= largest[:, None]
            messages[node] = partial @ transitions[node].T
        return np.asarray(np.log(partial @ frequencies) + log_scale)
