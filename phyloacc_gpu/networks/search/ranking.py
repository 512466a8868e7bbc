"""All new reticulations and all regrafts at once, ranked by their gain on a quadratic model of the likelihood.

A lineage's profile is its F with each leaf. Sending a share gamma of the lineages in one edge to another place moves
their profile by gamma times the difference between the profiles of the two places. So the slope and the curvature in
gamma, for every pair of edges, are a few matrix products.
"""

from collections.abc import Iterator

import numpy as np

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Floats, Parents, Place
from phyloacc_gpu.networks.pseudo.haploid import FoldedLikelihood
from phyloacc_gpu.networks.search.dated import Dated
from phyloacc_gpu.networks.search.moves import RECENT, Add, MoveTop

_FRACTIONS = np.array([0.05, 0.35, 0.7])


class Ranking:
    """`dated` should be fitted to `proxy`. Arrays have an axis for the edge, the source edge and the place on it."""

    def __init__(self, dated: Dated, proxy: FoldedLikelihood, weights: Floats) -> None:
        network, leaves, heights = dated.network, len(dated.names), dated.heights
        children, sides = np.nonzero(network.parents != NONE)
        children, sides = np.append(children, len(heights) - 1), np.append(sides, 0)
        self._edges: list[Place] = list(zip(children.tolist(), sides.tolist(), strict=True))
        tops = network.parents[children, sides]  # the root's is NONE, which as an index is the root again
        shares = _shares_through(network.parents, network.gammas)
        through = shares[children, :leaves] * np.append(network.gammas[children, sides][:-1], 1)[:, None]

        f = proxy.moments(network)[1]
        slopes = proxy.sum_over_triples(f, leaves)[1][:leaves, :leaves]
        pulls = (through @ (slopes + slopes.T)) * (1 - through)
        stiffness = (through**2 @ (weights - np.diag(weights.diagonal()))) * (1 - through) ** 2

        def meeting(height: Floats) -> Floats:
            return np.exp(-2 * proxy.rate * height) / (1 + proxy.rate * dated.theta)

        feet = heights[children]
        places = feet[:, None] + _FRACTIONS * np.append((heights[tops] - feet)[:-1], feet[-1] / 2)[:, None]
        own = np.exp(-proxy.rate * heights[tops])[:, None] * f[tops, :leaves]
        earlier = meeting(places) - meeting(heights[tops])[:, None]
        profiles = (own[:, None] + earlier[..., None] * through[:, None]).reshape(-1, leaves)

        def towards(rows: Floats, base: Floats = own) -> Floats:
            """Each row's product with each change of profile."""
            return (rows @ profiles.T - (rows * base).sum(axis=1, keepdims=True)).reshape(len(rows), len(rows), -1)

        def squares(rows: Floats, base: Floats) -> Floats:
            """Each row's product with the square of each change."""
            both = rows @ (profiles**2).T - (rows * base**2).sum(axis=1, keepdims=True)
            return both.reshape(len(rows), len(rows), -1) - 2 * towards(rows * base, base)

        self._slope, self._curvature = towards(pulls), squares(stiffness, own)
        # After a new reticulation, the old parent's height is fitted again, which takes up part of the change.
        siblings = shares[tops, :leaves] - through
        norms = (stiffness * siblings**2).sum(axis=1)[:, None, None]
        absorbed = towards(stiffness * siblings) ** 2 / np.maximum(norms, 1e-300)
        self._additions = [(self._slope, self._curvature - 0.98 * absorbed)]
        if weights.diagonal().any():  # a recent reticulation also parts two lineages of one species
            height = feet[:, None] + RECENT * dated.theta
            parting, base = 2 * through**2 * np.exp(-2 * height / dated.theta), meeting(height)
            within = towards(parting * slopes.diagonal(), base), squares(parting**2 * weights.diagonal(), base)
            self._additions.append((self._slope + within[0], self._additions[0][1] + within[1]))
        is_below = shares[children[:, None], children] > 0
        self._is_allowed = ~is_below[..., None] & (places > 0.8 * feet[:, None, None])

    def additions(self) -> Iterator[Add]:
        slope, curvature = (np.concatenate(parts, axis=2) for parts in zip(*self._additions, strict=True))
        curvature = np.maximum(curvature, 1e-300)
        gammas = np.clip(slope, 0, 0.9 * curvature) / curvature
        for edge, source, choice in self._best_first(gammas * (slope - gammas * curvature / 2)):
            gamma = min(max(float(gammas[edge, source, choice]), 0.05), 0.6)
            is_recent, place = divmod(choice, len(_FRACTIONS))
            yield Add(self._edges[edge], self._edges[source], float(_FRACTIONS[place]), gamma, bool(is_recent))

    def regrafts(self, movable: list[Place]) -> Iterator[MoveTop]:
        gains = self._slope - self._curvature / 2
        gains[[edge not in movable for edge in self._edges]] = -np.inf
        for edge, source, place in self._best_first(gains):
            yield MoveTop(self._edges[edge], self._edges[source], float(_FRACTIONS[place]))

    def _best_first(self, gains: Floats) -> Iterator[tuple[int, int, int]]:
        gains = np.where(np.tile(self._is_allowed, gains.shape[2] // len(_FRACTIONS)), gains, -np.inf)
        best = gains.max(axis=2).ravel()
        for pair in np.argsort(-best, kind="stable")[: np.isfinite(best).sum()]:
            edge, source = divmod(int(pair), len(gains))
            yield edge, source, int(gains[edge, source].argmax())


@entry_point
def _shares_through(parents: Parents, gammas: Floats) -> Floats:
    """The chance that a lineage at the column's node passes through the row's."""
    shares = np.eye(len(parents))
    for node in range(len(parents) - 1):
        for side in range(1 + (parents[node, 1] != NONE)):
            for below in range(node + 1):
                shares[parents[node, side], below] += gammas[node, side] * shares[node, below]
    return shares
