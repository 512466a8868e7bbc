"""The Python interface."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import phyloacc_gpu
from phyloacc_gpu import CalibrationDesign, CutGamma, Cutoffs, Filters, InputError, Priors, Settings
from tests.support.finished_runs import MODEL, copy_of_example, run_example


def test_the_frame_is_the_table(tmp_path):
    out = copy_of_example(tmp_path)
    with phyloacc_gpu.open_results(str(out)) as results:
        frame, written = results.loci(), pd.read_table(out / "loci.tsv", index_col="locus")
    assert list(frame) == list(written)
    numbers = list(frame.select_dtypes("number"))
    np.testing.assert_allclose(frame[numbers].astype(float), written[numbers], rtol=6e-4)
    with pytest.raises(InputError, match=r"has no results\.h5"):
        phyloacc_gpu.open_results(tmp_path)


def test_a_dataset_comes_whole_or_for_one_locus(tmp_path):
    with phyloacc_gpu.open_results(copy_of_example(tmp_path)) as results:
        assert results.axes("state_probability") == ("locus", "model", "branch", "state")
        np.testing.assert_array_equal(results.array("pattern", "L6"), results.array("pattern")[6])
        assert results.array("status", "L6") == "ok"
        start, end = (results.array(f"alignment_{edge}", "L6") for edge in ("start", "end"))
        np.testing.assert_array_equal(results.array("alignment", "L6"), results.array("alignment")[start:end])
        with pytest.raises(InputError, match="nearest are pattern"):
            results.array("patern")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta_scale": 0}, "theta.scale=0: expected a number"),
        ({"theta_value": float("nan")}, "theta.value=nan"),
        ({"seed": -1}, "seed=-1: expected a whole number"),
        ({"threads": 0}, "threads=0"),
        ({"sampler": Settings(replicates=1)}, "sampler.replicates=1"),
        ({"sampler": Settings(min_effort=300)}, "sampler.min_effort=300: expected a number from 0 to 200"),
        ({"priors": Priors(r1=CutGamma(5, 25, upper=1))}, "scale and not a rate"),
        ({"filters": Filters(gappy_columns=50)}, "filter.gappy_columns=50"),
        ({"cutoffs": Cutoffs(q_value=5)}, "calls.q_value=5"),
        ({"alignment": "absent.fa"}, "absent.fa is not a file"),
    ],
)
def test_a_run_refuses_what_the_command_would(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_example(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_other_functions_keep_the_commands_limits(tmp_path):
    with pytest.raises(InputError, match="accelerated_share=5"):
        phyloacc_gpu.simulate(**MODEL, accelerated_share=5, out=tmp_path)
    with phyloacc_gpu.open_results(copy_of_example(tmp_path)) as results:
        with pytest.raises(InputError, match="null_loci=-5"):
            results.calibrate(CalibrationDesign(null_loci=-5))
        with pytest.raises(InputError, match="draws=0"):
            results.trace("L6", draws=0)


def test_numpys_numbers_are_numbers(tmp_path):
    ours, plain = (
        phyloacc_gpu.simulate(**MODEL, loci=two, seed=two, out=tmp_path / type(two).__name__)
        for two in (np.int64(2), 2)
    )
    assert ours.alignment.read_text() == plain.alignment.read_text()


def test_the_package_loads_nothing_until_asked_and_never_hydra(tmp_path):
    script = f"""
import sys, phyloacc_gpu
assert "numpy" not in sys.modules
assert all(getattr(phyloacc_gpu, name) for name in dir(phyloacc_gpu))
phyloacc_gpu.open_results({str(copy_of_example(tmp_path))!r}).report(overwrite=True)
assert not {{"hydra", "omegaconf", "pandas", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
