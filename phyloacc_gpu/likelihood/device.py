"""A CUDA device and its memory. Every call to CuPy is in this file."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Stream = Any


class NoDeviceError(Exception):
    """Says why there is no GPU to use."""


class Device(Protocol):
    """The little that we need of CuPy. Tests put a CPU behind it."""

    name: str

    def allocate(self, size: int) -> Any:
        """Device memory of `size` bytes, at the address `.ptr`, freed with the object."""

    def pinned(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy in page-locked host memory, which transfers can read in the background."""

    def new_stream(self) -> Stream: ...
    def copy(self, target: int, source: int, size: int, stream: Stream) -> None: ...
    def compile(self, source: str, name: str) -> Any: ...
    def launch(self, function: Any, blocks: int, threads: int, arguments: list[np.generic], stream: Stream) -> None: ...


class CupyDevice:
    """The first visible GPU."""

    def __init__(self) -> None:
        try:
            import cupy
            import cupyx

            self._cupy, self._cupyx = cupy, cupyx
            self.name: str = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
            self.compile('extern "C" __global__ void probe() {}', "probe")
        except ModuleNotFoundError as error:
            raise NoDeviceError("CuPy is not installed; it comes with the extras [cuda12] and [cuda13]") from error
        except Exception as error:  # a missing driver, device or NVRTC: each has an exception class of its own
            raise NoDeviceError(f"CuPy cannot use a GPU: {error}") from error

    def allocate(self, size: int) -> Any:
        return self._cupy.cuda.alloc(size)

    def pinned(self, array: NDArray[Any]) -> NDArray[Any]:
        copy: NDArray[Any] = self._cupyx.empty_pinned(array.shape, array.dtype)
        copy[...] = array
        return copy

    def new_stream(self) -> Stream:
        return self._cupy.cuda.Stream(non_blocking=True)

    def copy(self, target: int, source: int, size: int, stream: Stream) -> None:
        runtime = self._cupy.cuda.runtime
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, stream.ptr)

    def compile(self, source: str, name: str) -> Any:
        kernel = self._cupy.RawKernel(source, name, options=("-std=c++17",))
        kernel.compile()
        return kernel

    def launch(self, function: Any, blocks: int, threads: int, arguments: list[np.generic], stream: Stream) -> None:
        function((blocks,), (threads,), tuple(arguments), stream=stream)


class DeviceArray:
    """A flat array on the device. The host side of a transfer must stay alive until the stream has finished it."""

    def __init__(self, device: Device, size: int, dtype: DTypeLike) -> None:
        self.size, self.dtype = size, np.dtype(dtype)
        self._device, self._memory = device, device.allocate(size * self.dtype.itemsize)
        self.address: int = self._memory.ptr

    def upload(self, host: NDArray[Any], stream: Stream, start: int = 0) -> None:
        self._check(host, start)
        self._device.copy(self.address + start * host.itemsize, host.ctypes.data, host.nbytes, stream)

    def download(self, host: NDArray[Any], stream: Stream) -> None:
        self._check(host, 0)
        self._device.copy(host.ctypes.data, self.address, host.nbytes, stream)

    def _check(self, host: NDArray[Any], start: int) -> None:
        if host.dtype != self.dtype or not host.flags.c_contiguous or start + host.size > self.size:
            raise TypeError(f"expected a contiguous array of at most {self.size - start} of {self.dtype}")
