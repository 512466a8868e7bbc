"""The decorators that own Numba's options."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

# Without reference counts (_nrt), passing arrays costs no atomic operations, and allocation fails to compile.
_ALLOCATION_FREE = {"error_model": "numpy", "_nrt": False}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_ALLOCATION_FREE}


@functools.cache
def _source(module: str) -> str:
    """Empty for a package, and for a name that is no module."""
    path = Path(__file__).parent.parent / f"{module.replace('.', '/')}.py"
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@functools.cache
def _imports(module: str) -> list[str]:
    statements = re.findall(r"^from (phyloacc_gpu[\w.]*) import (\([^)]*\)|.*)", _source(module), re.MULTILINE)
    submodules = [f"{source}.{name}" for source, names in statements for name in re.findall(r"\w+", names)]
    return [source for source, _ in statements] + submodules


def cache_folder(module: str) -> Path:
    """A folder per version of a module and of all that it imports, since Numba misses edits to another file."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found and _source(name):
            found.add(name)
            waiting += _imports(name)
    digest = hashlib.sha256("".join(map(_source, sorted(found))).encode())
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("phyloacc-gpu")) / digest.hexdigest()[:16]


def _cached(dispatcher: Any) -> Any:
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder(dispatcher.py_func.__module__))
    with contextlib.suppress(RuntimeError):  # no writable folder: compile on every start
        dispatcher.enable_caching()
    config.CACHE_DIR = users_folder
    return dispatcher


def entry_point(function: Function) -> Function:
    """Compiled code that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, _cached(numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)))


def parallel_entry_point(function: Function) -> Function:
    """An entry point whose `prange` loops use Numba's threads."""
    return cast(Function, _cached(numba.njit(function, nogil=True, error_model="numpy", parallel=True)))


def compiled(function: Function) -> Function:
    """Allocation-free code that only other compiled code may call."""
    return cast(Function, numba.njit(function, **_INTERNAL))


def inlined(function: Function) -> Function:
    """Like `compiled`, for helpers so small or hot that the call would cost more than the work."""
    return cast(Function, numba.njit(function, forceinline=True, **_INTERNAL))


def expanded(function: Function) -> Function:
    """Pasted into its caller before typing: the only way to return a tuple that holds records."""
    return cast(Function, numba.njit(function, inline="always", **_INTERNAL))
