"""A device that runs the real .cu sources on the CPU."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.support.retargeted_kernel import retargeted_kernel

HEADER = Path(__file__).with_name("cuda_on_cpu.h")
GUARD_BYTES, POISON = 256, 0xFF


class DeferredStream:
    """Does nothing until it is synchronised, so that a missing wait shows as a wrong result."""

    def __init__(self):
        self.queue, self.is_recording = [], False

    def synchronize(self):
        assert not self.is_recording
        queue, self.queue = self.queue, []
        for work in queue:
            work()


class EmulatedDevice:
    name = "emulated GPU"

    def __init__(self, folder, backwards=False, edit=lambda source: source, largest_allocation=2**40):
        self.folder, self.backwards, self.edit = folder, backwards, edit
        self.largest_allocation, self.allocations, self.replays = largest_allocation, [], 0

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

    def copy(self, target, source, size, stream):
        stream.queue.append(lambda: ctypes.memmove(target, source, size))

    def compile(self, source, name):
        shuffles = str("__shfl" in source).lower()
        text = f"""{HEADER.read_text()}{self.edit(source)}
        extern "C" bool launch(unsigned blocks, unsigned threads, void** arguments, bool backwards) {{
            return emulator::launch({name}, blocks, threads, arguments, {shuffles}, backwards);
        }}"""
        library = self.folder / f"{name}{hash(text)}.so"
        if not library.exists():
            flags = ["-std=c++17", "-O2", "-fPIC", "-shared", "-fsanitize=bounds", "-fsanitize-undefined-trap-on-error"]
            subprocess.run(["g++", *flags, "-xc++", "-", "-o", library], input=text.encode(), check=True)
        function = ctypes.CDLL(str(library)).launch
        function.restype = ctypes.c_bool
        return function

    def compile_python(self, function, signature):
        return retargeted_kernel(function, signature)

    def record(self, enqueue, stream):
        """As in CUDA, recording runs nothing, and the graph keeps addresses and not contents."""
        earlier, stream.queue, stream.is_recording = stream.queue, [], True
        enqueue()
        graph, stream.queue, stream.is_recording = stream.queue, earlier, False

        def replay():
            self.replays += 1
            stream.queue.extend(graph)

        return replay

    def launch(self, function, blocks, threads, arguments, stream):
        values = [np.array(argument) for argument in arguments]

        def run():
            addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            if not function(blocks, threads, addresses, ctypes.c_bool(self.backwards)):
                raise RuntimeError("some lanes left a warp while others waited at a shuffle")

        stream.queue.append(run)
