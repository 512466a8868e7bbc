"""Choosing where a run's likelihoods are computed."""

import functools
import itertools
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numba

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.likelihood.comparison import TOLERANCE, disagreement
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.likelihood.device import CupyDevice, Device, NoDeviceError
from phyloacc_gpu.model.locus import Locus, site_patterns
from phyloacc_gpu.pipeline.lockstep import fit_in_lockstep
from phyloacc_gpu.pipeline.task import Results, Task
from phyloacc_gpu.pipeline.threaded import fit_on_threads
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)

BACKENDS = ("auto", "cpu", "cuda")
CHECKED_LOCI = 4


def usable_cores() -> int:
    """Those that a scheduler or a container left to this process."""
    return numba.config.NUMBA_DEFAULT_NUM_THREADS


def choose_device(backend: str) -> Device | None:
    """None stands for the CPU."""
    if backend == "cpu":
        log.info("Backend: cpu")
        return None
    try:
        device = CupyDevice()
    except NoDeviceError as error:
        if backend == "cuda":
            raise InputError(f"backend=cuda: {error}. Mend that, or use backend=cpu.") from error
        log.info("Backend: cpu (%s)", error)
        return None
    log.info("Backend: cuda, on %s", device.name)
    return device


@dataclass(frozen=True)
class Engine:
    """Where loci are fitted. Without devices, on the CPU."""

    devices: tuple[Device, ...]
    threads: int

    @property
    def name(self) -> str:
        return ", ".join(device.name for device in self.devices) or "cpu"


def choose_engine(backend: str, threads: int) -> Engine:
    device = choose_device(backend)
    return Engine((device,) if device else (), threads)


def fit_on(engine: Engine, tasks: Iterable[Task]) -> Results:
    """Tasks are drawn on the caller's thread, as room becomes free. Close the generator to stop early."""
    if not engine.devices:
        yield from fit_on_threads(tasks, engine.threads)
        return
    for factory, group in itertools.groupby(tasks, lambda task: task.factory):
        yield from _fit_on_gpu(engine.devices[0], factory, {task.key: task.locus for task in group}, engine.threads)


def _fit_on_gpu(device: Device, factory: ChainFactory, loci: Mapping[int, Locus], threads: int) -> Results:
    problem, backend = factory.problem, functools.partial(CudaScorer, device)
    few = [site_patterns(locus.bases, factory.settings.site_blocks) for locus in list(loci.values())[:CHECKED_LOCI]]
    difference = disagreement(backend, CpuScorer, problem.substitution, problem.compositions, few)
    if difference > TOLERANCE:
        raise InputError(
            f"{device.name} and the CPU disagree on the likelihoods of the first loci, by {difference:.2g} of their "
            "size. Use backend=cpu, and report the output of 'phyloacc-gpu doctor'."
        )
    return fit_in_lockstep(factory, loci, threads, backend)
