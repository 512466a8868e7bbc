"""Second and third moments of the allele frequencies at all nodes, and their slopes.

With p the stationary frequency of allele 1, q = 1 - p, and z a node's frequency less p, these are
F(a, b) = E[z_a z_b] / pq and G(a, b, c) = E[z_a z_b z_c] / (pq (q - p)). Each follows from those of the lowest node's
parents. `rate` is u + v. A function named `..._backwards` is the reverse-mode derivative of its namesake.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks.network import NONE, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import add_product

# An edge's terms: what a moment of one, two or three lineages at its foot takes from a moment of each order at its top.
ONE_1, TWO_2, TWO_1, TWO_0, THREE_3, THREE_2, THREE_0 = range(7)
_LINEAGES = (1, 2, 2, 2, 3, 3, 3)
_IMAGINARY_STEP = 1e-30


@compiled
def _terms(one: Any, drift: Any, theta: Any, rate: float) -> Any:
    """`one` is exp(-rate x length), and `drift` the chance that two lineages do not meet. Real or complex.

    Going down an edge, each lineage decays at `rate`, and each pair meets at 2 / theta. The terms solve

        d F(a, a)    = -2 rate F(a, a)    + 2 / theta (1 - F(a, a))
        d G(a, a, b) = -2 rate G(a, a, b) + 2 / theta (F(a, b) - G(a, a, b))
        d G(a, a, a) = -3 rate G(a, a, a) + 6 / theta (F(a, a) - G(a, a, a)).
    """
    two, three = one * one * drift, (one * drift) * (one * drift) * (one * drift)
    pair_limit, meeting = 1 / (1 + rate * theta), 1 / (1 + rate * theta / 2)
    from_pair = 3 * (two - three) / (2 + rate * theta / 2)
    from_nothing = pair_limit * (meeting * (1 - three) - from_pair)
    return one, two, meeting * (one - two), pair_limit * (1 - two), three, from_pair, from_nothing


@entry_point
def edge_terms(parents: Parents, lengths: Doubles, gammas: Doubles, thetas: Doubles, rate: float) -> Doubles:
    """The root's are those of an endless edge."""
    terms = np.zeros((len(parents), 2, len(_LINEAGES)))
    for node in range(len(parents)):
        for side in range(1 + (parents[node, 1] != NONE)):
            is_root = parents[node, 0] == NONE
            length, gamma = (np.inf, 1.0) if is_root else (lengths[node, side], gammas[node, side])
            theta = thetas[node, side]
            values = _terms(np.exp(-rate * length), np.exp(-2 * length / theta), theta, rate)
            for term, lineages in enumerate(_LINEAGES):
                terms[node, side, term] = values[term] * gamma**lineages
    return terms


@entry_point
def edge_terms_backwards(
    parents: Parents, lengths: Doubles, gammas: Doubles, thetas: Doubles, rate: float, slopes: Doubles
) -> tuple[Doubles, Doubles, float]:
    """By complex steps, which are exact."""
    by_length, by_gamma, by_theta = np.zeros((len(parents), 2)), np.zeros((len(parents), 2)), 0.0
    step = 1j * _IMAGINARY_STEP
    for node in range(len(parents)):
        for side in range(1 + (parents[node, 1] != NONE)):
            length, theta = lengths[node, side], thetas[node, side]
            one, drift, gamma = np.exp(-rate * length), np.exp(-2 * length / theta), gammas[node, side]
            if parents[node, 0] == NONE:
                one, drift, gamma = 0.0, 0.0, 1.0
            longer = _terms(one * (1 - rate * step), drift * (1 - 2 / theta * step), theta + 0j, rate)
            wider = _terms(one + 0j, drift * (1 + 2 * length / theta**2 * step), theta + step, rate)
            for term, lineages in enumerate(_LINEAGES):
                slope = slopes[node, side, term] * gamma ** (lineages - 1)
                by_length[node, side] += slope * gamma * longer[term].imag / _IMAGINARY_STEP
                by_theta += slope * gamma * wider[term].imag / _IMAGINARY_STEP
                by_gamma[node, side] += slope * lineages * longer[term].real
    by_gamma[-1, 0] = 0
    return by_length, by_gamma, by_theta


@entry_point
def pair_moments(parents: Parents, terms: Doubles) -> Doubles:
    nodes = len(parents)
    f = np.empty((nodes, nodes))
    f[-1, -1] = terms[-1, 0, TWO_0]
    for a in range(nodes - 2, -1, -1):
        # An unused edge has terms of 0, so any parent will do for it.
        left, right = parents[a, 0], parents[a, 0] if parents[a, 1] == NONE else parents[a, 1]
        from_left, from_right = terms[a, 0, ONE_1], terms[a, 1, ONE_1]
        row, column, lefts, rights = f[a, a + 1 :], f[a + 1 :, a], f[left, a + 1 :], f[right, a + 1 :]
        for b in range(len(row)):
            row[b] = column[b] = from_left * lefts[b] + from_right * rights[b]
        together = terms[a, 0, TWO_2] * f[left, left] + terms[a, 1, TWO_2] * f[right, right]
        f[a, a] = together + terms[a, 0, TWO_0] + terms[a, 1, TWO_0] + 2 * from_left * from_right * f[left, right]
    return f


@compiled
def pair_moments_backwards(parents: Parents, terms: Doubles, f: Doubles, by_f: Doubles, by_term: Doubles) -> None:
    """Uses up `by_f`, whose two halves are summed."""
    for a in range(len(parents) - 1):
        row, column = by_f[a, a + 1 :], by_f[a + 1 :, a]
        for b in range(len(row)):
            row[b] += column[b]
        for side in range(1 + (parents[a, 1] != NONE)):
            parent, other, weight, total = parents[a, side], parents[a, 1 - side], terms[a, side, ONE_1], 0.0
            values, slopes = f[parent, a + 1 :], by_f[parent, a + 1 :]
            for b in range(len(row)):
                total = add_product(total, row[b], values[b])
                slopes[b] += weight * row[b]
            by_term[a, side, ONE_1] += total
            by_term[a, side, TWO_2] += by_f[a, a] * f[parent, parent]
            by_term[a, side, TWO_0] += by_f[a, a]
            by_f[parent, parent] += by_f[a, a] * terms[a, side, TWO_2]
            if other != NONE:
                by_term[a, side, ONE_1] += 2 * by_f[a, a] * terms[a, 1 - side, ONE_1] * f[parent, other]
                by_f[parent, other] += by_f[a, a] * weight * terms[a, 1 - side, ONE_1]
    by_term[-1, 0, TWO_0] += by_f[-1, -1]


@entry_point
def triple_rows(nodes: int) -> NDArray[np.int64]:
    """G(a, b, c), for a <= b <= c, is stored at rows[a, b] + c."""
    rows, size = np.zeros((nodes, nodes), np.int64), 0
    for a in range(nodes):
        for b in range(a, nodes):
            rows[a, b] = size - b
            size += nodes - b
    return rows


@inlined
def _at(rows: NDArray[np.int64], a: int, b: int, c: int) -> np.uint64:
    """Only b and c need be in order."""
    if a <= b:
        return np.uint64(rows[np.uint64(a), np.uint64(b)] + c)
    return np.uint64(rows[np.uint64(b), np.uint64(min(a, c))] + max(a, c))


@entry_point
def triple_moments(parents: Parents, terms: Doubles, f: Doubles, rows: NDArray[np.int64]) -> Doubles:
    nodes = len(parents)
    g = np.zeros(rows[-1, -1] + nodes)
    g[-1] = terms[-1, 0, THREE_0]
    for a in range(nodes - 2, -1, -1):
        for side in range(1 + (parents[a, 1] != NONE)):
            parent, other, own = parents[a, side], parents[a, 1 - side], terms[a, side]
            weight, other_weight = own[ONE_1], terms[a, 1 - side, ONE_1]
            for b in range(a + 1, nodes):
                for c in range(b, nodes):
                    g[_at(rows, a, b, c)] += weight * g[_at(rows, parent, b, c)]
                g[rows[a, a] + b] += own[TWO_2] * g[_at(rows, b, parent, parent)] + own[TWO_1] * f[parent, b]
                if other != NONE:
                    g[rows[a, a] + b] += weight * other_weight * g[_at(rows, b, min(parent, other), max(parent, other))]
            together = own[THREE_3] * g[rows[parent, parent] + parent] + own[THREE_2] * f[parent, parent]
            g[rows[a, a] + a] += together + own[THREE_0]
            if other != NONE:
                two = own[TWO_2] * g[_at(rows, other, parent, parent)] + own[TWO_1] * f[parent, other]
                g[rows[a, a] + a] += 3 * other_weight * two
    return g


@entry_point
def triple_moments_backwards(
    parents: Parents,
    terms: Doubles,
    f: Doubles,
    rows: NDArray[np.int64],
    g: Doubles,
    by_g: Doubles,
    by_f: Doubles,
    by_term: Doubles,
) -> None:
    nodes = len(parents)
    for a in range(nodes - 1):
        for side in range(1 + (parents[a, 1] != NONE)):
            parent, other = parents[a, side], parents[a, 1 - side]
            own, by_own, other_weight = terms[a, side], by_term[a, side], terms[a, 1 - side, ONE_1]
            weight, by_weight, all_three = own[ONE_1], 0.0, by_g[rows[a, a] + a]
            for b in range(a + 1, nodes):
                for c in range(b, nodes):
                    slope, source = by_g[_at(rows, a, b, c)], _at(rows, parent, b, c)
                    by_weight += slope * g[source]
                    by_g[source] += slope * weight
                slope, source = by_g[rows[a, a] + b], _at(rows, b, parent, parent)
                if other != NONE:
                    apart = _at(rows, b, min(parent, other), max(parent, other))
                    by_weight += 2 * slope * other_weight * g[apart]
                    by_g[apart] += slope * weight * other_weight
                if b == other:
                    slope += 3 * other_weight * all_three
                    by_term[a, 1 - side, ONE_1] += 3 * all_three * (own[TWO_2] * g[source] + own[TWO_1] * f[parent, b])
                by_own[TWO_2] += slope * g[source]
                by_own[TWO_1] += slope * f[parent, b]
                by_g[source] += slope * own[TWO_2]
                by_f[parent, b] += slope * own[TWO_1]
            by_own[ONE_1] += by_weight
            by_own[THREE_3] += all_three * g[rows[parent, parent] + parent]
            by_own[THREE_2] += all_three * f[parent, parent]
            by_own[THREE_0] += all_three
            by_g[rows[parent, parent] + parent] += all_three * own[THREE_3]
            by_f[parent, parent] += all_three * own[THREE_2]
    by_term[-1, 0, THREE_0] += by_g[-1]


@entry_point
def parameter_slopes(
    parents: Parents,
    lengths: Doubles,
    gammas: Doubles,
    thetas: Doubles,
    rate: float,
    terms: Doubles,
    f: Doubles,
    by_f: Doubles,
    by_term: Doubles,
) -> tuple[Doubles, Doubles, float]:
    pair_moments_backwards(parents, terms, f, by_f, by_term)
    return edge_terms_backwards(parents, lengths, gammas, thetas, rate, by_term)
