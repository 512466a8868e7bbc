"""The distances that a network predicts, and their slopes.

A node stands for the point at which two lineages meet on average, so population sizes only shift the nodes. The alleles
at two nodes correlate by F = exp(-saturation x the length between them), averaged over the paths that lineages take,
and their distance is (1 - F) / saturation. Genotype errors lengthen the edges of the tips.

A vector of values has the length of each node's first edge, then of each reticulation's second edge, each
reticulation's first gamma, the saturation, and the heights that the inner nodes would have under a clock.
"""

from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import dot

_ROUNDING = 1e-13
"""Added to the curvature, to keep it positive where terms cancel."""
RATE_SD = 0.2
"""Of the logarithm of an edge's rate."""
_SHORT_EDGE = 0.03
"""Of the largest distance. Errors and filters add to short edges, and so vary them by more than their rates do."""
_DETOUR_SD = 0.5
"""Distances leave the lengths of a reticulation's two edges all but free, so short ones are preferred."""


@entry_point
def paths(parents: Parents, leaves: int, values: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each edge's gamma times its decay; the sum of their products from the column's node up to the row's; and F."""
    nodes, hybrids = len(parents), (len(parents) + 1) // 2 - leaves
    saturation, hybrid = values[nodes - 1 + 2 * hybrids], 0
    passing, through, f = np.zeros((nodes, 2)), np.zeros((nodes, nodes)), np.ones((nodes, nodes))
    for node in range(nodes):
        through[node, node] = 1
    for node in range(nodes - 1):
        passing[node, 0] = np.exp(-saturation * values[node])
        if parents[node, 1] != NONE:
            gamma = values[nodes - 1 + hybrids + hybrid]
            passing[node, 0] *= gamma
            passing[node, 1] = (1 - gamma) * np.exp(-saturation * values[nodes - 1 + hybrid])
            hybrid += 1
        for side in range(1 + (parents[node, 1] != NONE)):
            for below in range(node + 1):
                through[parents[node, side], below] += passing[node, side] * through[node, below]
    for node in range(nodes - 2, -1, -1):
        left, right = parents[node, 0], parents[node, 1]  # an unused edge passes nothing
        for other in range(node + 1, nodes):
            f[node, other] = f[other, node] = passing[node, 0] * f[left, other] + passing[node, 1] * f[right, other]
    return passing, through, f


class Slopes(NamedTuple):
    """Of the products of the contrasts, in each value but the heights.

    A slope is a matrix. Each row of `mixing` makes one from a few terms: for each row of `lefts` and `rights`, the
    matrix left right' + right left', and last of all the `products` themselves.
    """

    products: Doubles
    lefts: Doubles
    rights: Doubles
    mixing: Doubles

    def combined(self, factors: Doubles) -> Doubles:
        """The sum of the slopes, each times its factor."""
        terms = factors @ self.mixing
        half = (self.lefts.T * terms[:-1]) @ self.rights
        return np.asarray(half + half.T + terms[-1] * self.products)


@entry_point
def _slopes(parents: Parents, values: Doubles, contrasts: Doubles) -> Slopes:
    nodes, (size, leaves) = len(parents), contrasts.shape
    passing, through, f = paths(parents, leaves, values)
    hybrids = [node for node in range(nodes) if parents[node, 1] != NONE]
    edges = nodes - 1 + len(hybrids)
    last = edges + len(hybrids)
    saturation = values[last]
    # The same, between each node and each contrast.
    contrast_through, contrast_f = through[:, :leaves].copy() @ contrasts.T, f[:leaves].T @ contrasts.T
    products = (contrasts / (2 * saturation)) @ contrast_f[:leaves]

    lefts, rights, mixing = np.empty((last, size)), np.empty((last, size)), np.zeros((last + 1, last + 1))
    for rank, hybrid in enumerate(hybrids):
        for contrast in range(size):
            lefts[edges + rank, contrast] = rights[edges + rank, contrast] = contrast_through[hybrid, contrast]
    for edge in range(edges):
        side = int(edge >= nodes - 1)
        node = hybrids[edge - nodes + 1] if side else edge
        parent, row = parents[node, side], mixing[edge]
        # First the slope of F in what the edge passes. The terms of the hybrids keep their F with themselves at 1.
        row[edge] = 1
        for contrast in range(size):
            lefts[edge, contrast] = contrast_through[node, contrast]
            rights[edge, contrast] = contrast_f[parent, contrast] - f[parent, node] * lefts[edge, contrast]
        for rank in range(len(hybrids) - 1, -1, -1):
            hybrid, share = hybrids[rank], through[node, hybrids[rank]]
            row[edges + rank] = -share * (f[parent, hybrid] - f[parent, node] * share)
            for upper in range(rank + 1, len(hybrids)):
                row[edges + rank] -= row[edges + upper] * through[hybrids[upper], hybrid] ** 2
        per_gamma = (1 - 2 * side) * np.exp(-saturation * values[edge]) / (2 * saturation)
        for term in range(last):
            if row[term]:
                for rank, hybrid in enumerate(hybrids):
                    mixing[edges + rank, term] += per_gamma * row[term] * (hybrid == node)
                row[term] *= -passing[node, side] / 2
                mixing[last, term] += values[edge] * row[term] / saturation
    mixing[last, last] = -1 / saturation
    return Slopes(products, lefts, rights, mixing)


@entry_point
def _with_terms(slopes: Slopes, matrix: Doubles) -> Doubles:
    """The inner product of a symmetric matrix with each term."""
    halves, inner = slopes.lefts @ matrix, np.zeros(len(slopes.mixing))
    for term in range(len(halves)):
        inner[term] = 2 * dot(halves[term], slopes.rights[term])
    inner[-1] = dot(slopes.products.ravel(), matrix.ravel())
    return inner


@entry_point
def _mixed(mixing: Doubles, matrix: Doubles) -> Doubles:
    """Their product, transposed. `mixing` is nearly all zeros."""
    product = np.zeros(matrix.shape)
    for row in range(len(mixing)):
        for term in range(len(mixing)):
            factor = mixing[row, term]
            if factor:
                for column in range(len(mixing)):
                    product[row, column] += factor * matrix[term, column]
    return product.T.copy()


@entry_point
def least_squares(
    parents: Parents, values: Doubles, contrasts: Doubles, observed: Doubles
) -> tuple[Slopes, Doubles, Doubles, Doubles]:
    """Also the residuals, and of minus half their squares, the gradient and Gauss and Newton's curvature."""
    slopes = _slopes(parents, values, contrasts)
    products, lefts, rights, mixing = slopes
    both_left, both_right, crossed = lefts @ lefts.T, rights @ rights.T, lefts @ rights.T
    inner, with_products = np.empty(mixing.shape), _with_terms(slopes, products)
    for one in range(len(lefts)):
        for other in range(len(lefts)):
            alike = both_left[one, other] * both_right[one, other]
            inner[one, other] = 2 * (alike + crossed[one, other] * crossed[other, one])
    for one in range(len(inner)):
        inner[one, -1] = inner[-1, one] = with_products[one]
        inner[one, one] *= 1 + _ROUNDING

    residuals, mixed = observed - products, _mixed(mixing, _mixed(mixing, inner))
    pulls, gradient, curvature = (
        _with_terms(slopes, residuals),
        np.zeros(len(values)),
        np.zeros((len(values), len(values))),
    )
    for one in range(len(mixed)):
        gradient[one] = dot(mixing[one], pulls)
        for other in range(len(mixed)):
            curvature[one, other] = mixed[one, other]
    return slopes, residuals, gradient, curvature


@entry_point
def add_clock(parents: Parents, leaves: int, values: Doubles, gradient: Doubles, curvature: Doubles) -> float:
    """The log prior of the lengths, given the heights. Its slopes and Gauss and Newton's curvature are added."""
    nodes, total = len(parents), 0.0
    first_height, second_edge = len(values) - nodes, nodes - 1  # as if the leaves had heights too
    indices, slopes = np.empty(3, np.int64), np.empty(3)
    for node in range(nodes - 1):
        is_hybrid = parents[node, 1] != NONE
        for side in range(1 + is_hybrid):
            edge, top, foot = second_edge if side else node, first_height + parents[node, side], first_height + node
            length, span = values[edge], values[top] - (values[foot] if node >= leaves else 0.0)
            log_rate = np.arcsinh(length / _SHORT_EDGE) - np.arcsinh(span / _SHORT_EDGE)
            per_span = 1 / np.hypot(span, _SHORT_EDGE)
            indices[0], indices[1], indices[2] = edge, top, foot
            slopes[0], slopes[1], slopes[2] = 1 / np.hypot(length, _SHORT_EDGE), -per_span, per_span * (node >= leaves)
            total -= (log_rate / RATE_SD) ** 2 / 2
            for one in range(3):
                gradient[indices[one]] -= log_rate * slopes[one] / RATE_SD**2
                for other in range(3):
                    curvature[indices[one], indices[other]] += slopes[one] * slopes[other] / RATE_SD**2
            if is_hybrid:
                total -= (length / _DETOUR_SD) ** 2 / 2
                gradient[edge] -= length / _DETOUR_SD**2
                curvature[edge, edge] += 1 / _DETOUR_SD**2
        second_edge += is_hybrid
    return total
