"""Choosing where a run's likelihoods are computed, and where its chains live."""

import functools
import importlib.util
import itertools
import logging
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hardware import choose_devices
from phyloacc_gpu.drivers.lockstep import BATCHES_A_DEVICE, Station, fit_in_lockstep
from phyloacc_gpu.drivers.pools import HostPool, Kind
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.drivers.threaded import fit_on_threads
from phyloacc_gpu.likelihood.comparison import TOLERANCE, disagreement
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.sampler.fit import LocusResult

log = logging.getLogger(__name__)

GPU_SAMPLERS = ("host", "device")
CHECKED_LOCI = 4
HOST_BYTES = 2**29
"""For all the chains of the host sampler."""

DEVICE_SHARE = 0.8
"""Of the memory that is free at the start."""


@dataclass(frozen=True)
class Engine:
    """Where loci are fitted. Without devices, on the CPU."""

    devices: tuple[Device, ...]
    threads: int
    gpu_sampler: str = "host"

    @property
    def name(self) -> str:
        return ", ".join(device.name for device in self.devices) or "cpu"


def choose_engine(backend: str, threads: int, gpu_sampler: str = "host") -> Engine:
    engine = Engine(choose_devices(backend), threads, gpu_sampler)
    if not engine.devices:
        return engine
    if gpu_sampler == "device" and not has_device_sampler():
        raise InputError("gpu_sampler=device needs numba-cuda, which comes with the extras [cuda12] and [cuda13].")
    log.info("Backend: cuda, on %s, with the %s sampler", engine.name, gpu_sampler)
    return engine


def has_device_sampler() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def fit_on(engine: Engine, tasks: Iterable[Task]) -> Generator[tuple[int, LocusResult], None, None]:
    """Tasks are drawn on the caller's thread, as room becomes free. Close the generator to stop early."""
    if not engine.devices:
        yield from fit_on_threads(tasks, engine.threads)
        return
    tasks = iter(tasks)
    first = list(itertools.islice(tasks, CHECKED_LOCI))
    for device, task in itertools.product(engine.devices, first):
        _require_agreement(device, task)
    stations = [_station(device, engine) for device in engine.devices]
    yield from fit_in_lockstep(stations, itertools.chain(first, tasks), engine.threads)


def _station(device: Device, engine: Engine) -> Station:
    device_bytes = int(DEVICE_SHARE * device.free_bytes()) // BATCHES_A_DEVICE
    host_bytes = HOST_BYTES // BATCHES_A_DEVICE // len(engine.devices)

    def slots(kind: Kind) -> int:
        scorer, chains = CudaScorer.device_bytes(kind.capacity(1)), kind.chain_bytes()
        if engine.gpu_sampler == "device":
            return device_bytes // (scorer + chains)
        return min(device_bytes // scorer, host_bytes // chains)

    if engine.gpu_sampler == "device":
        from phyloacc_gpu.drivers.resident import DevicePool  # needs numba-cuda

        return Station(functools.partial(DevicePool, device), slots)
    return Station(functools.partial(HostPool, functools.partial(CudaScorer, device)), slots)


def _require_agreement(device: Device, task: Task) -> None:
    problem, patterns = task.factory.problem, site_patterns(task.locus.bases, task.factory.settings.site_blocks)
    backend = functools.partial(CudaScorer, device)
    difference = disagreement(backend, CpuScorer, problem.substitution, problem.compositions, [patterns])
    if difference > TOLERANCE:
        raise InputError(
            f"{device.name} and the CPU disagree on the likelihoods of the first loci, by {difference:.2g} of their "
            "size. Use backend=cpu, and report the output of 'phyloacc-gpu doctor'."
        )
