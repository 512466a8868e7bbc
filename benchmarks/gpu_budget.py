"""What a locus asks of a GPU, of the bus and of the cores, and the speeds that each of them allows. It needs no GPU.

The counts come from the compiler, and from fitting loci on the tests' emulated device. The cores' time is measured,
and so is Python's, in a pool too small to show the copying of results.
The limits are rough. That of the surveys counts scoring alone, and no wait for memory. That of the tours assumes that
every move runs each of the kernel's instructions once, and that a warp waits CYCLES_AN_INSTRUCTION for each. As many
warps take turns as fit a multiprocessor, if the pools hold that many chains.
"""

import argparse
import collections
import ctypes
import re
import struct
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.bundles import mapped
from phyloacc_gpu.common.launcher import THREADS, WARP, Program, callee_of, kernel_source
from phyloacc_gpu.common.python_kernels import cubin_of
from phyloacc_gpu.drivers import gpu, rounds
from phyloacc_gpu.drivers.cores import own_desk
from phyloacc_gpu.drivers.pool import TOUR, Slots, carry_on
from phyloacc_gpu.drivers.surveys import Layout, Surveys
from phyloacc_gpu.drivers.task import Task, task_of
from phyloacc_gpu.drivers.threaded import fit_on_threads
from phyloacc_gpu.drivers.timing import genome_like_loci
from phyloacc_gpu.drivers.tours import TOUR_BLOCKS, Tours, tour_declarations
from phyloacc_gpu.likelihood.cuda import ROW
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.synthetic import synthetic_problem
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings
from tests.support.emulated_device import QUICK, EmulatedDevice

FILES = "pruning", "survey"
CORES = 16
MULTIPROCESSORS, CYCLES_A_SECOND, SCHEDULERS, DEVICE_BYTES = 132, 1.7e9, 4, 80 * 10**9
"""Of an H100."""
CYCLES_AN_INSTRUCTION = 10
INSTRUCTION_BYTES = 16
INSTRUCTIONS_A_ROW = 65
"""Of joins, in the machine code of scoring."""
BUS_BYTES_A_SECOND = 25e9
"""About what PCIe 4 carries in one direction."""


class Compiled(NamedTuple):
    """`stretches` has the PTX instructions between one jump and the next."""

    registers: int
    spilled_bytes: int
    stretches: list[list[str]]


def compiled_kernels(file: str, layout: Layout, architecture: str = "sm_90") -> dict[str, Compiled]:
    from cuda.bindings import nvrtc

    source = kernel_source(file, layout.constants(), layout.records())
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    bodies = {text.split("(")[0]: text for text in ptx.decode().split(".entry ")[1:]}
    reports = re.findall(r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?(\d+) registers", log.decode(), re.S)
    return {name: Compiled(int(used), int(spilled), _stretches(bodies[name])) for name, spilled, used in reports}


def _stretches(ptx: str) -> list[list[str]]:
    return [re.findall(r"^\s*([^.\s].*);$", part, re.MULTILINE) for part in re.split(r"\bbra\b.*|\$L_\w+:", ptx)]


def tour_instructions(layout: Layout) -> int:
    """The machine instructions of the whole kernel, with the sampler's step linked in."""
    from phyloacc_gpu.drivers.device_step import take_step  # needs numba-cuda

    constants, records = tour_declarations(layout)
    source = kernel_source("tours", constants, records)
    cubin = cubin_of(source, callee_of(source, take_step, records), (9, 0))
    # In ELF, 64 bytes describe each section. Flag 4 marks those with instructions.
    (first,), (count,) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<H", cubin, 60)
    sections = struct.iter_unpack("<8xQ16xQ24x", cubin[first : first + 64 * count])
    return sum(size for flags, size in sections if flags & 4) // INSTRUCTION_BYTES


class Meter:
    """Stands in for the cores, and adds up what the loci of one pool cost."""

    def __init__(self) -> None:
        self.sums: collections.defaultdict[str, float] = collections.defaultdict(float)

    def share(self, work: Callable[[], None], cores: int) -> None:
        self.sums["seconds"] += _seconds(work)

    def fit_alone(self, task: Task, begun: bytes) -> None:
        raise AssertionError("no locus leaves the GPU here")

    def _count_joins(self, program: Program, jobs: NDArray[np.void], layout: Layout) -> None:
        """From the lists that kernels/repeats.cuh has made. Each draw goes through its tree's."""
        program.stream.synchronize()
        joins = np.ctypeslib.as_array(
            (ctypes.c_uint64 * program.arrays["joins"].size).from_address(program.arrays["joins"].address)
        )
        steps, sites = joins.view(np.uint16).reshape(-1, ROW, 4).T[2:]
        ends = np.flatnonzero(steps[0] == layout.capacity.nodes)
        for first in jobs["first_row"]:
            end = ends[ends.searchsorted(first)]
            self.sums["rows"] += WIDTH * ROW / WARP * (end - first)
            self.sums["joins"] += WIDTH * np.count_nonzero(sites[:, first:end])

    def fit(self, device: Any, task: Task, gpu_sampler: str) -> None:
        surveys = Surveys(device, Layout(task.sampler, len(task.keys)))
        pool, launch, run_tours, copy, wait = surveys.pool, Program.launch, Tours.run, device.copy, device.wait
        loci = rounds.Rounds(surveys, gpu_sampler, self, 1)  # type: ignore[arg-type]
        mapped(_touched, pool)

        def counted_launch(program: Program, name: str, threads: int, **numbers: int) -> None:
            self.sums[name] += threads / WARP
            if name == "score_draws":
                jobs = pool.jobs.draw_jobs[: threads // (WIDTH * ROW)]
                self.sums["emulating"] += _seconds(lambda: self._count_joins(program, jobs, surveys.layout))
            if name != "tour_chains":
                launch(program, name, threads, **numbers)

        def tours_on_a_core(tours: Tours, slots: Slots, quorum: float) -> None:
            """It makes the same moves, far sooner than the emulator."""
            run_tours(tours, slots, quorum)
            cores, nodes = pool.states.chains.core[slots], surveys.layout.capacity.nodes
            self.sums["moves"] += (cores["tours_left"] * (cores["extra_moves"] + nodes)).sum()
            bench = own_desk(task.sampler, int(pool.spans["block_starts"][slots, -1].max())).boxed_bench
            taken = np.zeros(1, np.int64)
            self.sums["emulating"] += _seconds(lambda: carry_on(surveys.shared, bench, slots, taken, TOUR))

        def counted_copy(target: int, source: int, size: int, stream: Any) -> None:
            self.sums["bytes while full"] += size * (live == len(task.keys))
            copy(target, source, size, stream)

        def timed_wait(stream: Any) -> None:
            self.sums["emulating"] += _seconds(lambda: wait(stream))

        with (
            mock.patch.object(Program, "launch", counted_launch),
            mock.patch.object(Tours, "run", tours_on_a_core),
            mock.patch.object(device, "copy", counted_copy),
            mock.patch.object(device, "wait", timed_wait),
            mock.patch.object(rounds, "HANDOVER_EFFORT", task.sampler.settings.max_effort + 1),
        ):
            loci.admit(task, 0)
            while live := len(loci.live):
                self.sums["all seconds"] += _seconds(lambda: list(loci.run_round()))
                self.sums["rounds"] += live
                self.sums["rounds while full"] += live * (live == len(task.keys))
                self.sums["rounds of the pool"] += 1
        # Empty slots travel too, but a real pool fills them.
        self.sums["bytes"] = self.sums["bytes while full"] * self.sums["rounds"] / self.sums["rounds while full"]


def _touched(array: NDArray[Any]) -> NDArray[Any]:
    """The first write to a page is slow, and a real pool serves many loci after it."""
    array[...] = array.copy()
    return array


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def budget(device: Any, tips: int, mode: str, gpu_sampler: str, loci: int) -> Iterable[str]:
    sampler = Sampler(synthetic_problem(tips, mode), Settings(), 1)
    task = task_of(sampler, genome_like_loci(synthetic_problem(tips, "gt"), loci))
    kernels = {name: each for file in FILES for name, each in compiled_kernels(file, Layout(sampler, 1)).items()}
    Meter().fit(device, task.part([np.diff(task.loci.starts).argmax()]), gpu_sampler)  # compiling is not timed
    list(fit_on_threads([task.part([0])], 1))
    before = _seconds(lambda: list(fit_on_threads([task], 1)))  # and again after, since a shared core's speed drifts
    (meter := Meter()).fit(device, task, gpu_sampler)
    each = collections.defaultdict(float, {name: total / loci for name, total in meter.sums.items()})
    on_cpu = (before + _seconds(lambda: list(fit_on_threads([task], 1)))) / 2 / loci

    yield f"\n## {mode}, {tips} tips, {gpu_sampler} sampler\n"
    yield "| Kernel | Registers | Spilled bytes | Longest stretch of PTX | Warps a locus |\n|---|---|---|---|---|"
    for name, kernel in kernels.items():
        longest = max(map(len, kernel.stretches))
        yield f"| {name} | {kernel.registers} | {kernel.spilled_bytes} | {longest} | {each[name]:,.0f} |"
    python = (each["all seconds"] - each["seconds"] - each["emulating"]) / each["rounds of the pool"]
    yield f"\nA locus takes {each['rounds']:.0f} rounds. Python takes {1e3 * python:.1f} ms for a round of its pool."
    on_host, on_device = rounds.bytes_a_slot(sampler, gpu_sampler)
    under_way = min(gpu.HOST_BYTES // on_host, int(gpu.DEVICE_SHARE * DEVICE_BYTES) // on_device)
    under_way = min(under_way, gpu.POOLS_A_DEVICE * gpu.MAX_SLOTS)
    yield f"It needs {on_host / 1e6:.1f} MB on the host and {on_device / 1e6:.1f} MB on the device: {under_way:,} fit."
    yield f"In scoring, {each['joins'] / each['rows']:.0f} of {WARP} lanes have a join."
    matrix = max(map(len, kernels["score_draws"].stretches))
    scoring = each["rows"] * INSTRUCTIONS_A_ROW + each["score_draws"] * (2 * tips - 1) / ROW * matrix
    gpu_work, cycles = f"{scoring / 1e6:.0f} million instructions of scoring", scoring / SCHEDULERS
    if each["moves"]:
        instructions = tour_instructions(Layout(sampler, 1))
        yield f"It makes {each['moves']:,.0f} moves. Their kernel has {instructions:,} instructions, most for one lane."
        gpu_work += f" and {each['moves'] * instructions / 1e6:.0f} million of tours"
        warps = min(TOUR_BLOCKS * THREADS // WARP, under_way * sampler.settings.replicates / MULTIPROCESSORS)
        cycles += each["moves"] * instructions * CYCLES_AN_INSTRUCTION / warps
    limits = {
        f"{CORES} cores, at {1e3 * each['seconds']:.2f} ms a locus": CORES / each["seconds"],
        f"the bus, at {each['bytes'] / 1e6:.1f} MB a locus": BUS_BYTES_A_SECOND / each["bytes"],
        f"the GPU, at {gpu_work} a locus": MULTIPROCESSORS * CYCLES_A_SECOND / cycles,
    }
    # A pool waits for each in turn, and for Python, which serves one pool at a time.
    python *= each["rounds"] * gpu.POOLS_A_DEVICE / under_way
    limits[f"Python, at {1e6 * python:.0f} microseconds a locus"] = 1 / python
    limits[f"{gpu.POOLS_A_DEVICE} pools"] = gpu.POOLS_A_DEVICE / sum(1 / speed for speed in limits.values())
    yield f"The CPU alone takes {1e3 * on_cpu:.2f} ms a locus: {CORES / on_cpu:,.0f} a second on {CORES} cores."
    for name, speed in sorted(limits.items(), key=lambda item: item[1]):
        yield f"- Limit of {name}: {speed:,.0f} loci a second, or {speed * on_cpu / CORES:.1f} times the CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--loci", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for mode, gpu_sampler in (("st", "host"), ("gt", "host"), ("gt", "device")):
            device = EmulatedDevice(Path(folder), flags=QUICK)
            for line in budget(device, arguments.tips, mode, gpu_sampler, arguments.loci):
                print(line, flush=True)


if __name__ == "__main__":
    main()
