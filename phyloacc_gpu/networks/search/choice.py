"""How many reticulations the data support.

A reticulation is tested against the best network without it. Both get a free length for every edge, a free saturation,
each species' own rate of wrong alleles, and no clock, so rates, population sizes and genotype errors cannot favour
either. What is left to explain are f4 statistics, whose noise the block jackknife gives.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.relaxed.correlation import diagram_of, products_with
from phyloacc_gpu.networks.relaxed.fit import Point, RelaxedFitter, saturation_index
from phyloacc_gpu.networks.relaxed.miscalls import take_out
from phyloacc_gpu.networks.search.dated import Dated, Draft
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.moves import Delete
from phyloacc_gpu.networks.search.result import Reticulation
from phyloacc_gpu.networks.search.support import Clade, parts_of

_CONFIDENCE = 0.95
_VARIANCE_OF_ANY_GAMMA = 1 / 12
"""That of a uniform distribution."""
_EDGES_OF_A_RETICULATION = 3
_UNSEEN_SATURATION = 0.5
"""That of DNA which differs at over a third of its sites."""
CLOSE = 2.0
"""In the fitter's units. The data hardly prefer a network to one that scores so much less."""


class _Free(NamedTuple):
    dated: Dated
    point: Point


def choose(land: Landscape, fits: Sequence[FittedNetwork]) -> tuple[int, dict[int, list[Reticulation]]]:
    """The size, and the tests up to the first size that fails. `fits` are best first."""
    settings, tests = land.settings, dict[int, list[Reticulation]]()
    best = {fit.reticulations: fit for fit in reversed(fits)}
    size, last = 0, max(best)
    if settings.min_gain is not None:
        costs = {own: settings.min_gain * own - fit.loglik / land.exact.unit for own, fit in best.items()}
        size = last = min(costs, key=costs.__getitem__)
    for larger in sorted(own for own in best if 0 < own <= last):
        smaller = best[max(own for own in best if own < larger)]
        close = best[larger].loglik - CLOSE * land.exact.unit
        rivals = [fit.dated for fit in fits if fit.reticulations == larger and fit.loglik > close]
        tests[larger] = _tested(land, best[larger].dated, smaller.dated, rivals)
        if settings.min_gain is None:
            if max(own.p_value for own in tests[larger]) > settings.significance:
                break
            size = larger
    return size, tests


def _tested(land: Landscape, dated: Dated, smaller: Dated, rivals: Sequence[Dated]) -> list[Reticulation]:
    (clocked,) = land.relaxed.fit([land.for_relaxed(dated)])
    free = _without_clock(land.relaxed, clocked.dated)
    explorer = land.explorer_of(free)
    whole, hybrids = _Free(clocked.dated, free.solve(clocked.dated)), dated.network.reticulations
    fallback = land.for_relaxed(smaller)
    nulls = {node: explorer.fit(_without(whole.dated, node) or [fallback])[0] for node in hybrids}
    # The weakest must also beat whatever else has a reticulation fewer.
    weakest = max(hybrids, key=lambda node: nulls[node].loglik)
    nulls[weakest] = explorer.climb(explorer.fit([nulls[weakest].dated, fallback])[0])

    network, parts, half_widths = dated.network, parts_of(dated.network), _half_widths(land, whole.dated)
    own_hybrids = {parts[node, None].clade for node in hybrids}
    rivals_hybrids = [
        {part.clade for part in parts_of(own.network).values() if part.kind == "hybrid"} for own in rivals
    ]

    def named(clade: Clade) -> tuple[str, ...]:
        return tuple(dated.names[leaf] for leaf in sorted(clade))

    edges = len(dated.parents) - 1 + dated.reticulations - _EDGES_OF_A_RETICULATION
    placements, found = edges * (edges - 1), []  # Bonferroni's allowance for the search
    for node, half_width in zip(hybrids, half_widths.tolist(), strict=True):
        null, hybrid = _Free(nulls[node].dated, free.solve(nulls[node].dated)), parts[node, None].clade
        z, minor = _z(land, null.point, whole.point), int(network.gammas[node, 1] <= network.gammas[node, 0])
        gamma = float(network.gammas[node, minor])
        others = set[Clade]().union(*(own - own_hybrids for own in rivals_hybrids if hybrid not in own))
        major = (_without(whole.dated, node, [minor]) or [null.dated])[0]
        quartet = _telling_quartet(land, _Free(major, free.solve(major)), whole, hybrid)
        found.append(
            Reticulation(
                hybrid=named(hybrid),
                major_parent=named(parts[node, 1 - minor].sister),
                minor_parent=named(parts[node, minor].sister),
                gamma=gamma,
                gamma_low=max(gamma - half_width, 0.0),
                gamma_high=min(gamma + half_width, 1.0),
                z=z,
                p_value=min(placements * float(stdtr(land.observed.degrees_of_freedom, -z)), 1.0),
                shown_by=tuple(dated.names[leaf] for leaf in quartet),
                other_hybrids=tuple(sorted("+".join(named(clade)) for clade in others)),
            )
        )
    return sorted(found, key=lambda own: -own.z)


def _without_clock(relaxed: RelaxedFitter, dated: Dated) -> RelaxedFitter:
    """With few species, extreme saturation and extreme rates together can mimic a hybrid. So saturation has a limit."""
    seen = max(relaxed.saturation, relaxed.solve(dated).values[saturation_index(dated)])
    return dataclasses.replace(
        relaxed, has_clock=False, most_saturation=min(seen + _UNSEEN_SATURATION, relaxed.most_saturation)
    )


def _without(dated: Dated, hybrid: int, sides: Sequence[int] = (0, 1)) -> list[Dated]:
    """The networks that lack one of these edges of it."""
    drafts = [Draft.of(dated) for _ in sides]
    for side, draft in zip(sides, drafts, strict=True):
        Delete((hybrid, side)).edit(draft)
    return [smaller for draft in drafts if (smaller := draft.finish(allow_any=True))]


def _z(land: Landscape, null: Point, whole: Point) -> float:
    """With Q the fall in the squares, this is sqrt(Q) / se(sqrt(Q)), which is Q / se(Q / 2).

    The slope of Q / 2 in the observed products is the change in the residuals, so its variance is the sum over blocks
    of (change . error)^2. One site's worth is added, in case the blocks agree by chance. The saturation's prior counts
    as one more observation, with a variance of 1, and so does each species' rate of wrong alleles.
    """
    contrasts, change = land.relaxed.contrasts, null.residuals - whole.residuals
    by_block, by_one_site = np.tensordot(contrasts.errors, change), contrasts.one_site * change
    by_species = null.miscalled - whole.miscalled
    error = math.hypot(*map(np.linalg.norm, (by_block, by_one_site, by_species)), null.excess - whole.excess)
    return max(2 * (whole.score - null.score), 0.0) / error if error else 0.0


def _half_widths(land: Landscape, dated: Dated) -> Doubles:
    """Of each gamma's interval: the jackknife's noise, and the play that the rates of the edges leave it.

    With H the curvature, J the slopes of the products less what wrong alleles absorb, and r gamma's row of H's inverse,
    gamma moves by (J r) . error. Of its variance r H r, the part |J r|^2 comes from the data, and is replaced by the
    jackknife's.
    """
    point, last = land.relaxed.solve(dated), saturation_index(dated)
    gammas, curvature = np.arange(last - dated.reticulations, last), point.curvature.copy()
    curvature[gammas, gammas] += 1 / _VARIANCE_OF_ANY_GAMMA
    responses = np.linalg.pinv(curvature, 1e-15, hermitian=True)[gammas]
    to_products = np.array([point.slopes.combined(own[: last + 1]) for own in responses])
    for own in to_products:
        take_out(land.relaxed.contrasts.miscalls, own)
    of_priors = responses[np.arange(len(gammas)), gammas] - (to_products**2).sum(axis=(1, 2))
    of_noise = (np.einsum("gij,bij->gb", to_products, land.relaxed.contrasts.errors) ** 2).sum(axis=1)
    quantile = stdtrit(land.observed.degrees_of_freedom, (1 + _CONFIDENCE) / 2)
    return np.asarray(quantile * np.sqrt(of_priors.clip(0) + of_noise))


def _distances(fit: _Free) -> Doubles:
    leaves, values = len(fit.dated.names), fit.point.values
    f = products_with(diagram_of(fit.dated.parents, leaves, values), np.eye(leaves))[1]
    return (1 - f[:leaves]) / values[saturation_index(fit.dated)]


def _telling_quartet(land: Landscape, null: _Free, whole: _Free, hybrid: Clade) -> tuple[int, ...]:
    """Species a, b, c and d, of which the null pairs a with b, though a is clearly nearer than b to c as against d."""
    expected, observed = _distances(null), land.observed
    change, species = _distances(whole) - expected, range(len(expected))

    def f4(distances: Doubles, a: int, b: int, c: int, d: int) -> Doubles:
        return distances[..., b, c] - distances[..., a, c] - distances[..., b, d] + distances[..., a, d]

    def merit(quartet: tuple[int, ...]) -> tuple[bool, float]:
        a, b, c, d = quartet
        is_paired = min(f4(expected, a, c, b, d), f4(expected, a, d, b, c)) >= 0
        error = np.linalg.norm(f4(observed.errors, *quartet)) + observed.one_site
        return bool(is_paired), float((f4(observed.distances, *quartet) - f4(expected, *quartet)) / error)

    quartets = []
    for a in sorted(hybrid):
        for b in species:
            others = [other for other in np.argsort(change[b] - change[a]).tolist() if other not in (a, b)]
            if a != b and len(others) > 1:
                quartets.append((a, b, others[-1], others[0]))
    return max(quartets, key=merit, default=())
