"""The networks that the search visits: all leaves are at height 0, and all edges share one theta."""

from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Floats, Network, Parents

MIN_GAMMA = 1e-4


@dataclass(frozen=True, eq=False)
class Dated:
    """`parents` is as in `Network`. `values` has the inner nodes' heights, each reticulation's first gamma, and theta.

    `key` is the same for networks of the same topology.
    """

    names: tuple[str, ...]
    parents: Parents
    values: Floats
    key: int

    @property
    def reticulations(self) -> int:
        return (len(self.parents) + 1) // 2 - len(self.names)

    @property
    def heights(self) -> Floats:
        return np.concatenate([np.zeros(len(self.names)), self.values[: len(self.parents) - len(self.names)]])

    @property
    def gammas(self) -> Floats:
        return self.values[len(self.parents) - len(self.names) : -1]

    @property
    def theta(self) -> float:
        return float(self.values[-1])

    @property
    def has_unused_edge(self) -> bool:
        return bool((np.abs(self.gammas - 0.5) > 0.5 - 2 * MIN_GAMMA).any())

    def with_values(self, values: Floats) -> "Dated":
        return Dated(self.names, self.parents, values, self.key)

    def with_theta(self, theta: float) -> "Dated":
        """Heights shift so that the distances between species stay much the same."""
        values, inner = self.values.copy(), len(self.parents) - len(self.names)
        values[:inner] = np.maximum(values[:inner] - (theta - self.theta) / 2, 0)
        values[-1] = theta
        return self.with_values(values)

    def with_root_height(self, height: float) -> "Dated":
        values, inner = self.values.copy(), len(self.parents) - len(self.names)
        values[:inner] *= height / (values[inner - 1] or 1)
        return self.with_values(values)

    @property
    def network(self) -> Network:
        return Network(self.names, self.parents, *edge_values(self.parents, len(self.names), self.values))


@entry_point
def edge_values(parents: Parents, leaves: int, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Lengths, gammas and thetas, as in `Network`."""
    lengths, gammas, next_gamma = np.zeros(parents.shape), np.zeros(parents.shape), len(parents) - leaves
    for node in range(len(parents) - 1):
        height, gammas[node, 0] = values[node - leaves] if node >= leaves else 0.0, 1.0
        for side in range(1 + (parents[node, 1] != NONE)):
            lengths[node, side] = max(values[parents[node, side] - leaves] - height, 0.0)
        if parents[node, 1] != NONE:
            gammas[node, 0], gammas[node, 1] = values[next_gamma], 1 - values[next_gamma]
            next_gamma += 1
    return lengths, gammas, np.full(parents.shape, values[-1])


@entry_point
def value_slopes(parents: Parents, leaves: int, by_length: Floats, by_gamma: Floats, by_theta: float) -> Floats:
    """The transpose of `edge_values`."""
    next_gamma = len(parents) - leaves
    slopes = np.zeros(next_gamma + (len(parents) + 1) // 2 - leaves + 1)
    for node in range(len(parents) - 1):
        for side in range(1 + (parents[node, 1] != NONE)):
            slopes[parents[node, side] - leaves] += by_length[node, side]
            if node >= leaves:
                slopes[node - leaves] -= by_length[node, side]
        if parents[node, 1] != NONE:
            slopes[next_gamma] = by_gamma[node, 0] - by_gamma[node, 1]
            next_gamma += 1
    slopes[-1] = by_theta
    return slopes
