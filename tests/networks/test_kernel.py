"""The sum over triples as far as it goes without a GPU: compiled by NVRTC, and executed on the CPU."""

import re
import sys

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.launcher import kernel_source
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.pseudo import PseudoLikelihood, cuda
from phyloacc_gpu.networks.search.kernel_check import kernel_disagreement
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import simulate_markers
from tests.support.searches import FIVE, QUICK, all_trees, landscape


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_the_kernel_without_spills(architecture):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(kernel_source(cuda.KERNEL, {}).encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert set(re.findall(r"(\d+) bytes spill", log.decode())) == {"0"}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("model", [MarkerModel(), MarkerModel(0.3, polymorphic_only=True)])
def test_the_kernel_gives_the_cpus_scores_and_slopes(make_device, model, backwards):
    markers, device = simulate_markers(FIVE, model, 1, 1000, 1), make_device(backwards=backwards)
    present = np.random.default_rng(1).random(markers.ones.shape) < 0.9
    cpu = PseudoLikelihood(Markers(markers.species, markers.sampled * present, markers.ones * present), model)
    networks = [FIVE, *(tree.network for tree in all_trees())]  # more than one launch holds
    found = cuda.CudaFoldedLikelihood(cpu.tables, model, 5, device).gradients(networks)
    for gradient, expected in zip(found, cpu.folded.gradients(networks), strict=True):
        assert gradient.loglik == pytest.approx(expected.loglik, rel=1e-13)
        assert np.hstack(gradient[1:3]) == pytest.approx(np.hstack(expected[1:3]), rel=1e-9, abs=1e-6)
    assert not device.wrote_out_of_bounds()


def test_the_doctors_check_passes_the_kernel_and_fails_a_wrong_one(make_device):
    assert kernel_disagreement(make_device(), 13, 5) < cuda.TOLERANCE
    assert kernel_disagreement(make_device(edit=lambda text: text.replace("- n_a / only_a", "")), 6, 2) > cuda.TOLERANCE


def test_a_search_on_the_kernel_agrees_and_a_wrong_kernel_is_refused(make_device):
    markers, settings = simulate_markers(FIVE, MarkerModel(), 1, 5000, 1), SearchSettings("pseudo", **QUICK)
    found, expected = (search_networks(markers, MarkerModel(), settings, 1, device) for device in (make_device(), None))
    assert found.best[0].loglik == pytest.approx(expected.best[0].loglik, abs=0.01)
    with pytest.raises(InputError, match="disagree"):
        landscape(MarkerModel(), device=make_device(edit=lambda source: source.replace("- n_a / only_a", "")))
