"""The one loader and the one launcher of CUDA kernels."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from phyloacc_gpu.common.device import Device, DeviceArray, Stream
from phyloacc_gpu.common.resources import resource_folder

THREADS = 128
C_TYPES: dict[str, np.dtype[Any]] = {
    "unsigned char": np.dtype("u1"),
    "unsigned short": np.dtype("u2"),
    "int": np.dtype("i4"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}


Records = Mapping[str, np.dtype[Any]]
"""The NumPy twins of the structs in kernels/records.cuh, for a kernel that uses them."""


class Parameter(NamedTuple):
    label: str
    dtype: np.dtype[Any]
    is_pointer: bool


def kernel_source(name: str, constants: dict[str, int | float], records: Records | None = None) -> str:
    """One whole text, since CuPy's cache does not notice changes to included files.

    The compiler checks each record's size against its NumPy twin.
    """
    folder = resource_folder("kernels")
    lines = [f"constexpr {type(value).__name__} {key} = {value!r};" for key, value in constants.items()]
    lines += [f"constexpr int THREADS = {THREADS};", (folder / "records.cuh").read_text() if records else ""]
    types = {**C_TYPES, **(records or {})}
    lines += [f'static_assert(sizeof({key}) == {dtype.itemsize}, "{key}");' for key, dtype in types.items()]
    return "\n".join([*lines, (folder / f"{name}.cu").read_text()])


def kernel_parameters(source: str, name: str) -> list[tuple[str, bool]]:
    """Each parameter's C type, and whether it is a pointer."""
    declarations = source.split(f"__global__ void {name}(")[1].split(")")[0].split(",")
    return [(" ".join(re.sub(r"const |__restrict__|\*", "", text).split()[:-1]), "*" in text) for text in declarations]


class _Launcher:
    """CUDA takes any bytes for any parameter, so every launch is checked against the kernel's own declaration."""

    def __init__(self, device: Device, name: str, function: Any, parameters: Sequence[Parameter]) -> None:
        self._device, self._name, self._function, self._parameters = device, name, function, parameters

    def launch(self, threads: int, stream: Stream, *arguments: Any) -> None:
        checked = []
        for position, (argument, parameter) in enumerate(zip(arguments, self._parameters, strict=True)):
            if parameter.is_pointer and not (isinstance(argument, DeviceArray) and argument.dtype == parameter.dtype):
                raise TypeError(f"{self._name}: argument {position} must be a device array of {parameter.label}")
            checked.append(np.uint64(argument.address) if parameter.is_pointer else parameter.dtype.type(argument))
        self._device.launch(self._function, -(-threads // THREADS), THREADS, checked, stream)


class Kernel(_Launcher):
    """One of the files in kernels/."""

    def __init__(
        self, device: Device, name: str, constants: dict[str, int | float], records: Records | None = None
    ) -> None:
        source, types = kernel_source(name, constants, records), {**C_TYPES, **(records or {})}
        parameters = [Parameter(c_type, types[c_type], pointer) for c_type, pointer in kernel_parameters(source, name)]
        super().__init__(device, name, device.compile(source, name), parameters)


class PythonKernel(_Launcher):
    """A function that numba-cuda compiles."""

    def __init__(self, device: Device, function: Callable[..., None], parameters: Sequence[Parameter]) -> None:
        super().__init__(device, function.__name__, device.compile_python(function, signature(parameters)), parameters)


def signature(parameters: Sequence[Parameter]) -> tuple[Any, ...]:
    types = [numba.from_dtype(parameter.dtype) for parameter in parameters]
    return tuple(numba.types.CPointer(t) if p.is_pointer else t for t, p in zip(types, parameters, strict=True))
