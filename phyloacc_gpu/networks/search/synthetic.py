"""Random networks, and the check of the kernel that `doctor` runs on them."""

import numpy as np

from phyloacc_gpu.likelihood.device import Device
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.pseudo.cuda import CudaFoldedLikelihood, disagreement
from phyloacc_gpu.networks.search.dated import Draft
from phyloacc_gpu.networks.search.moves import Surroundings, apply
from phyloacc_gpu.networks.simulation import simulate_markers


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


def kernel_disagreement(device: Device, taxa: int = 40, networks: int = 70) -> float:
    """The largest relative error in scores and slopes. It should be under `pseudo.cuda.TOLERANCE`."""
    random, errors = np.random.default_rng(0), []
    candidates = [random_network(taxa, index % 4, random) for index in range(networks)]
    for model in (MarkerModel(), MarkerModel(0.3, polymorphic_only=True)):
        cpu = PseudoLikelihood(simulate_markers(candidates[-1], model, 1, 2000, seed=0), model)
        errors.append(disagreement(CudaFoldedLikelihood(cpu.tables, model, taxa, device), cpu.folded, candidates))
    return max(errors)
