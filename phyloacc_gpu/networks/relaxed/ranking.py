"""What each possible new edge would gain, once all lengths have been fitted again."""

import numpy as np
from scipy.linalg import solve_triangular

from phyloacc_gpu.networks.relaxed.expected import least_squares, paths
from phyloacc_gpu.networks.relaxed.fit import RelaxedFitter, cholesky, saturation_index
from phyloacc_gpu.networks.search.dated import Dated
from phyloacc_gpu.networks.search.ranking import Ranking, Sources

_FRACTIONS = np.array([0.4, 0.9])
_RIDGE = 1.0


def relaxed_ranking(dated: Dated, fitter: RelaxedFitter) -> Ranking:
    """A share of the lineages in an edge takes on the F of the middle of the source edge, in place of its own."""
    leaves, sources, last = len(dated.names), Sources(dated, _FRACTIONS), saturation_index(dated)
    point, children, tops = fitter.solve(dated)[0], sources.children, sources.tops
    products, lefts, rights, mixing = point.slopes
    passing, through, f = paths(dated.parents, leaves, point.values)
    contrast_through, contrast_f = (own[:, :leaves] @ fitter.contrasts.matrix.T for own in (through, f))
    # The changes that the fit can already make, as an orthonormal basis. Each is a mix of the slopes' terms.
    fitted = least_squares(dated.parents, point.values, fitter.contrasts.matrix, products)[3][: last + 1, : last + 1]
    basis = solve_triangular(cholesky(fitted, _RIDGE), mixing, lower=True, check_finite=False)

    middles, middle_f = (contrast_f[children] + contrast_f[tops]) / 2, (f[children] + f[tops]) / 2
    slopes, curvatures = np.zeros((2, len(children), len(children)))
    for edge, (child, side) in enumerate(sources.edges[:-1]):
        # For each source, the products change by own change' + change own'.
        own, share = contrast_through[child], passing[child, side] / (2 * point.values[last])
        changes = share * (middles - contrast_f[tops[edge]] - np.outer(middle_f[:, child] - f[tops[edge], child], own))
        terms_on_own = np.vstack([lefts * (rights @ own)[:, None] + rights * (lefts @ own)[:, None], products @ own])
        absorbed = 2 * changes @ (basis @ terms_on_own).T
        squares = 2 * ((changes**2).sum(axis=1) * (own @ own) + (changes @ own) ** 2)
        slopes[edge] = 2 * changes @ (point.residuals @ own)
        curvatures[edge] = squares - (absorbed**2).sum(axis=1) + _RIDGE
    slopes, curvatures = (own[..., None].repeat(len(_FRACTIONS), axis=2) for own in (slopes, curvatures))
    return Ranking(sources, slopes, curvatures, slopes - curvatures / 2)
