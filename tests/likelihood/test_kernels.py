"""The CUDA path as far as it goes without a GPU: compiled by NVRTC, and executed on the CPU."""

import re
import sys

import numpy as np
import pytest

from phyloacc_gpu.common.device import DeviceArray
from phyloacc_gpu.common.launcher import Kernel, kernel_source
from phyloacc_gpu.common.resources import resource_folder
from phyloacc_gpu.likelihood.cuda import KERNELS, RECORDS, kernel_constants
from phyloacc_gpu.likelihood.interface import EDGE, REQUEST


def test_every_kernel_file_is_used():
    names = {path.stem for path in resource_folder("kernels").glob("*.cu")}
    assert {name for name in names if not name.startswith("network_")} == set(KERNELS)


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("tips", [2, 43, 10_000])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_without_spills(name, tips, architecture):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(
        kernel_source(name, kernel_constants(tips), RECORDS).encode(), b"kernel.cu", 0, [], []
    )
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    assert re.findall(r"(\d+) bytes spill", log.decode()) == ["0", "0"]


def test_records_have_the_same_offsets_in_cuda_and_numpy(make_device):
    assertions = [
        f"static_assert(__builtin_offsetof({record}, {field}) == {RECORDS[record].fields[field][1]});"
        for record in ("Edge", "Request", "Spectrum")
        for field in RECORDS[record].names
    ]
    device = make_device(edit=lambda source: "\n".join([source, *assertions]))
    assert Kernel(device, "traversal", kernel_constants(3), RECORDS)


def test_the_launcher_refuses_what_a_kernel_does_not_declare(make_device):
    device = make_device()
    kernel, stream = Kernel(device, "traversal", kernel_constants(3), RECORDS), device.new_stream()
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
