"""The CPU backend, as the interface has it. The sampler calls the same vector code from its own compiled loop."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.profiles import Profiler, new_profiler, profile
from phyloacc_gpu.likelihood.repeats import Repeats, find_repeats, new_repeats, score_lanes
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel


class CpuLikelihood:
    def __init__(self, model: SubstitutionModel, compositions: NDArray[np.float64]) -> None:
        self._spectra = model.spectra(compositions)

    def score(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void]
    ) -> NDArray[np.float64]:
        tips, blocks = len(loci[0].bases), len(loci[0].block_starts) - 1
        work = new_repeats(tips, max(len(locus.weights) for locus in loci), blocks)
        loglik = np.zeros((len(requests), blocks * WIDTH))
        for tree, (locus, composition, root) in enumerate(requests[["locus", "composition", "root"]].tolist()):
            lengths = edges["length"][tree].repeat(WIDTH)
            _score(work, loci[locus], self._spectra[composition:], edges[tree], root, lengths, loglik[tree])
        return loglik[:, ::WIDTH]

    def profile(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void], knots: Floats
    ) -> NDArray[np.float64]:
        work, gains = new_profiler(len(loci[0].bases)), knots.copy()
        for tree, (locus, composition, root) in enumerate(requests[["locus", "composition", "root"]].tolist()):
            lengths = edges["length"][tree].copy()
            _profile(work, loci[locus], self._spectra[composition:], edges[tree], root, lengths, gains[tree].ravel())
            gains[tree, root] = 0
        return gains.astype(float)


@entry_point
def _score(
    work: Repeats,
    patterns: Patterns,
    spectra: NDArray[np.void],
    edges: NDArray[np.void],
    root: int,
    lengths: Floats,
    loglik: NDArray[np.float64],
) -> None:
    find_repeats(work, patterns, edges, root)
    score_lanes(work, patterns.block_starts, spectra[0], edges, lengths, loglik)


@entry_point
def _profile(
    work: Profiler,
    patterns: Patterns,
    spectra: NDArray[np.void],
    edges: NDArray[np.void],
    root: int,
    lengths: Floats,
    knots: Floats,
) -> None:
    profile(work, patterns, spectra[0], edges, root, lengths, knots)
