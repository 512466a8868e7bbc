"""Random dated networks, for checks and benchmarks."""

import numpy as np

from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.draft import Draft
from phyloacc_gpu.networks.search.moves import Surroundings, apply


def random_network(taxa: int, reticulations: int, random: np.random.Generator) -> Network:
    """A Yule tree of height 0.1, with edges added between the midpoints of random edges, as in the paper."""
    parents: list[list[int]] = [[] for _ in range(taxa)]
    lineages, heights = list(range(taxa)), [0.0] * taxa
    while len(lineages) > 1:
        heights.append(heights[-1] + random.exponential(1 / len(lineages)))
        for _ in range(2):
            parents[lineages.pop(random.integers(len(lineages)))] = [len(parents)]
        lineages.append(len(parents))
        parents.append([])
    dated = Draft(tuple(f"T{leaf + 1}" for leaf in range(taxa)), parents, heights, {}, 0.01).finish()
    assert dated is not None
    dated = dated.with_root_height(0.1)
    while dated.reticulations < reticulations:
        dated = apply(Surroundings(dated).random_addition(random)._replace(fraction=0.5, gamma=0.5), dated) or dated
    return dated.network
