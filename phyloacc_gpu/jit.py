"""The decorators that own Numba's options."""

import contextlib
import hashlib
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


def _cache_folder() -> str:
    """A folder per version of the source, since Numba misses edits to a callee in another file."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("phyloacc-gpu")
    return str(Path(root) / digest.hexdigest()[:16])


_CACHE_FOLDER = _cache_folder()


def _cached(dispatcher: Any) -> Any:
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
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
