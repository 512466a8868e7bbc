"""What each possible new edge would gain, once all lengths have been fitted again.

A share gamma of the lineages in an edge takes on the F of the middle of a source edge, in place of the F of the edge's
own top. In the terms of squares.py, the products then change by gamma times

    share (own change' + change own'),  where own = T[child] and change = F[middle] - F[top] - overlap own.

The slope in gamma is the inner product of that matrix with the residuals. The curvature is its square, less the square
of the part that the present values can absorb.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.spatial.distance import cdist

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.relaxed.correlation import diagram_of, products_with
from phyloacc_gpu.networks.relaxed.fit import RelaxedFitter, saturation_index
from phyloacc_gpu.networks.relaxed.squares import Slopes, least_squares
from phyloacc_gpu.networks.relaxed.step import factor_of
from phyloacc_gpu.networks.search.dated import Dated
from phyloacc_gpu.networks.search.ranking import Ranking, Sources

_FRACTIONS = np.array([0.4, 0.9])
"""How far up a source edge a new edge may start."""
_RIDGE = 1.0
_PAIRS_AT_ONCE = 512


class _Changes(NamedTuple):
    """A row for each edge. `overlaps` also has a column for each source edge."""

    owns: Doubles
    tops: Doubles
    middles: Doubles
    overlaps: Doubles

    def dotted_with(self, rows: Doubles) -> Doubles:
        """For each edge and source, the change times the edge's row."""
        with_top, with_own = (np.vecdot(rows, own)[:, None] for own in (self.tops, self.owns))
        return np.asarray(rows @ self.middles.T - with_top - self.overlaps * with_own)

    def along(self, sides: Doubles) -> "_Changes":
        return _Changes(self.owns @ sides.T, self.tops @ sides.T, self.middles @ sides.T, self.overlaps)


def relaxed_ranking(dated: Dated, fitter: RelaxedFitter) -> Ranking:
    sources, point, contrasts = Sources(dated, _FRACTIONS), fitter.solve(dated), fitter.contrasts
    children, tops, diagram = sources.children, sources.tops, diagram_of(dated.parents, len(dated.names), point.values)
    f = products_with(diagram, np.eye(len(dated.parents)))[1]
    overlaps = (f[np.ix_(children, children)] + f[np.ix_(children, tops)]) / 2 - f[tops, children, None]
    through, f = products_with(diagram, contrasts.matrix.T.copy())
    changes = _Changes(through[children], f[tops], (f[children] + f[tops]) / 2, overlaps)

    own_squares, with_own = np.vecdot(changes.owns, changes.owns)[:, None], changes.dotted_with(changes.owns)
    change_squares = cdist(changes.tops, changes.middles, "sqeuclidean") - overlaps * (
        2 * with_own + overlaps * own_squares
    )
    squares = 2 * (change_squares * own_squares + with_own**2)
    fitted = least_squares(dated.parents, point.values, contrasts.matrix, contrasts.metric, point.slopes.products)[3]
    edges, origins = np.nonzero(sources.is_allowed.any(axis=2))
    squares[edges, origins] -= _absorbed(changes, point.slopes, fitted, edges, origins)

    shares = diagram.passing[children, sources.sides, None] / (2 * point.values[saturation_index(dated)])
    slopes, curvatures = 2 * shares * changes.dotted_with(changes.owns @ point.residuals), shares**2 * squares + _RIDGE
    slopes, curvatures = (own[..., None].repeat(len(_FRACTIONS), axis=2) for own in (slopes, curvatures))
    return Ranking(sources, slopes, curvatures, slopes - curvatures / 2)


def _absorbed(
    changes: _Changes, slopes: Slopes, curvature: Doubles, edges: NDArray[np.intp], origins: NDArray[np.intp]
) -> Doubles:
    """For each pair, the square of the change's projection on the slopes, whose inner products are `curvature`."""
    lower = factor_of(curvature, len(slopes.mixing), _RIDGE).lower
    # Its rows mix the terms into an orthonormal basis. A triangular one takes half the time to apply.
    basis = np.linalg.qr(solve_triangular(lower, slopes.mixing, lower=True, check_finite=False), "r")
    sides = (
        changes.along(slopes.lefts),
        changes.along(slopes.rights),
        changes.dotted_with(changes.owns @ slopes.products),
    )
    absorbed = np.empty(len(edges))
    for first in range(0, len(edges), _PAIRS_AT_ONCE):
        batch = slice(first, first + _PAIRS_AT_ONCE)
        projections = dtrmm(1, basis, _with_terms(*sides, edges[batch], origins[batch]).T, overwrite_b=True).T
        absorbed[batch] = np.vecdot(projections, projections)
    return absorbed


@entry_point
def _with_terms(
    lefts: _Changes, rights: _Changes, with_products: Doubles, edges: NDArray[np.intp], origins: NDArray[np.intp]
) -> Doubles:
    """For each pair, the inner product of own change' + change own' with each term, and with the products."""
    terms = lefts.owns.shape[1]
    inner = np.empty((len(edges), terms + 1))
    for pair in range(len(edges)):
        edge, origin = edges[pair], origins[pair]
        overlap = lefts.overlaps[edge, origin]
        for term in range(terms):
            own_left, own_right = lefts.owns[edge, term], rights.owns[edge, term]
            left = lefts.middles[origin, term] - lefts.tops[edge, term] - overlap * own_left
            right = rights.middles[origin, term] - rights.tops[edge, term] - overlap * own_right
            inner[pair, term] = 2 * (own_left * right + own_right * left)
        inner[pair, terms] = 2 * with_products[edge, origin]
    return inner
