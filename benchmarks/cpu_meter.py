"""Where a process's CPU time goes: under the interpreter's lock, in a thread that works alone, or in pools of threads.

Linux's profiling timer interrupts the thread that is running, and a handler in C counts what that thread is doing.
"""

import contextlib
import ctypes
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from phyloacc_gpu.common.arrays import Doubles

_INTERVAL = 1e-3
_HANDLER = """
#include <signal.h>
int PyGILState_Check(void);
long ticks[3];
static __thread int is_alone __attribute__((tls_model("initial-exec")));
static void count(int number) { __sync_fetch_and_add(ticks + (PyGILState_Check() ? 0 : is_alone ? 1 : 2), 1); }
void mark_alone(void) { is_alone = 1; }
void install(void) { signal(SIGPROF, count); }
"""


class CpuMeter:
    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/meter.so"
            subprocess.run(["g++", "-shared", "-fPIC", "-xc", "-", "-o", path], input=_HANDLER.encode(), check=True)
            self._library = ctypes.CDLL(path)
        self._ticks = np.ctypeslib.as_array((ctypes.c_long * 3).in_dll(self._library, "ticks"))
        self._library.install()
        self.mark_alone()

    def mark_alone(self) -> None:
        """The calling thread is not one of a pool."""
        self._library.mark_alone()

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
        ticks, began = self._ticks.copy(), time.process_time()
        yield
        ticks = self._ticks - ticks
        seconds += (time.process_time() - began) * ticks / max(ticks.sum(), 1)
