"""The CUDA backend: loci stay on the device, and each batch of gene trees takes three launches."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.likelihood.device import Device, DeviceArray
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST, SMALLEST_PROBABILITY, Capacity, blank_trees
from phyloacc_gpu.likelihood.launcher import BASES, Kernel
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SPECTRUM, SubstitutionModel

KERNELS = ("traversal", "transitions", "pruning")
WARP = 32


def kernel_constants(tips: int) -> dict[str, int | float]:
    return {
        "TIPS": tips,
        "NODES": 2 * tips - 1,
        "STACK_DEPTH": tips.bit_length() - 1,
        "SMALLEST_PROBABILITY": SMALLEST_PROBABILITY,
    }


class CudaScorer:
    """Each scorer has a stream of its own, so one can compute while the host prepares another's trees."""

    def __init__(
        self, device: Device, model: SubstitutionModel, compositions: NDArray[np.float64], capacity: Capacity
    ) -> None:
        self._capacity, self._stream = capacity, device.new_stream()
        self._traversal, self._transitions, self._pruning = (
            Kernel(device, name, kernel_constants(capacity.tips)) for name in KERNELS
        )
        self.requests, self.edges = map(device.pinned, blank_trees(capacity.trees, capacity.tips))
        self._loglik = device.pinned(np.zeros((capacity.trees, capacity.blocks)))

        nodes = self.edges.size
        self._requests, self._edges = DeviceArray(device, capacity.trees, REQUEST), DeviceArray(device, nodes, EDGE)
        self._scratch, self._orders = DeviceArray(device, 3 * nodes, np.uint16), DeviceArray(device, nodes, np.uint16)
        self._rows = DeviceArray(device, 4 * nodes, BASES)
        self._bases = DeviceArray(device, capacity.loci * capacity.tips * capacity.patterns, np.uint8)
        self._weights = DeviceArray(device, capacity.loci * capacity.patterns, np.float32)
        self._block_starts = DeviceArray(device, capacity.loci * (capacity.blocks + 1), np.int32)
        self._results = DeviceArray(device, self._loglik.size, np.float64)
        self._spectra = DeviceArray(device, len(compositions), SPECTRUM)
        spectra = model.spectra(compositions)
        self._spectra.upload(spectra, self._stream)
        self._stream.synchronize()

    def load(self, slot: int, patterns: Patterns) -> None:
        padding = (0, self._capacity.patterns - len(patterns.weights))
        bases, weights = np.pad(patterns.bases, ((0, 0), padding)), np.pad(patterns.weights, padding)
        self._bases.upload(bases, self._stream, start=slot * bases.size)
        self._weights.upload(weights, self._stream, start=slot * weights.size)
        self._block_starts.upload(patterns.block_starts, self._stream, start=slot * patterns.block_starts.size)
        self._stream.synchronize()  # the padded copies are about to be freed

    def submit(self) -> None:
        stream, trees = self._stream, self._capacity.trees
        self._requests.upload(self.requests, stream)
        self._edges.upload(self.edges, stream)
        self._traversal.launch(trees, stream, self._requests, self._edges, self._scratch, self._orders, trees)
        self._transitions.launch(
            4 * self.edges.size, stream, self._requests, self._edges, self._orders, self._spectra, self._rows, trees
        )
        trees_in = self._requests, self._orders, self._rows, self._spectra
        loci_in = self._bases, self._weights, self._block_starts
        sizes = trees, self._capacity.patterns, self._capacity.blocks
        self._pruning.launch(WARP * trees, stream, *trees_in, *loci_in, self._results, *sizes)
        self._results.download(self._loglik, stream)

    def collect(self) -> NDArray[np.float64]:
        self._stream.synchronize()
        return self._loglik
