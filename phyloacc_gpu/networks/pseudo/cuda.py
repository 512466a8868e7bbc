"""The sum over triples on a GPU. The counts stay on the device, and a batch of networks takes one launch."""

from collections.abc import Sequence

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.device import Device, DeviceArray
from phyloacc_gpu.common.launcher import Kernel
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.pseudo.haploid import FoldedLikelihood, HaploidTables

KERNEL = "network_triples"
BATCH = 64
TOLERANCE = 1e-8


class CudaFoldedLikelihood(FoldedLikelihood):
    """`gradients` uses the device. A single sum stays on the CPU."""

    def __init__(self, tables: HaploidTables, model: MarkerModel, species: int, device: Device) -> None:
        super().__init__(tables, model)
        self._kernel, self._stream = Kernel(device, KERNEL, {}), device.new_stream()
        self._upper = np.triu_indices(species, 1)
        counts, pairs = np.ascontiguousarray(self.counts.T), np.column_stack(self._upper).astype(np.int32, order="C")
        self._counts, self._pair_list = (
            DeviceArray(device, counts.size, np.float64),
            DeviceArray(device, pairs.size, np.int32),
        )
        self._moments = DeviceArray(device, BATCH * species * species, np.float64)
        self._outputs = [DeviceArray(device, BATCH * len(pairs), np.float64) for _ in range(2)]
        self._sent = device.pinned(np.zeros(self._moments.size))
        self._received = device.pinned(np.zeros((2, BATCH * len(pairs))))
        self._counts.upload(counts, self._stream)
        self._pair_list.upload(pairs, self._stream)
        self._stream.synchronize()

    def sums_over_triples(self, moments: Sequence[Doubles], species: int) -> list[tuple[float, Doubles]]:
        batches = (moments[first : first + BATCH] for first in range(0, len(moments), BATCH))
        return [result for batch in batches for result in self._launch(batch, species)]

    def _launch(self, moments: Sequence[Doubles], species: int) -> list[tuple[float, Doubles]]:
        networks, model, stream = len(moments), self.model, self._stream
        threads, sent = networks * len(self._upper[0]), self._sent[: networks * species * species]
        np.stack([f[:species, :species] for f in moments], axis=-1, out=sent.reshape(species, species, networks))
        self._moments.upload(sent, stream)
        settings = species, networks, model.pi0 * (1 - model.pi0), model.polymorphic_only
        self._kernel.launch(threads, stream, self._moments, self._counts, self._pair_list, *self._outputs, *settings)
        for output, host in zip(self._outputs, self._received, strict=True):
            output.download(host[:threads], stream)
        stream.synchronize()

        results = []
        for f, logliks, slopes in zip(
            moments, *(host[:threads].reshape(-1, networks).T for host in self._received), strict=True
        ):
            by_f = np.zeros(f.shape)
            by_f[self._upper] = slopes
            results.append((float(logliks.sum()) + self._other_terms(f, by_f), by_f))
        return results


def disagreement(gpu: FoldedLikelihood, cpu: FoldedLikelihood, networks: Sequence[Network]) -> float:
    """The largest error in a score or a slope in F, relative to the score."""
    moments, species, errors = [cpu.moments(network)[1] for network in networks], len(networks[0].names), []
    for found, expected in zip(*(backend.sums_over_triples(moments, species) for backend in (gpu, cpu)), strict=True):
        errors += [abs(found[0] / expected[0] - 1), np.abs((found[1] - expected[1]) / expected[0]).max()]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))
