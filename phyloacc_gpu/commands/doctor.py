"""`phyloacc-gpu doctor`."""

import functools
import platform
import sys
from collections.abc import Iterator

import llvmlite.binding
import numba
from omegaconf import DictConfig

from phyloacc_gpu import __version__
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.likelihood.device import Device
from phyloacc_gpu.pipeline.backends import BACKENDS, choose_device, usable_cores
from phyloacc_gpu.pipeline.checks import Check, check_likelihoods, check_sampler


def main(config: DictConfig) -> None:
    options = Options(config)
    backend = options.choice("backend", BACKENDS)
    options.refuse_unread()
    features = llvmlite.binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "basic")
    print(f"phyloacc-gpu {__version__}, Python {platform.python_version()}, Numba {numba.__version__}")
    print(f"CPU: {llvmlite.binding.get_host_cpu_name()}, {usable_cores()} cores, {vectors} vectors")
    device = choose_device(backend)
    print(f"GPU: {device.name if device else 'none in use, so the cuda backend is not checked'}")

    failures = 0
    for name, check in _checks(device):
        failures += not check.passed
        verdict = "ok" if check.passed else "FAILED"
        print(f"{verdict:7}{name:5}{check.subject}: {check.deviation:.2g} (limit {check.limit:g})", flush=True)
    if failures:
        sys.exit(f"Error: {failures} checks failed. Do not use the backend that failed, and report this output.")


def _checks(device: Device | None) -> Iterator[tuple[str, Check]]:
    yield from (("cpu", check) for check in check_likelihoods(CpuScorer))
    if device:
        checks = list(check_likelihoods(functools.partial(CudaScorer, device)))
        yield from (("cuda", check) for check in checks)
        if all(check.passed for check in checks):  # on wrong likelihoods, the sampler might run to its cap
            yield "cuda", check_sampler(device, tips=8, loci=8)
