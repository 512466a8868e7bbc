"""Where a process's CPU time goes: under the interpreter's lock, in a thread that works alone, or in pools of threads.

Linux's profiling timer interrupts the thread that is running, and a compiled handler counts what that thread is doing.
A handler in Python would only ever run in the main thread.
"""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from phyloacc_gpu.common.arrays import Doubles

_INTERVAL = 1e-3


def _c_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, ctypes.CDLL(None)))


class CpuMeter:
    def __init__(self) -> None:
        holds_lock = _c_function("PyGILState_Check", ctypes.c_int)
        marked = _c_function("pthread_getspecific", ctypes.c_size_t, ctypes.c_uint)
        add_to = _c_function("eventfd_write", ctypes.c_int, ctypes.c_int, ctypes.c_uint64)
        self._libc, self._mark = ctypes.CDLL(None), ctypes.c_uint()
        self._libc.pthread_key_create(ctypes.byref(self._mark), None)
        # Counters of the kernel's, to which threads can add at once.
        self._counters = counters = tuple(os.eventfd(0, os.EFD_NONBLOCK) for _ in range(3))
        self._totals, mark = np.zeros(3), self._mark.value

        def count(_: int) -> None:
            add_to(counters[0 if holds_lock() else 1 if marked(mark) else 2], 1)

        self._handler = numba.cfunc("void(intc)")(count)
        self._libc.signal(signal.SIGPROF, self._handler.ctypes)
        self.mark_alone()

    def mark_alone(self) -> None:
        """The calling thread is not one of a pool."""
        self._libc.pthread_setspecific(self._mark, ctypes.c_void_p(1))

    def _ticks(self) -> Doubles:
        for kind, counter in enumerate(self._counters):
            with contextlib.suppress(BlockingIOError):  # it is at 0
                self._totals[kind] += os.eventfd_read(counter)
        return self._totals.copy()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        signal.setitimer(signal.ITIMER_PROF, _INTERVAL, _INTERVAL)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    @contextlib.contextmanager
    def adding_to(self, seconds: Doubles) -> Iterator[None]:
        """Those with the lock, those without it in a thread that is alone, and the others."""
        ticks, began = self._ticks(), time.process_time()
        yield
        ticks = self._ticks() - ticks
        seconds += (time.process_time() - began) * ticks / max(ticks.sum(), 1)
