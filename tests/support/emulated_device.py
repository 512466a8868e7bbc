"""A device that runs the real .cu sources on the CPU."""

import collections
import ctypes
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from phyloacc_gpu.common.launcher import kernel_names
from tests.support.retargeted_code import host_object

HEADER = Path(__file__).with_name("cuda_on_cpu.h")
GUARD_BYTES, POISON = 256, 0xFF
FLAGS = "-std=c++17", "-fPIC", "-shared", "-Wl,--no-undefined", "-U_FORTIFY_SOURCE", "-fno-gnu-unique", "-Wl,-Bsymbolic"
CHECKING = "-O1", "-fsanitize=bounds,alignment", "-fsanitize-undefined-trap-on-error"
QUICK = "-O3", "-march=native", "-fno-math-errno"
ONE_AT_A_TIME = threading.Lock()


class DeferredStream:
    """Does nothing until it is synchronised, so that a missing wait shows as a wrong result."""

    def __init__(self):
        self.queue = []

    def synchronize(self):
        queue, self.queue = self.queue, []
        with ONE_AT_A_TIME:
            for work in queue:
                work()


class EmulatedDevice:
    name, index, is_exclusive = "emulated GPU", 0, False

    def __init__(self, folder, backwards=False, edit=lambda source: source, largest_allocation=2**40, flags=CHECKING):
        self.folder, self.backwards, self.edit, self.flags = folder, backwards, edit, (*FLAGS, *flags)
        self.largest_allocation, self.allocations, self.launches = largest_allocation, [], collections.Counter()

    def free_bytes(self):
        return 2**30

    def allocate(self, size):
        """Poisoned, so that reading what was never written gives NaN or a wild index."""
        if size > self.largest_allocation:
            raise MemoryError
        memory = np.full(size + 3 * GUARD_BYTES, POISON, np.uint8)
        start = GUARD_BYTES + -memory.ctypes.data % GUARD_BYTES
        self.allocations.append((memory[:start], memory[start + size :]))
        return SimpleNamespace(ptr=memory.ctypes.data + start)

    def wrote_out_of_bounds(self):
        return any((guard != POISON).any() for guards in self.allocations for guard in guards)

    def pinned(self, array):
        return array.copy()

    def new_stream(self):
        return DeferredStream()

    def wait(self, stream):
        stream.synchronize()

    def copy(self, target, source, size, stream):
        stream.queue.append(lambda: ctypes.memmove(target, source, size))

    def compile(self, source, name, callee=None):
        waits = str("_sync" in source).lower()
        text = HEADER.read_text() + self.edit(source)
        for each in kernel_names(source):
            text += f"""
            extern "C" bool launch_{each}(unsigned blocks, unsigned threads, void** arguments, bool backwards) {{
                return emulator::launch({each}, blocks, threads, arguments, {waits}, backwards);
            }}"""
        library = self.folder / f"{hash(text)}.so"
        with ONE_AT_A_TIME:
            if not library.exists():
                objects = [library.with_suffix(".o")] if callee else []
                for path in objects:
                    path.write_bytes(host_object(callee))
                command = ["g++", *self.flags, *objects, "-xc++", "-", "-o", library]
                subprocess.run(command, input=text.encode(), check=True)
        function = ctypes.CDLL(str(library))[f"launch_{name}"]
        function.restype = ctypes.c_bool
        return function

    def launch(self, function, blocks, threads, arguments, stream):
        self.launches[function.__name__.removeprefix("launch_")] += 1
        values = [np.array(argument) for argument in arguments]

        def run():
            addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            if not function(blocks, threads, addresses, ctypes.c_bool(self.backwards)):
                raise RuntimeError("some lanes left a warp while others waited for them")

        stream.queue.append(run)
