"""The benchmarks' GPU paths, which would otherwise first run when a GPU is at hand."""

import sys

import pytest

from benchmarks import gpu
from benchmarks.dataset import write_dataset
from benchmarks.timed_run import Case, time_run
from phyloacc_gpu.common import hardware
from phyloacc_gpu.drivers import backends
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem


@pytest.mark.parametrize("sampler", backends.GPU_SAMPLERS)
def test_a_timed_run_reports_its_errors_and_its_shares(tmp_path, monkeypatch, make_device, sampler):
    device, problem = make_device(), synthetic_problem(3, "st")
    monkeypatch.setattr(hardware, "visible_devices", lambda: (device,))
    loci = synthetic_loci(problem, 2, 20)
    write_dataset(tmp_path, problem, loci)
    timing = time_run(Case(tmp_path, problem, loci, sampler, 1))
    assert device.replays
    assert timing.capped == 0
    assert 0 < timing.largest_error < 1
    assert timing.shares[1] > 0


def test_a_stage_that_fails_hangs_or_is_missing_does_not_pass():
    python = sys.executable, "-c"
    assert gpu.run_stage((*python, "pass"), 600) == "ok"
    assert gpu.run_stage((*python, "raise SystemExit(1)"), 600) == "FAILED"
    assert gpu.run_stage((*python, "import time; time.sleep(600)"), 0.1) == "OUT OF TIME"
    assert gpu.run_stage(("no-such-program",), 600).startswith("NOT RUN")
