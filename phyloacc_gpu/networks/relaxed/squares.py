"""The sum of squares between observed and expected products of contrasts, with its gradient and curvature.

With C the contrasts, the expected products are P = C F C' / (2 saturation). correlation.py defines F, T and the values.
If an edge from a parent p to a child c passes a little more, and c's variance is held at 1, F changes by

    left right' + right left',  where left = T[c] and right = F[p] - F[p, c] T[c].

That is the edge's term. A hybrid h below the edge must keep its variance too, for which it has a term of its own, with
left = right = T[h]. Every slope of P is a mix of these terms and of P. The inner product of two terms is

    2 (left . left) (right . right) + 2 (left . right) (right . left),

so Gauss and Newton's curvature never needs the slopes themselves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, compiled, entry_point
from phyloacc_gpu.networks.network import NONE, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import add_scaled, dot
from phyloacc_gpu.networks.relaxed.correlation import Diagram, diagram_of, products_with

_ROUNDING = 1e-13
"""This share is added to the curvature's diagonal, to keep it positive where terms cancel."""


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


class _Terms(NamedTuple):
    """The edges', in the order of their lengths, and then the hybrids'.

    A term's left is T[child], and its right is F[top] - overlap T[child]. A hybrid's has no top, and an overlap of -1.
    """

    children: NDArray[np.int64]
    tops: NDArray[np.int64]
    overlaps: Doubles


@allocating
def _terms(diagram: Diagram, leaves: int, values: Doubles) -> tuple[_Terms, Doubles]:
    """Also `Slopes.mixing`."""
    parents, passing, _ = diagram
    nodes, hybrids = len(parents), (len(parents) + 1) // 2 - leaves
    edges, last = nodes - 1 + hybrids, nodes - 1 + 2 * hybrids
    children, tops, overlaps = np.empty(last, np.int64), np.full(last, NONE), np.full(last, -1.0)
    ranks, is_hybrid, rank = np.full(nodes, NONE), np.zeros((nodes, hybrids)), 0
    for node in range(nodes - 1):
        children[node] = node
        if parents[node, 1] != NONE:
            children[nodes - 1 + rank] = children[edges + rank] = node
            ranks[node], is_hybrid[node, rank] = rank, 1
            rank += 1
    through, f = products_with(diagram, is_hybrid)

    saturation, mixing = values[last], np.zeros((last + 1, last + 1))
    for edge in range(edges):
        child, side, row = children[edge], int(edge >= nodes - 1), mixing[edge]
        top = tops[edge] = parents[child, side]
        overlaps[edge] = passing[child, 0] if ranks[child] == NONE else f[top, ranks[child]]
        # First the slope of F in what the edge passes, with each hybrid's variance restored from the top down.
        row[edge] = 1
        for rank in range(hybrids - 1, -1, -1):
            row[edges + rank] = -through[child, rank] * (f[top, rank] - overlaps[edge] * through[child, rank])
            for upper in range(rank + 1, hybrids):
                row[edges + rank] -= row[edges + upper] * through[children[edges + upper], rank] ** 2
        # Then the chain rule, to P's slopes in gamma, the length and the saturation.
        if ranks[child] != NONE:
            decay = np.exp(-saturation * values[edge])
            add_scaled(mixing[edges + ranks[child]], (-decay if side else decay) / (2 * saturation), row)
        for term in range(last):
            row[term] *= -passing[child, side] / 2
        add_scaled(mixing[last], values[edge] / saturation, row)
    mixing[last, last] = -1 / saturation
    return _Terms(children, tops, overlaps), mixing


@allocating
def _sides(terms: _Terms, through: Doubles, f: Doubles) -> tuple[Doubles, Doubles]:
    """The terms' lefts and rights times some matrix, given the products of T and F with it."""
    shape = len(terms.children), f.shape[1]
    lefts, rights = np.empty(shape), np.empty(shape)
    for term in range(len(lefts)):
        own, overlap = through[terms.children[term]], terms.overlaps[term]
        for column in range(len(own)):
            lefts[term, column], rights[term, column] = own[column], -overlap * own[column]
        if terms.tops[term] != NONE:
            add_scaled(rights[term], 1.0, f[terms.tops[term]])
    return lefts, rights


@allocating
def _transposed(matrix: Doubles) -> Doubles:
    """Several times quicker than Numba's own copy."""
    turned = np.empty((matrix.shape[1], len(matrix)))
    for row in range(len(turned)):
        for column in range(len(matrix)):
            turned[row, column] = matrix[column, row]
    return turned


@compiled
def _mixed(mixing: Doubles, matrix: Doubles, product: Doubles) -> None:
    """Adds `mixing`, which is nearly all zeros, times the matrix to the first rows and columns of `product`."""
    for row in range(len(mixing)):
        for term in range(len(mixing)):
            if mixing[row, term]:
                add_scaled(product[row], mixing[row, term], matrix[term])


@allocating
def _among_terms(diagram: Diagram, terms: _Terms, metric: Doubles) -> Doubles:
    """The inner product of each two terms, with room for a last row and column."""
    lefts, rights = _sides(terms, *products_with(diagram, metric))
    through_lefts, f_lefts = products_with(diagram, _transposed(lefts))
    through_rights, f_rights = products_with(diagram, _transposed(rights))
    inner = np.empty((len(lefts) + 1, len(lefts) + 1))
    for one, child in enumerate(terms.children):
        top, overlap, has_top = terms.tops[one], terms.overlaps[one], terms.tops[one] != NONE
        for other in range(len(lefts)):
            left_left, left_right = through_lefts[child, other], through_rights[child, other]
            right_left = has_top * f_lefts[top, other] - overlap * left_left
            right_right = has_top * f_rights[top, other] - overlap * left_right
            inner[one, other] = 2 * (left_left * right_right + left_right * right_left)
    return inner


@allocating
def with_sides(lefts: Doubles, rights: Doubles, matrix: Doubles) -> Doubles:
    """The inner product of a symmetric matrix with each left right' + right left'."""
    through, inner = lefts @ matrix, np.empty(len(lefts))
    for term in range(len(inner)):
        inner[term] = 2 * dot(through[term], rights[term])
    return inner


@entry_point
def least_squares(
    parents: Parents, values: Doubles, contrasts: Doubles, metric: Doubles, observed: Doubles
) -> tuple[Slopes, Doubles, Doubles, Doubles]:
    """Also the residuals, and of minus half their squares, the gradient and the curvature. `metric` is C' C."""
    leaves = contrasts.shape[1]
    diagram = diagram_of(parents, leaves, values)
    terms, mixing = _terms(diagram, leaves, values)
    through, f = products_with(diagram, _transposed(contrasts))
    lefts, rights = _sides(terms, through, f)
    products, residuals, saturation = contrasts @ f[:leaves], np.empty(observed.shape), values[len(lefts)]
    for row in range(len(products)):
        for column in range(len(products)):
            products[row, column] /= 2 * saturation
            residuals[row, column] = observed[row, column] - products[row, column]

    inner = _among_terms(diagram, terms, metric)
    with_products = with_sides(lefts, rights, products)
    for one in range(len(lefts)):
        inner[one, -1] = inner[-1, one] = with_products[one]
    inner[-1, -1] = dot(products.ravel(), products.ravel())
    for one in range(len(inner)):
        inner[one, one] *= 1 + _ROUNDING

    half_mixed, curvature = np.zeros(mixing.shape), np.zeros((len(values), len(values)))
    _mixed(mixing, inner, half_mixed)
    _mixed(mixing, _transposed(half_mixed), curvature)
    pulls, gradient = with_sides(lefts, rights, residuals), np.zeros(len(values))
    products_pull = dot(products.ravel(), residuals.ravel())
    for one in range(len(mixing)):
        gradient[one] = dot(pulls, mixing[one]) + products_pull * mixing[one, -1]
    return Slopes(products, lefts, rights, mixing), residuals, gradient, curvature
