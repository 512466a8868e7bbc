"""The benchmarks' own logic."""

import re
import sys

import pytest

from benchmarks import gpu, gpu_budget
from benchmarks.timed_run import cost_of_run
from phyloacc_gpu.model.synthetic import synthetic_problem


def test_a_timed_run_is_of_the_checkout_that_was_named(tmp_path):
    (tmp_path / "phyloacc_gpu").mkdir()
    (tmp_path / "phyloacc_gpu" / "__init__.py").touch()
    (tmp_path / "phyloacc_gpu" / "__main__.py").write_text("import sys, time\ntime.sleep(float(sys.argv[2]))")
    assert cost_of_run(tmp_path, ["0.2"]).wall >= 0.2
    assert cost_of_run(tmp_path, ["600"], limit=0.2) is None
    with pytest.raises(SystemExit, match="could not convert"):
        cost_of_run(tmp_path, ["soon"])


@pytest.mark.parametrize(("shape", "depth"), [("ladder", 32), ("balanced", 6)])
def test_the_shapes_of_trees(shape, depth):
    species = synthetic_problem(33, "st", shape=shape).species
    depths = {species.root: 0}
    for branch in reversed(range(species.root)):
        depths[branch] = depths[species.parents[branch]] + 1
    assert max(depths.values()) == depth


def test_a_stage_that_fails_hangs_or_is_missing_does_not_pass():
    python = sys.executable, "-c"
    assert gpu.run_stage((*python, "pass"), 600) == "ok"
    assert gpu.run_stage((*python, "raise SystemExit(1)"), 600) == "FAILED"
    assert gpu.run_stage((*python, "import time; time.sleep(600)"), 0.1) == "OUT OF TIME"
    assert gpu.run_stage(("no-such-program",), 600).startswith("NOT RUN")


@pytest.mark.parametrize(("speeds", "passes"), [((3, 9, 1, 2, 5), True), ((3, 9, 2, 1, 5), False)])
def test_the_benchmark_fails_if_a_gpu_is_slower_than_the_cpu(monkeypatch, speeds, passes):
    remaining = iter((3, 9, 1, 2, 5, *speeds))
    monkeypatch.setattr(gpu, "choose_engine", lambda *_: None)
    monkeypatch.setattr(gpu, "loci_a_second", lambda *_: next(remaining))
    assert all(check.passed for check in gpu.speeds()) == passes


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
def test_the_gpus_budget_counts_a_warp_for_four_scored_draws(make_device):
    text = "\n".join(gpu_budget.budget(make_device(), 5, "st", "host", 1))
    warps = {row[0]: int(row[1].replace(",", "")) for row in re.findall(r"\| (\w+) .* ([\d,]+) \|\n", text)}
    assert warps["score_draws"] == pytest.approx(8 * warps["draw_states"], abs=4)
    assert warps["score_draws"] > warps["tabulate"] > warps["place_knots"] > 0
    assert text.count("Limit of") == 5
