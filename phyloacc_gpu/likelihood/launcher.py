"""The one loader and the one launcher of CUDA kernels."""

import re
from typing import Any

import numpy as np

from phyloacc_gpu.likelihood.device import Device, DeviceArray, Stream
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST
from phyloacc_gpu.model.substitution import SPECTRUM
from phyloacc_gpu.resources import resource_folder

THREADS = 128
BASES = np.dtype([("probabilities", "f4", 4)])
C_TYPES = {
    "Edge": EDGE,
    "Request": REQUEST,
    "Spectrum": SPECTRUM,
    "Bases": BASES,
    "unsigned char": np.dtype("u1"),
    "unsigned short": np.dtype("u2"),
    "int": np.dtype("i4"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}


def kernel_source(name: str, constants: dict[str, int | float]) -> str:
    """One whole text, since CuPy's cache does not notice changes to included files.

    The compiler checks each record's size against its NumPy twin.
    """
    folder = resource_folder("kernels")
    lines = [f"constexpr {type(value).__name__} {key} = {value!r};" for key, value in constants.items()]
    lines += [f"constexpr int THREADS = {THREADS};", (folder / "records.cuh").read_text()]
    lines += [f'static_assert(sizeof({key}) == {dtype.itemsize}, "{key}");' for key, dtype in C_TYPES.items()]
    return "\n".join([*lines, (folder / f"{name}.cu").read_text()])


def kernel_parameters(source: str, name: str) -> list[tuple[str, bool]]:
    """Each parameter's C type, and whether it is a pointer."""
    declarations = source.split(f"__global__ void {name}(")[1].split(")")[0].split(",")
    return [(" ".join(re.sub(r"const |__restrict__|\*", "", text).split()[:-1]), "*" in text) for text in declarations]


class Kernel:
    """CUDA takes any bytes for any parameter, so every launch is checked against the kernel's own declaration."""

    def __init__(self, device: Device, name: str, constants: dict[str, int | float]) -> None:
        source = kernel_source(name, constants)
        self._device, self._name = device, name
        self._parameters = kernel_parameters(source, name)
        self._function = device.compile(source, name)

    def launch(self, threads: int, stream: Stream, *arguments: Any) -> None:
        checked = []
        for position, (argument, (c_type, is_pointer)) in enumerate(zip(arguments, self._parameters, strict=True)):
            dtype = C_TYPES[c_type]
            if is_pointer and not (isinstance(argument, DeviceArray) and argument.dtype == dtype):
                raise TypeError(f"{self._name}: argument {position} must be a device array of {c_type}")
            checked.append(np.uint64(argument.address) if is_pointer else dtype.type(argument))
        self._device.launch(self._function, -(-threads // THREADS), THREADS, checked, stream)
