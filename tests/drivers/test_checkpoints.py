"""A locus that is stopped half way carries on from there, to the undisturbed result."""

import contextlib
import dataclasses
import functools

import numpy as np
import pytest

from phyloacc_gpu.common.journal import journals_in
from phyloacc_gpu.drivers import checkpoints, threaded
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from tests.support.problems import assert_same_results, collected, fit, make_tasks
from tests.support.runs import assert_same_run, example_job

ON_THREADS = functools.partial(threaded.fit_on_threads, threads=1)
NEVER = 10**9


class Stopper:
    """Counts the calls of a function, and stops the run in place of every `period`-th."""

    def __init__(self, monkeypatch, owner, name, period):
        self.made, self._tried, function = 0, 0, getattr(owner, name)

        def call(*arguments):
            self._tried += 1
            if self._tried % period == 0:
                raise KeyboardInterrupt
            self.made += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, call)


def opened(folder):
    return contextlib.closing(Checkpoints(folder, "job", journals_in(folder), lambda _: True))


def until_done(driver, tasks, folder):
    """Each attempt has nothing but what is on disk, as a new process would. Returns the fits, and the attempts."""
    results = []
    for attempts in range(1, 300):
        done = [index for indices, _ in results for index in indices]
        left = [task.part(np.flatnonzero(~np.isin(task.indices, done))) for task in tasks]
        with opened(folder) as kept, contextlib.suppress(KeyboardInterrupt):
            for result in driver([task._replace(checkpoints=kept) for task in left if len(task.keys)]):
                results.append(result)
                kept.forget(result[0])
            return collected(results), attempts
    pytest.fail("the attempts do not get any further")


@pytest.fixture
def round_by_round(monkeypatch):
    monkeypatch.setattr(threaded, "STRETCH", dict.fromkeys(threaded.STRETCH, 1))


@pytest.mark.parametrize(
    ("mode", "settings"),
    [("gt", {"max_effort": 3}), ("gt", {"evidence_se": 1, "max_effort": 1}), ("st", {"min_effort": 1.2})],
)
def test_no_round_is_lost_or_changed_on_the_cpu(tmp_path, monkeypatch, mode, settings):
    problem = synthetic_problem(5, mode)
    loci = synthetic_loci(problem, 11, 60)[10:]
    expected = fit(problem, loci, **settings)
    monkeypatch.setattr(threaded, "STRETCH", {mode: 1})
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    with monkeypatch.context() as patch:
        whole = Stopper(patch, threaded, "fit_loci", NEVER)
        fit(problem, loci, **settings)

    stopper = Stopper(monkeypatch, threaded, "fit_loci", 2)
    found, attempts = until_done(ON_THREADS, make_tasks(problem, loci, **settings), tmp_path)
    assert_same_results(found, expected)
    assert stopper.made == whole.made == attempts > 10
    assert len(journals_in(tmp_path)) <= 2


def test_a_locus_in_the_middle_of_a_batch_is_taken_up(tmp_path, monkeypatch, round_by_round):
    problem = synthetic_problem(5, "gt")
    loci = synthetic_loci(problem, 5, 60)
    (task,) = make_tasks(problem, loci)
    with monkeypatch.context() as patch:
        whole, expected = Stopper(patch, threaded, "fit_loci", NEVER), fit(problem, loci, threads=1)
    with monkeypatch.context() as patch, opened(tmp_path) as kept, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "INTERVAL", 0)
        Stopper(patch, threaded, "fit_loci", 8)
        list(ON_THREADS([task.part([1])._replace(checkpoints=kept)]))
    rest = Stopper(monkeypatch, threaded, "fit_loci", NEVER)
    assert_same_results(until_done(ON_THREADS, [task], tmp_path)[0], expected)
    assert rest.made == whole.made - 7


def test_a_journal_stays_while_it_holds_the_latest_snapshot_of_an_unfinished_locus(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", -1)
    with opened(tmp_path) as kept:
        for key, snapshot in ((1, b"waits"), (2, b"old"), (3, b"done"), (2, b"new")):
            kept.write(key, snapshot)
        kept.forget(np.array([3]))
        kept.write(2, b"cut off")
    paths = journals_in(tmp_path)
    assert len(paths) == 3
    paths[-1].write_bytes(paths[-1].read_bytes()[:-1])
    with opened(tmp_path) as kept:
        assert [kept.read(key) for key in (1, 2, 3)] == [b"waits", b"new", None]


@pytest.mark.parametrize("shards", [1, 2])
def test_a_run_takes_up_its_checkpoints_however_it_is_cut_up_next(tmp_path, monkeypatch, round_by_round, shards):
    with monkeypatch.context() as patch:
        whole = Stopper(patch, threaded, "fit_loci", NEVER)
        undisturbed, job = run(example_job(tmp_path / "whole", ["L1"])), example_job(tmp_path / "cut", ["L1"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "INTERVAL", 0)
        Stopper(patch, threaded, "fit_loci", 4)
        run(job)
    rest = Stopper(monkeypatch, threaded, "fit_loci", NEVER)
    for shard in range(shards):
        run(dataclasses.replace(job, shard=shard, shards=shards))
    assert rest.made == whole.made - 3
    assert_same_run(job.out, undisturbed)
