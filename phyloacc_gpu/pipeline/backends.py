"""Choosing where a run's likelihoods are computed."""

import functools
import logging
from collections.abc import Iterator, Mapping

import numba

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.likelihood.comparison import TOLERANCE, disagreement
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.likelihood.device import CupyDevice, Device, NoDeviceError
from phyloacc_gpu.model.locus import Locus, site_patterns
from phyloacc_gpu.pipeline.lockstep import fit_in_lockstep
from phyloacc_gpu.pipeline.threaded import fit_on_threads
from phyloacc_gpu.sampler.fit import LocusResult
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


def fit_on(
    device: Device | None, factory: ChainFactory, loci: Mapping[int, Locus], threads: int
) -> Iterator[tuple[int, LocusResult]]:
    if device is None or not loci:
        return fit_on_threads(factory, loci, threads)
    problem, backend = factory.problem, functools.partial(CudaScorer, device)
    few = [site_patterns(locus.bases, factory.settings.site_blocks) for locus in list(loci.values())[:CHECKED_LOCI]]
    difference = disagreement(backend, CpuScorer, problem.substitution, problem.compositions, few)
    if difference > TOLERANCE:
        raise InputError(
            f"{device.name} and the CPU disagree on the likelihoods of the first loci, by {difference:.2g} of their "
            "size. Use backend=cpu, and report the output of 'phyloacc-gpu doctor'."
        )
    return fit_in_lockstep(factory, loci, threads, backend)
