"""All new reticulations and all regrafts at once, ranked by their gain on a quadratic model of the likelihood.

A lineage's profile is its F with each leaf. Sending a share gamma of the lineages in one edge to another place moves
their profile by gamma times the difference between the profiles of the two places. So the slope and the curvature in
gamma, for every pair of edges, are a few matrix products.
"""

from collections.abc import Iterator

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.network import NONE, Place
from phyloacc_gpu.networks.pseudo.haploid import FoldedLikelihood
from phyloacc_gpu.networks.relaxed.correlation import shares_through
from phyloacc_gpu.networks.search.dated import Dated
from phyloacc_gpu.networks.search.moves import RECENT, Add, MoveTop

_FRACTIONS = np.array([0.05, 0.35, 0.7])
"""How far up a source edge a new edge may start."""
_LOWEST_SOURCE = 0.8
"""Of the height of the edge's foot. A source may lie a little too low, since the heights are fitted again."""
_LARGEST_GAMMA, _STARTING_GAMMAS = 0.9, (0.05, 0.6)
"""The first is credited in the ranking, and a fit starts within the others."""
_MOST_ABSORBED = 0.98
"""This keeps the curvature positive."""


class Sources:
    """Every edge, the root's last, and the places on each from which a new edge could start."""

    def __init__(self, dated: Dated, fractions: Doubles) -> None:
        network, heights, self.fractions = dated.network, dated.heights, fractions
        children, sides = np.nonzero(network.parents != NONE)
        self.children, self.sides = np.append(children, len(heights) - 1), np.append(sides, 0)
        self.edges: list[Place] = list(zip(self.children.tolist(), self.sides.tolist(), strict=True))
        self.tops = network.parents[self.children, self.sides]  # the root's is NONE, which as an index is the root
        self.shares = shares_through(network.parents, network.gammas)
        feet = heights[self.children]
        self.heights = feet[:, None] + fractions * np.append((heights[self.tops] - feet)[:-1], feet[-1] / 2)[:, None]
        is_below = self.shares[self.children[:, None], self.children] > 0
        self.is_allowed = ~is_below[..., None] & (self.heights > _LOWEST_SOURCE * feet[:, None, None])


class Ranking:
    """Arrays have an axis for the edge, the source edge and the place on it. The slopes and curvatures in gamma may
    list the places twice, the second time for a recent reticulation.
    """

    def __init__(self, sources: Sources, slopes: Doubles, curvatures: Doubles, regraft_gains: Doubles) -> None:
        self._sources, self._slopes, self._regraft_gains = sources, slopes, regraft_gains
        self._curvatures = np.maximum(curvatures, 1e-300)

    def additions(self) -> Iterator[Add]:
        """By the gain gamma x slope - gamma^2 x curvature / 2, at its best gamma."""
        edges, fractions, (lowest, highest) = self._sources.edges, self._sources.fractions, _STARTING_GAMMAS
        gammas = np.clip(self._slopes, 0, _LARGEST_GAMMA * self._curvatures) / self._curvatures
        for edge, source, choice in self._best_first(gammas * (self._slopes - gammas * self._curvatures / 2)):
            gamma = min(max(float(gammas[edge, source, choice]), lowest), highest)
            is_recent, place = divmod(choice, len(fractions))
            yield Add(edges[edge], edges[source], float(fractions[place]), gamma, bool(is_recent))

    def regrafts(self, movable: list[Place]) -> Iterator[MoveTop]:
        edges, gains = self._sources.edges, self._regraft_gains.copy()
        gains[[edge not in movable for edge in edges]] = -np.inf
        for edge, source, place in self._best_first(gains):
            yield MoveTop(edges[edge], edges[source], float(self._sources.fractions[place]))

    def _best_first(self, gains: Doubles) -> Iterator[tuple[int, int, int]]:
        repeats = gains.shape[2] // len(self._sources.fractions)
        gains = np.where(np.tile(self._sources.is_allowed, repeats), gains, -np.inf)
        best = gains.max(axis=2).ravel()
        for pair in np.argsort(-best, kind="stable")[: np.isfinite(best).sum()]:
            edge, source = divmod(int(pair), len(gains))
            yield edge, source, int(gains[edge, source].argmax())


def clock_ranking(dated: Dated, proxy: FoldedLikelihood, weights: Doubles) -> Ranking:
    """`dated` should be fitted to `proxy`."""
    network, leaves, heights, sources = dated.network, len(dated.names), dated.heights, Sources(dated, _FRACTIONS)
    children, tops, shares = sources.children, sources.tops, sources.shares
    through = shares[children, :leaves] * np.append(network.gammas[children, sources.sides][:-1], 1)[:, None]

    f = proxy.moments(network)[1]
    slopes = proxy.sum_over_triples(f, leaves)[1][:leaves, :leaves]
    pulls = (through @ (slopes + slopes.T)) * (1 - through)
    stiffness = (through**2 @ (weights - np.diag(weights.diagonal()))) * (1 - through) ** 2

    def meeting(height: Doubles) -> Doubles:
        return np.exp(-2 * proxy.rate * height) / (1 + proxy.rate * dated.theta)

    own = np.exp(-proxy.rate * heights[tops])[:, None] * f[tops, :leaves]
    earlier = meeting(sources.heights) - meeting(heights[tops])[:, None]
    profiles = (own[:, None] + earlier[..., None] * through[:, None]).reshape(-1, leaves)

    def towards(rows: Doubles, base: Doubles = own) -> Doubles:
        """Each row's product with each change of profile."""
        return (rows @ profiles.T - (rows * base).sum(axis=1, keepdims=True)).reshape(len(rows), len(rows), -1)

    def squares(rows: Doubles, base: Doubles) -> Doubles:
        """Each row's product with the square of each change."""
        both = rows @ (profiles**2).T - (rows * base**2).sum(axis=1, keepdims=True)
        return both.reshape(len(rows), len(rows), -1) - 2 * towards(rows * base, base)

    slope, curvature = towards(pulls), squares(stiffness, own)
    # After a new reticulation, the old parent's height is fitted again, which takes up part of the change.
    siblings = shares[tops, :leaves] - through
    norms = (stiffness * siblings**2).sum(axis=1)[:, None, None]
    absorbed = towards(stiffness * siblings) ** 2 / np.maximum(norms, 1e-300)
    additions = [(slope, curvature - _MOST_ABSORBED * absorbed)]
    if weights.diagonal().any():  # a recent reticulation also parts two lineages of one species
        height = heights[children, None] + RECENT * dated.theta
        parting, base = 2 * through**2 * np.exp(-2 * height / dated.theta), meeting(height)
        within = towards(parting * slopes.diagonal(), base), squares(parting**2 * weights.diagonal(), base)
        additions.append((slope + within[0], additions[0][1] + within[1]))
    slopes, curvatures = (np.concatenate(parts, axis=2) for parts in zip(*additions, strict=True))
    return Ranking(sources, slopes, curvatures, slope - curvature / 2)
