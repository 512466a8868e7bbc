"""Python functions as CUDA kernels, through numba-cuda. Compiling needs no GPU."""

import contextlib
import importlib.metadata
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from phyloacc_gpu.common.code_cache import CachedCode

Capability = tuple[int, int]


@contextlib.contextmanager
def targeting(capability: Capability) -> Iterator[None]:
    """For nested calls, numba-cuda asks its own current device, which need not be ours and need not exist."""
    from unittest import mock

    device = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device):
        yield


def cubin_of(function: Callable[..., None], signature: Any, capability: Capability) -> bytes:
    """Its kernel has the function's name."""
    cache = CachedCode(function)
    variant = signature, capability, *map(importlib.metadata.version, ("numba-cuda", "cuda-bindings"))
    if not (cubin := cache.load(variant)):
        cache.save(variant, cubin := _compile(function, signature, capability))
    return cubin


def _compile(function: Callable[..., None], signature: Any, capability: Capability) -> bytes:
    from cuda.core import Program, ProgramOptions
    from numba.cuda import compile_ptx

    with targeting(capability):
        ptx = compile_ptx(function, signature, cc=capability)[0]
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    options = ProgramOptions(arch=f"sm_{capability[0]}{capability[1]}")
    return bytes(Program(ptx.replace(mangled, function.__name__), "ptx", options).compile("cubin").code)
