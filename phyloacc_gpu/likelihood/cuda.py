"""The CUDA backend: loci stay on the device, and each batch of gene trees takes three launches."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.device import Device, DeviceArray
from phyloacc_gpu.common.launcher import Kernel
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST, SMALLEST_PROBABILITY, Capacity, blank_trees
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.model.substitution import SPECTRUM, SubstitutionModel

KERNELS = ("traversal", "transitions", "pruning")
WARP = 32
BASES = np.dtype([("probabilities", "f4", 4)])
RECORDS = {"Edge": EDGE, "Request": REQUEST, "Spectrum": SPECTRUM, "Bases": BASES}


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
        self._capacity, self.stream = capacity, device.new_stream()
        self._traversal, self._transitions, self._pruning = (
            Kernel(device, name, kernel_constants(capacity.tips), RECORDS) for name in KERNELS
        )
        self.requests, self.edges = map(device.pinned, blank_trees(capacity.trees, capacity.tips))
        self._loglik = device.pinned(np.zeros((capacity.trees, capacity.blocks)))

        nodes = self.edges.size
        self.device_requests = DeviceArray(device, capacity.trees, REQUEST)
        self.device_edges = DeviceArray(device, nodes, EDGE)
        self.device_loglik = DeviceArray(device, self._loglik.size, np.float64)
        self._scratch, self._orders = DeviceArray(device, 3 * nodes, np.uint16), DeviceArray(device, nodes, np.uint16)
        self._rows = DeviceArray(device, 4 * nodes, BASES)
        self._bases = DeviceArray(device, capacity.loci * capacity.tips * capacity.patterns, np.uint8)
        self._weights = DeviceArray(device, capacity.loci * capacity.patterns, np.float32)
        self._block_starts = DeviceArray(device, capacity.loci * (capacity.blocks + 1), np.int32)
        self._spectra = DeviceArray(device, len(compositions), SPECTRUM)
        spectra = model.spectra(compositions)
        self._spectra.upload(spectra, self.stream)
        self.stream.synchronize()
        self._round_trip = device.record(self._enqueue_round_trip, self.stream)

    @staticmethod
    def device_bytes(capacity: Capacity) -> int:
        """All but the small tables."""
        per_node = EDGE.itemsize + 4 * 2 + 4 * BASES.itemsize
        return capacity.trees * 2 * capacity.tips * per_node + capacity.loci * capacity.patterns * (capacity.tips + 4)

    def load(self, slot: int, patterns: Patterns) -> None:
        bases = np.zeros((self._capacity.tips, self._capacity.patterns), np.uint8)
        bases[:, : len(patterns.weights)] = patterns.bases
        self._bases.upload(bases, self.stream, start=slot * bases.size)
        self._weights.upload(patterns.weights, self.stream, start=slot * self._capacity.patterns)
        self._block_starts.upload(patterns.block_starts, self.stream, start=slot * patterns.block_starts.size)
        self.stream.synchronize()  # the host's copies are about to be freed

    def submit(self) -> None:
        self._round_trip()

    def collect(self) -> NDArray[np.float64]:
        self.stream.synchronize()
        return self._loglik

    def enqueue_scoring(self) -> None:
        """From `device_requests` and `device_edges` to `device_loglik`."""
        stream, trees, requests, edges = self.stream, self._capacity.trees, self.device_requests, self.device_edges
        self._traversal.launch(trees, stream, requests, edges, self._scratch, self._orders, trees)
        self._transitions.launch(
            4 * edges.size, stream, requests, edges, self._orders, self._spectra, self._rows, trees
        )
        trees_in = requests, self._orders, self._rows, self._spectra
        loci_in = self._bases, self._weights, self._block_starts
        sizes = trees, self._capacity.patterns, self._capacity.blocks
        self._pruning.launch(WARP * trees, stream, *trees_in, *loci_in, self.device_loglik, *sizes)

    def _enqueue_round_trip(self) -> None:
        self.device_requests.upload(self.requests, self.stream)
        self.device_edges.upload(self.edges, self.stream)
        self.enqueue_scoring()
        self.device_loglik.download(self._loglik, self.stream)
