"""Python functions as CUDA kernels, through numba-cuda. Compiling needs no GPU."""

import contextlib
import importlib.metadata
import re
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from phyloacc_gpu.jit import cache_folder

Capability = tuple[int, int]


def targeting(capability: Capability) -> contextlib.AbstractContextManager[Any]:
    """For nested calls, numba-cuda asks its own current device, which need not be ours and need not exist."""
    from unittest import mock

    device = SimpleNamespace(compute_capability=capability)
    return mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device)


def cubin_of(function: Callable[..., None], signature: Any, capability: Capability) -> bytes:
    """Its kernel has the function's name. It is cached beside the CPU's code, where that can be written."""
    versions = "-".join(map(importlib.metadata.version, ("numba-cuda", "cuda-bindings")))
    path = cache_folder(function.__module__) / f"{function.__name__}-{capability[0]}.{capability[1]}-{versions}.cubin"
    with contextlib.suppress(OSError):
        return path.read_bytes()
    cubin = _compile(function, signature, capability)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(cubin)
        partial.replace(path)
    return cubin


def _compile(function: Callable[..., None], signature: Any, capability: Capability) -> bytes:
    from cuda.core import Program, ProgramOptions
    from numba.cuda import compile_ptx

    with targeting(capability):
        ptx = compile_ptx(function, signature, cc=capability)[0]
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    options = ProgramOptions(arch=f"sm_{capability[0]}{capability[1]}")
    return bytes(Program(ptx.replace(mangled, function.__name__), "ptx", options).compile("cubin").code)
