"""Score and profile the same random gene trees on two backends."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.likelihood.interface import KNOTS, NONE, Likelihood, blank_trees
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SubstitutionModel

Backend = Callable[[SubstitutionModel, NDArray[np.float64]], Likelihood]

TOLERANCE = 1e-6
"""Of the log-likelihood's size, plus the same for each site. Single precision gives under a tenth of this."""

KNOT_RANGE = 30.0
"""The knots reach from an edge's length over this, to its length times this, as a surrogate's about do."""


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


def disagreement(
    backend: Backend,
    trusted: Backend,
    model: SubstitutionModel,
    compositions: NDArray[np.float64],
    loci: Sequence[Patterns],
) -> float:
    """The largest difference over two trees on each locus, on the scale of TOLERANCE. Infinite for NaN."""
    random, (requests, edges) = np.random.default_rng(0), blank_trees(2 * len(loci), len(loci[0].bases))
    requests["locus"] = np.arange(len(requests)) // 2
    requests["composition"] = random.integers(len(compositions), size=len(requests))
    requests["root"] = [fill_random_tree(tree, random) for tree in edges]
    knots = edges["length"][..., None] * np.geomspace(1 / KNOT_RANGE, KNOT_RANGE, KNOTS, dtype=np.float32)

    both = backend(model, compositions), trusted(model, compositions)
    found, expected = (each.score(loci, requests, edges) for each in both)
    found_gains, gains = (each.profile(loci, requests, edges, knots).reshape(len(requests), -1) for each in both)
    sites = np.repeat([locus.weights.sum() for locus in loci], 2)[:, None]
    in_scores = np.abs(found - expected) / (np.abs(expected) + sites)
    in_profiles = np.abs(found_gains - gains) / (np.abs(expected.sum(axis=1, keepdims=True) + gains) + sites)
    return float(np.nan_to_num(np.hstack([in_scores, in_profiles]), nan=np.inf).max())
