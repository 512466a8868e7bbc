"""The check of the kernel that `doctor` runs."""

import numpy as np

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.pseudo.cuda import CudaFoldedLikelihood, disagreement
from phyloacc_gpu.networks.search.moves import random_network
from phyloacc_gpu.networks.simulation import simulate_markers


def kernel_disagreement(device: Device, taxa: int = 40, networks: int = 70) -> float:
    """The largest relative error in scores and slopes. It should be under `pseudo.cuda.TOLERANCE`."""
    random, errors = np.random.default_rng(0), []
    candidates = [random_network(taxa, index % 4, random) for index in range(networks)]
    for model in (MarkerModel(), MarkerModel(0.3, polymorphic_only=True)):
        cpu = PseudoLikelihood(simulate_markers(candidates[-1], model, 1, 2000, seed=0), model)
        errors.append(disagreement(CudaFoldedLikelihood(cpu.tables, model, taxa, device), cpu.folded, candidates))
    return max(errors)
