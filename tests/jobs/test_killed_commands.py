"""The commands other than `run` carry on after a kill."""

import os
import shutil
import signal

import numpy as np
import pytest

from phyloacc_gpu import open_results
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.jobs import calibrate as calibrating
from phyloacc_gpu.jobs.options import SimulateOptions, SummarizeOptions
from phyloacc_gpu.jobs.simulate import simulate
from phyloacc_gpu.jobs.summarize import summarize
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.theta.job import write_thetas
from phyloacc_gpu.theta.options import ThetaOptions
from tests.support.problems import fits_at
from tests.support.runs import (
    EXAMPLE,
    assert_same_run,
    call,
    datasets,
    in_child,
    killed_before_each_change,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

FILES = {"model": EXAMPLE / "neutral.mod", "coalescent_tree": EXAMPLE / "coalescent.tre"}
LOCUS = {"alignment": EXAMPLE / "loci.fa", "bed": EXAMPLE / "loci.bed", "ids": ["L0"]}
SHORT_COMMANDS = {
    "simulate": lambda out, **more: simulate(SimulateOptions(**FILES, loci=2, sites=5, out=out, **more)),
    "summarize": lambda out, **more: summarize(
        SummarizeOptions(**FILES, **LOCUS, trial_seconds=0, cache=out.with_name("cache"), out=out, **more)
    ),
    "theta": lambda out, **more: write_thetas(ThetaOptions(**FILES, out=out, **more)),
}


@pytest.mark.parametrize("command", SHORT_COMMANDS)
def test_a_killed_short_command_carries_on_and_another_is_refused(tmp_path, command):
    def contents(out):
        return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}

    work = SHORT_COMMANDS[command]
    work(tmp_path / "expected")
    expected = contents(tmp_path / "expected")
    for out in killed_before_each_change(work, tmp_path):
        if contents(out).keys() & expected.keys():
            with pytest.raises(InputError, match="overwrite=true"):
                work(out, seed=2)
        work(out)
        assert contents(out) == expected


def test_a_killed_export_leaves_no_draft_and_no_old_file_that_passes_for_new(tmp_path, undisturbed):
    def contents(root):
        return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def replace(root):
        lax.export("bed", root)
        strict.export("bed", root, overwrite=True)

    with open_results(undisturbed) as lax, open_results(undisturbed, Cutoffs(log_bf1=1000)) as strict:
        expected = contents(strict.export("bed", tmp_path / "expected"))
        for root in killed_before_each_change(replace, tmp_path):
            try:
                strict.export("bed", root)
            except InputError as error:
                assert "another cutoffs" in str(error)
                strict.export("bed", root, overwrite=True)
            assert contents(root) == expected


def test_a_killed_calibration_fits_only_the_twins_that_are_left(tmp_path, undisturbed, monkeypatch):
    def calibrate(out, *more):
        call("calibrate", f"out={out}", "null_loci=9", "power.loci=1", "power.rates=2", "backend=cpu", *more)

    def calibrate_until_killed():
        def dying(engine, tasks):
            for indices, fits in fit_on(engine, tasks):
                if (is_kept := np.isin(indices, kept)).any():
                    yield indices[is_kept], fits_at(fits, is_kept)
            os.kill(os.getpid(), signal.SIGKILL)

        calibrating.fit_on = dying
        calibrate(out)

    def noted(task):
        keys.extend(task.indices.tolist())
        return task

    fit_on, kept, keys = calibrating.fit_on, [0, 1, 4, 5, 11], []
    calibrate(expected := shutil.copytree(undisturbed, tmp_path / "expected"))
    out = shutil.copytree(undisturbed, tmp_path / "out")
    in_child(calibrate_until_killed).join()
    with pytest.raises(SystemExit, match="another seed"):
        calibrate(out, "seed=2")

    monkeypatch.setattr(calibrating, "fit_on", lambda on, tasks: fit_on(on, map(noted, tasks)))
    calibrate(out)
    assert sorted(kept + keys) == list(range(12))
    np.testing.assert_equal(datasets(out / "calibration.h5"), datasets(expected / "calibration.h5"))
    assert_same_run(out, expected)
