"""A locus that is stopped half way carries on from there, to the undisturbed result."""

import pytest
from helpers import assert_same_results, fit, make_tasks
from runs import assert_same_run, example_job

from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.pipeline import checkpoint, threaded


class Stopper:
    """Counts the stretches of sweeps, and stops the run before every `period`-th."""

    def __init__(self, monkeypatch, period):
        self.stretches, self._calls, self._period, self._run_round = 0, 0, period, threaded.run_round
        monkeypatch.setattr(threaded, "run_round", self)

    def __call__(self, *arguments):
        self._calls += 1
        if self._calls % self._period == 0:
            raise KeyboardInterrupt
        self.stretches += 1
        self._run_round(*arguments)


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_no_sweep_is_lost_or_changed(tmp_path, monkeypatch, mode):
    problem = synthetic_problem(8, mode)
    loci = synthetic_loci(problem, 11, 150)[10:]
    (expected,) = fit(problem, loci, min_effort=3)
    monkeypatch.setattr(threaded, "STRETCH", 29)
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    with monkeypatch.context() as patch:
        whole = Stopper(patch, 10**9)
        fit(problem, loci, min_effort=3)

    stopper, task = Stopper(monkeypatch, 2), make_tasks(problem, loci, min_effort=3)[0]
    for _ in range(whole.stretches - 1):
        with pytest.raises(KeyboardInterrupt):
            list(threaded.fit_on_threads([task._replace(checkpoint=tmp_path / "locus.npz")], 1))
    ((_, found),) = threaded.fit_on_threads([task._replace(checkpoint=tmp_path / "locus.npz")], 1)
    assert_same_results(found, expected)
    assert stopper.stretches == whole.stretches > 40
    assert not list(tmp_path.iterdir())


def test_a_run_keeps_its_checkpoints_with_its_unfinished_work(tmp_path, monkeypatch):
    undisturbed, job = run(example_job(tmp_path / "whole", threads=1)), example_job(tmp_path / "cut", threads=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "INTERVAL", 0)
        Stopper(patch, 4)
        run(job)
    assert list(job.out.glob("unfinished/*/locus-0.npz"))
    assert_same_run(run(job), undisturbed)
    assert not (job.out / "unfinished").exists()
