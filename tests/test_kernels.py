"""The CUDA path as far as it goes without a GPU: compiled by NVRTC, and executed on the CPU."""

import functools
import re
import sys

import numpy as np
import pytest
from helpers import assert_same_results, fit, make_tasks

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.likelihood.cuda import KERNELS, CudaScorer, kernel_constants
from phyloacc_gpu.likelihood.device import DeviceArray
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST
from phyloacc_gpu.likelihood.launcher import C_TYPES, Kernel, kernel_source
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.pipeline import lockstep
from phyloacc_gpu.pipeline.backends import Engine, fit_on
from phyloacc_gpu.pipeline.checks import check_sampler
from phyloacc_gpu.resources import resource_folder
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

QUICK = {"max_effort": 1}


def test_every_kernel_file_is_used():
    names = {path.stem for path in resource_folder("kernels").glob("*.cu")}
    assert {name for name in names if not name.startswith("network_")} == set(KERNELS)


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("tips", [2, 43, 10_000])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_without_spills(name, tips, architecture):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(kernel_source(name, kernel_constants(tips)).encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    assert re.findall(r"(\d+) bytes spill", log.decode()) == ["0", "0"]


def test_records_have_the_same_offsets_in_cuda_and_numpy(make_device):
    assertions = [
        f"static_assert(__builtin_offsetof({record}, {field}) == {C_TYPES[record].fields[field][1]});"
        for record in ("Edge", "Request", "Spectrum")
        for field in C_TYPES[record].names
    ]
    device = make_device(edit=lambda source: "\n".join([source, *assertions]))
    assert Kernel(device, "traversal", kernel_constants(3))


def test_the_launcher_refuses_what_a_kernel_does_not_declare(make_device):
    device = make_device()
    kernel, stream = Kernel(device, "traversal", kernel_constants(3)), device.new_stream()
    requests, edges, indices = (DeviceArray(device, 15, dtype) for dtype in (REQUEST, EDGE, np.uint16))
    with pytest.raises(TypeError, match="argument 0 must be a device array of Request"):
        kernel.launch(1, stream, edges, edges, indices, indices, 1)
    with pytest.raises(TypeError, match="argument 2"):
        kernel.launch(1, stream, requests, edges, np.zeros(15, np.uint16), indices, 1)
    with pytest.raises(OverflowError):
        kernel.launch(1, stream, requests, edges, indices, indices, 2**31)
    with pytest.raises(ValueError, match="longer"):
        kernel.launch(1, stream, requests, edges, indices, indices)
    with pytest.raises(TypeError, match="at most 15"):
        indices.upload(np.zeros(16, np.uint16), stream)


@pytest.mark.parametrize(("mode", "blocks"), [("gt", 1), ("st", 1), ("gt", 3)])
def test_lockstep_and_threads_give_identical_results_on_one_backend(mode, blocks, monkeypatch):
    """So rescoring a path equals rescoring the tree, and a refilled slot keeps nothing of its last locus."""
    monkeypatch.setattr(lockstep, "BATCH_BYTES", 1)
    problem = synthetic_problem(6, mode)
    loci = [*synthetic_loci(problem, 2, 30), *synthetic_loci(problem, 3, 70, seed=1)]
    factory = ChainFactory(problem, Settings(site_blocks=blocks, **QUICK), seed=1)
    found = dict(lockstep.fit_in_lockstep(factory, dict(enumerate(loci)), 2, CpuScorer))
    for index, expected in enumerate(fit(problem, loci, site_blocks=blocks, **QUICK)):
        assert_same_results(found[index], expected)


def test_the_real_kernels_drive_the_sampler_to_the_cpus_answer(make_device):
    device = make_device()
    assert check_sampler(device, tips=4, loci=3).passed
    assert not device.wrote_out_of_bounds()


def test_on_the_kernels_a_seed_fixes_the_result_whatever_the_batch(make_device):
    problem = synthetic_problem(4, "st")
    short, long = synthetic_loci(problem, 3, 20), synthetic_loci(problem, 1, 2100)
    factory, backend = ChainFactory(problem, Settings(**QUICK), seed=1), functools.partial(CudaScorer, make_device())
    together = dict(lockstep.fit_in_lockstep(factory, dict(enumerate(short + long)), 2, backend))
    alone = dict(lockstep.fit_in_lockstep(factory, {2: short[2]}, 1, backend))
    assert len(together) == 4
    assert_same_results(alone[2], together[2])


def test_a_gpu_that_disagrees_stops_the_run_before_sampling(make_device):
    problem = synthetic_problem(5, "gt")
    device = make_device(edit=lambda source: source.replace("0.6931471805599453", "0.6931"))
    with pytest.raises(InputError, match="disagree"):
        list(fit_on(Engine((device,), 1), make_tasks(problem, synthetic_loci(problem, 2, 100))))
