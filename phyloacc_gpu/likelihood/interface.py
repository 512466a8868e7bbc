"""What every backend of the likelihood can do.

A gene tree is an array of EDGE records, one per node, tips first in the order of the alignment's rows.
A REQUEST names its root and its base composition.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.locus import Patterns

NONE = 0xFFFF
"""No node. Indices are unsigned, which spares compiled code the test for negative ones."""

SHORTEST_EDGE = 1e-9
"""Edges are at least this long, so that no site pattern is impossible."""

SMALLEST_PROBABILITY = 1e-15
"""Rounding must not make a transition probability negative, nor the product of two underflow."""

KNOTS = 8
"""The lengths at which an edge's profile is worked out."""

EDGE = np.dtype(
    [("left", "u2"), ("right", "u2"), ("parent", "u2"), ("next_changed", "u2"), ("length", "f4")],
    align=True,
)
REQUEST = np.dtype(
    [
        ("locus", "i4"),  # a place in the list of loci
        ("composition", "i4"),  # a row of the table of base frequencies
        ("root", "u2"),
        ("first_changed", "u2"),  # heads the list of nodes whose edge or children differ from the last kept tree
    ],
    align=True,
)


class Likelihood(Protocol):
    """Works on many gene trees at once. Each request's `locus` is a place in `loci`."""

    def score(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void]
    ) -> NDArray[np.float64]:
        """The log-likelihood, by tree and block of sites."""

    def profile(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void], knots: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """By tree, node and knot: the gain in log-likelihood if that edge alone takes that length. The root's is 0."""


def blank_trees(trees: int, tips: int) -> tuple[NDArray[np.void], NDArray[np.void]]:
    return np.zeros(trees, REQUEST), np.zeros((trees, 2 * tips - 1), EDGE)
