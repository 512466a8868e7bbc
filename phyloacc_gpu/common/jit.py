"""The decorators that own Numba's options."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.types import unliteral

from phyloacc_gpu.common.code_cache import DispatcherCache
from phyloacc_gpu.common.linking import UnlinkedCompiler

Record = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

signed = cast(Callable[[Any], int], np.int64)
"""In compiled code, `int` leaves an unsigned number unsigned, and its mix with a signed one can be a float."""

# Without reference counts (_nrt), passing arrays costs no atomic operations, and allocation fails to compile.
_ALLOCATION_FREE = {"error_model": "numpy", "_nrt": False}
_INTERNAL = {
    "pipeline_class": UnlinkedCompiler,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    **_ALLOCATION_FREE,
}


def _cached(dispatcher: Any) -> Any:
    dispatcher._cache = DispatcherCache(dispatcher.py_func)
    return dispatcher


def _internal(function: Callable[..., Any], **options: Any) -> Any:
    """Numba would compile it again for each constant that a caller passes."""
    dispatcher = numba.njit(function, **_INTERNAL | options)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, keywords: template(tuple(map(unliteral, types)), keywords)
    return dispatcher


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled code that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, _cached(numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)))


def parallel_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """An entry point whose `prange` loops use Numba's threads."""
    return cast(Function, _cached(numba.njit(function, nogil=True, error_model="numpy", parallel=True)))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Allocation-free code that only other compiled code may call."""
    return cast(Function, _internal(function))


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for code that makes arrays."""
    return cast(Function, _internal(function, _nrt=True))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for helpers so small or hot that the call would cost more than the work."""
    return cast(Function, _internal(function, forceinline=True))


def expanded[Function: Callable[..., Any]](function: Function) -> Function:
    """Pasted into its caller before typing: the only way to return a tuple that holds records."""
    return cast(Function, numba.njit(function, inline="always", **_INTERNAL))
