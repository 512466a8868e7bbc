"""Compiling a kernel for a real GPU, which needs none."""

import re


def spilled_bytes(source, architecture):
    """Every count of spilled bytes in the compiler's log."""
    from cuda.bindings import nvrtc

    flags = [flag.encode() for flag in (f"-arch={architecture}", "-std=c++17", "--ptxas-options=-v")]
    program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])[1]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return {int(count) for count in re.findall(r"(\d+) bytes spill", log.decode())}
