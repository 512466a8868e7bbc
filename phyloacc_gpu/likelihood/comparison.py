"""Score the same random gene trees on two backends."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.likelihood.interface import NONE, Capacity, Scorer
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel

Backend = Callable[[SubstitutionModel, NDArray[np.float64], Capacity], Scorer]

TOLERANCE = 1e-6
"""Of the log-likelihood's size, plus the same for each site. Single precision gives under a tenth of this."""


def fill_random_tree(edges: NDArray[np.void], random: np.random.Generator) -> int:
    """Join lineages at random, with lengths from far below one substitution per locus to saturation."""
    tips = len(edges) // 2 + 1
    edges["left"] = edges["right"] = edges["parent"] = NONE
    edges["length"] = np.exp(random.uniform(np.log(1e-6), np.log(3), len(edges)))
    lineages = list(range(tips))
    for node in tips + random.permutation(tips - 1):
        pair = [lineages.pop(random.integers(len(lineages))) for _ in range(2)]
        edges["left"][node], edges["right"][node] = pair
        edges["parent"][pair] = node
        lineages.append(node)
    return lineages[0]


def score_random_trees(
    backend: Backend, model: SubstitutionModel, compositions: NDArray[np.float64], loci: Sequence[Patterns]
) -> NDArray[np.float64]:
    """Two trees on each locus, the same for every backend."""
    widest = max(len(locus.weights) for locus in loci)
    capacity = Capacity(len(loci), 2 * len(loci), len(loci[0].bases), widest, len(loci[0].block_starts) - 1)
    scorer = backend(model, compositions, capacity)
    for slot, locus in enumerate(loci):
        scorer.load(slot, locus)
    random = np.random.default_rng(0)
    scorer.requests["locus"] = np.arange(capacity.trees) // 2
    scorer.requests["composition"] = random.integers(len(compositions), size=capacity.trees)
    scorer.requests["root"] = [fill_random_tree(edges, random) for edges in scorer.edges]
    scorer.submit()
    return scorer.collect().copy()


def disagreement(
    backend: Backend,
    trusted: Backend,
    model: SubstitutionModel,
    compositions: NDArray[np.float64],
    loci: Sequence[Patterns],
) -> float:
    """The largest difference, on the scale of TOLERANCE. It is infinite if a value is not a number."""
    found, expected = (score_random_trees(each, model, compositions, loci) for each in (backend, trusted))
    sites = np.repeat([locus.weights.sum() for locus in loci], 2)[:, None]
    return float(np.nan_to_num(np.abs(found - expected) / (np.abs(expected) + sites), nan=np.inf).max())
