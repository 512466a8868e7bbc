"""The one large sum of the test: each locus's overlaps, times the changes of each control. It has a CUDA form."""

import numpy as np

from phyloacc_gpu.common.device import Device, DeviceArray
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.launcher import Kernel
from phyloacc_gpu.traits.known_tree import Array

KERNEL = "trait_sums"
LOCI_A_THREAD = 8
_GRID = 2.0**12


def _on_grid(values: Array) -> Array:
    """Sums of products of such numbers are exact. So equal controls tie, and no processor or block changes a digit."""
    return np.ascontiguousarray(np.rint(values * _GRID) / _GRID, np.float64)


class Product:
    """`changes` has a row for each node, and `overlaps` a column."""

    def __init__(self, changes: Array) -> None:
        self._changes = _on_grid(changes)

    def __call__(self, overlaps: Array) -> Array:
        return _on_grid(overlaps) @ self._changes


class CudaProduct(Product):
    """The changes stay on the device. The first loci are also summed on the CPU, and must agree exactly."""

    def __init__(self, changes: Array, device: Device, most_loci: int) -> None:
        super().__init__(changes)
        nodes, columns = changes.shape
        self._kernel, self._stream = Kernel(device, KERNEL, {"LOCI": LOCI_A_THREAD}), device.new_stream()
        self._arrays = [
            DeviceArray(device, size, np.float64) for size in (most_loci * nodes, nodes * columns, most_loci * columns)
        ]
        self._received = device.pinned(np.zeros((most_loci, columns)))
        self._name, self._is_checked = device.name, False
        self._arrays[1].upload(self._changes, self._stream)
        self._stream.synchronize()

    def __call__(self, overlaps: Array) -> Array:
        """The result stands until the next call."""
        loci, (nodes, columns) = len(overlaps), self._changes.shape
        sent, sums = _on_grid(overlaps), self._received[:loci]
        if loci:
            self._arrays[0].upload(sent, self._stream)
            self._kernel.launch(-(-loci // LOCI_A_THREAD) * columns, self._stream, *self._arrays, loci, nodes, columns)
            self._arrays[2].download(sums, self._stream)
            self._stream.synchronize()
            if not self._is_checked and not np.array_equal(sums, super().__call__(overlaps)):
                raise InputError(
                    f"{self._name} and the CPU disagree on the first loci. Use backend=cpu, and report it."
                )
            self._is_checked = True
        return sums
