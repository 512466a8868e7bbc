"""A locus that is stopped half way carries on from there, to the undisturbed result."""

import contextlib
import dataclasses
import functools
import itertools
from types import SimpleNamespace

import pytest

from phyloacc_gpu.common.journal import journals_in
from phyloacc_gpu.drivers import batch, checkpoints, lockstep, threaded
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS, Engine, fit_on
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.drivers.pools import HostPool
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler import schedule
from phyloacc_gpu.sampler.precision import WALK_ERROR
from tests.support.problems import assert_same_results, fit, make_tasks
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


def attempt(driver, tasks, folder, found):
    """As a new process would, with nothing but what is on disk."""
    with opened(folder) as kept, contextlib.suppress(KeyboardInterrupt):
        found.update(driver([task._replace(checkpoints=kept) for task in tasks if task.key not in found]))


def until_done(driver, tasks, folder):
    found = {}
    for attempts in range(1, 300):
        attempt(driver, tasks, folder, found)
        if len(found) == len(tasks):
            return found, attempts
    pytest.fail("the attempts do not get any further")


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_no_step_is_lost_or_changed_on_the_cpu(tmp_path, monkeypatch, mode):
    problem = synthetic_problem(8, mode)
    loci = synthetic_loci(problem, 11, 150)[10:]
    (expected,) = fit(problem, loci, min_effort=3)
    monkeypatch.setattr(threaded, "STRETCH", 1_500_000)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    with monkeypatch.context() as patch:
        whole = Stopper(patch, threaded, "run_steps", NEVER)
        fit(problem, loci, min_effort=3)

    stopper = Stopper(monkeypatch, threaded, "run_steps", 2)
    found, attempts = until_done(ON_THREADS, make_tasks(problem, loci, min_effort=3), tmp_path)
    assert_same_results(found[0], expected)
    assert stopper.made == whole.made == attempts > 40
    assert len(journals_in(tmp_path)) <= 2


def test_a_locus_carries_on_while_its_trapped_models_are_bracketed(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "MIN_ASCENTS", NEVER)
    monkeypatch.setattr(schedule, "PATIENCE", 1)
    problem, effort = synthetic_problem(4, "gt"), {"min_effort": 4, "max_effort": 4}
    loci = synthetic_loci(problem, 1, 50)
    (expected,) = fit(problem, loci, **effort)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    Stopper(monkeypatch, threaded, "run_steps", 4)
    found, attempts = until_done(ON_THREADS, make_tasks(problem, loci, **effort), tmp_path)
    assert_same_results(found[0], expected)
    assert expected.evidence.log_evidence_se.min() >= WALK_ERROR
    assert attempts > 15


@pytest.mark.parametrize("sampler", GPU_SAMPLERS)
def test_loci_carry_on_in_a_gpus_batches_and_after_they_left_them(make_device, tmp_path, monkeypatch, sampler):
    monkeypatch.setattr(lockstep, "BATCHES_A_DEVICE", 1)
    monkeypatch.setattr(lockstep, "MAX_SLOTS", 2)
    monkeypatch.setattr(batch, "HANDOVER_EFFORT", 0.3)
    problem = synthetic_problem(4, "gt")
    tasks = make_tasks(problem, synthetic_loci(problem, 3, 30), site_blocks=2)
    driver = functools.partial(fit_on, Engine((make_device(),), 1, sampler))
    with monkeypatch.context() as patch:
        whole = Stopper(patch, batch.Batch, "tend", NEVER)
        expected = dict(driver(tasks))

    monkeypatch.setattr(lockstep, "time", SimpleNamespace(monotonic=itertools.count().__next__))  # a second a turn
    monkeypatch.setattr(checkpoints, "INTERVAL", whole.made // 40)
    Stopper(monkeypatch, batch.Batch, "tend", whole.made // 7)
    found, attempts = until_done(driver, tasks, tmp_path)
    assert attempts >= 7
    for key, result in expected.items():
        assert_same_results(found[key], result)


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_one_driver_takes_up_what_the_other_left(tmp_path, monkeypatch, mode):
    problem = synthetic_problem(6, mode)
    loci = synthetic_loci(problem, 1, 70)
    (expected,), tasks = fit(problem, loci, max_effort=1), make_tasks(problem, loci, max_effort=1)
    station = functools.partial(lockstep.Station, functools.partial(HostPool, CpuScorer), lambda kind: 1)
    monkeypatch.setattr(threaded, "STRETCH", 500_000)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    Stopper(monkeypatch, threaded, "run_steps", 3)
    Stopper(monkeypatch, batch.Batch, "tend", 23)

    def in_turns(tasks):
        yield from (ON_THREADS(tasks) if next(turns) % 2 else lockstep.fit_in_lockstep([station()], tasks, 1))

    turns = itertools.count()
    found, attempts = until_done(in_turns, tasks, tmp_path)
    assert attempts > 10
    assert_same_results(found[0], expected)


def test_a_journal_stays_while_it_holds_the_latest_snapshot_of_an_unfinished_locus(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", -1)
    with opened(tmp_path) as kept:
        for key, snapshot in ((1, b"waits"), (2, b"old"), (3, b"done"), (2, b"new")):
            kept.write(key, snapshot)
        kept.forget(3)
        kept.write(2, b"cut off")
    paths = journals_in(tmp_path)
    assert len(paths) == 3
    paths[-1].write_bytes(paths[-1].read_bytes()[:-1])
    with opened(tmp_path) as kept:
        assert [kept.read(key) for key in (1, 2, 3)] == [b"waits", b"new", None]


@pytest.mark.parametrize("shards", [1, 2])
def test_a_run_takes_up_its_checkpoints_however_it_is_cut_up_next(tmp_path, monkeypatch, shards):
    with monkeypatch.context() as patch:
        whole = Stopper(patch, threaded, "run_steps", NEVER)
        undisturbed, job = run(example_job(tmp_path / "whole", ["L1"])), example_job(tmp_path / "cut", ["L1"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "INTERVAL", 0)
        Stopper(patch, threaded, "run_steps", 4)
        run(job)
    rest = Stopper(monkeypatch, threaded, "run_steps", NEVER)
    for shard in range(shards):
        run(dataclasses.replace(job, shard=shard, shards=shards))
    assert rest.made == whole.made - 3
    assert_same_run(job.out, undisturbed)
