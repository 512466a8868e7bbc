"""The benchmarks' own logic."""

import sys

import pytest

from benchmarks import gpu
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
