"""The one loader and the one launcher of CUDA kernels."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from phyloacc_gpu.common.device import Device, DeviceArray, Stream
from phyloacc_gpu.common.python_kernels import Callee
from phyloacc_gpu.common.resources import resource_folder

THREADS, WARP = 128, 32
C_TYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype("?"),
    "signed char": np.dtype("i1"),
    "unsigned char": np.dtype("u1"),
    "short": np.dtype("i2"),
    "unsigned short": np.dtype("u2"),
    "int": np.dtype("i4"),
    "unsigned": np.dtype("u4"),
    "long long": np.dtype("i8"),
    "unsigned long long": np.dtype("u8"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}
WIDEST_LOAD = 16
"""In bytes. One instruction loads so many, if they are aligned."""

Records = Mapping[str, np.dtype[Any]]
"""The structs that a kernel uses, by name. One that another holds comes before it."""
Definitions = Mapping[str, int | float | NDArray[Any]]
ArraySizes = Mapping[str, tuple[int, DTypeLike]]


class Parameter(NamedTuple):
    name: str
    label: str
    dtype: np.dtype[Any]
    is_pointer: bool


def kernel_source(file: str, constants: Definitions, records: Records | None = None) -> str:
    """One whole text, since CuPy's cache does not notice changes to included files."""
    folder, types = resource_folder("kernels"), dict(C_TYPES)
    lines = [_definition(*item) for item in {**constants, "THREADS": THREADS}.items()]
    for name, dtype in (records or {}).items():
        alignment = f"alignas({WIDEST_LOAD}) " * (dtype.itemsize % WIDEST_LOAD == 0)
        lines += [f"struct {alignment}{name} {_members(dtype, types)};"]
        lines += [f'static_assert(sizeof({name}) == {dtype.itemsize}, "{name}");']
        types[name] = dtype
    text = (folder / f"{file}.cu").read_text()
    return "\n".join([*lines, re.sub(r'#include "(.+)"', lambda match: (folder / match[1]).read_text(), text)])


def _definition(name: str, value: int | float | NDArray[Any]) -> str:
    if isinstance(value, np.ndarray):
        entries = ", ".join(map(repr, value.ravel().tolist()))
        return f"__constant__ {_c_type(value.dtype, C_TYPES)} {name}[] = {{{entries}}};"
    return f"constexpr {type(value).__name__} {name} = {value!r};"


def _c_type(dtype: np.dtype[Any], types: Records) -> str:
    return next((name for name, known in types.items() if known == dtype), None) or f"struct {_members(dtype, types)}"


def _members(dtype: np.dtype[Any], types: Records) -> str:
    """An aligned dtype has C's layout."""
    members = [
        f"{_c_type(dtype[name].base, types)} {name}{''.join(f'[{size}]' for size in dtype[name].shape)};"
        for name in dtype.names or ()
    ]
    return f"{{ {' '.join(members)} }}"


def kernel_names(source: str) -> list[str]:
    return re.findall(r"__global__ void (?:__launch_bounds__\(.*\)\s+)?(\w+)\(", source)


def _parameters(source: str, name: str, types: Records) -> Iterable[Parameter]:
    """Those of the first declaration."""
    for text in re.split(rf"\b{name}\(", source)[1].split(")")[0].split(","):
        *words, own = re.sub(r"const |__restrict__|\*", "", text).split()
        yield Parameter(own, " ".join(words), types[" ".join(words)], "*" in text)


def callee_of(source: str, function: Callable[..., Any], records: Records) -> Callee:
    """The source declares a function of the same name, which returns an int."""
    kinds = [
        numba.types.CPointer(numba.from_dtype(each.dtype)) if each.is_pointer else numba.from_dtype(each.dtype)
        for each in _parameters(source, function.__name__, {**C_TYPES, **records})
    ]
    return Callee(function, numba.int32(*kinds))


class Kernel:
    """A kernel in kernels/, from the file of its name unless another is given. It may call one Python function.

    CUDA takes any bytes for any parameter, so every launch is checked against the kernel's own declaration.
    """

    def __init__(
        self,
        device: Device,
        name: str,
        constants: Definitions,
        records: Records | None = None,
        file: str = "",
        calls: Callable[..., Any] | None = None,
    ) -> None:
        source, self._device, self._name = kernel_source(file or name, constants, records), device, name
        self.parameters = list(_parameters(source, name, {**C_TYPES, **(records or {})}))
        self._block = WARP if re.search(rf"__launch_bounds__\(WARP\)\s+{name}\(", source) else THREADS
        self._function = device.compile(source, name, callee_of(source, calls, records or {}) if calls else None)

    def launch(self, threads: int, stream: Stream, *arguments: Any) -> None:
        checked = []
        for position, (argument, parameter) in enumerate(zip(arguments, self.parameters, strict=True)):
            if parameter.is_pointer and not (isinstance(argument, DeviceArray) and argument.dtype == parameter.dtype):
                raise TypeError(f"{self._name}: argument {position} must be a device array of {parameter.label}")
            checked.append(np.uint64(argument.address) if parameter.is_pointer else parameter.dtype.type(argument))
        if threads:
            self._device.launch(self._function, -(-int(threads) // self._block), self._block, checked, stream)


class Program:
    """Kernels and arrays, on a stream of their own. A kernel gets the arrays that its parameters name."""

    def __init__(self, device: Device, sizes: ArraySizes) -> None:
        self.device, self.stream = device, device.new_stream()
        self.arrays: dict[str, DeviceArray] = {}
        self.kernels: dict[str, Kernel] = {}
        self._in_transit: list[NDArray[Any]] = []
        self.allocate(sizes)

    def allocate(self, sizes: ArraySizes) -> None:
        self.arrays |= {name: DeviceArray(self.device, size, dtype) for name, (size, dtype) in sizes.items()}

    def compile(
        self, file: str, constants: Definitions, records: Records, calls: Callable[..., Any] | None = None
    ) -> None:
        for name in kernel_names(kernel_source(file, {})):
            self.kernels[name] = Kernel(self.device, name, constants, records, file, calls)

    def launch(self, name: str, threads: int, **numbers: int) -> None:
        kernel, known = self.kernels[name], self.arrays | numbers
        kernel.launch(threads, self.stream, *(known[parameter.name] for parameter in kernel.parameters))

    def upload(self, **arrays: NDArray[Any]) -> None:
        for name, array in arrays.items():
            self.upload_at(name, array, 0)

    def upload_at(self, name: str, array: NDArray[Any], start: int) -> None:
        self._in_transit.append(array)
        self.arrays[name].upload(array, self.stream, start)

    def download(self, **arrays: NDArray[Any]) -> None:
        """They hold their values after `wait`."""
        for name, array in arrays.items():
            self.arrays[name].download(array, self.stream)

    def wait(self) -> None:
        self.device.wait(self.stream)
        self._in_transit.clear()


def bytes_of(sizes: ArraySizes) -> int:
    return sum(size * np.dtype(dtype).itemsize for size, dtype in sizes.values())
