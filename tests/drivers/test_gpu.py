"""Both GPU samplers as far as they go without a GPU: their real kernels and threads, on the emulated device."""

import dataclasses
import itertools
import sys

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.journal import journals_in
from phyloacc_gpu.common.launcher import bytes_of, callee_of, kernel_source
from phyloacc_gpu.common.python_kernels import cubin_of
from phyloacc_gpu.drivers import checkpoints, gpu, pace, rounds, surveys
from phyloacc_gpu.drivers.agreement import survey_differences
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS, Engine, fit_on
from phyloacc_gpu.drivers.checks import check_sampler
from phyloacc_gpu.drivers.cores import Cores
from phyloacc_gpu.drivers.gpu import fit_on_gpus
from phyloacc_gpu.drivers.tours import tour_declarations, tour_sizes
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings
from tests.support.problems import assert_same_results, collected, fit, fits_at, make_tasks

TIPS = 5
"""Each number of tips, and of blocks, compiles the kernels again."""
QUICK = {"max_effort": 1}


@pytest.fixture
def device(make_device):
    device = make_device()
    yield device
    assert not device.wrote_out_of_bounds()


@pytest.fixture
def left_to_cores(monkeypatch):
    """The index of each locus that a core fits alone, and whether the GPU had begun it."""
    loci, fit_alone = {}, Cores.fit_alone

    def note(self, task, begun=None):
        loci[int(task.indices[0])] = bool(begun)
        fit_alone(self, task, begun)

    monkeypatch.setattr(Cores, "fit_alone", note)
    return loci


def on_gpu(device, tasks, sampler="host", threads=1):
    return collected(fit_on_gpus([device], sampler, tasks, threads))


def assert_same_but_for_rounding(found, expected):
    """Rounding can send a chain down another path, so one locus may differ as another seed would."""
    is_same = (np.abs(found.log_bf - expected.log_bf) < 1e-3).all(axis=1) & (found.effort == expected.effort)
    assert (~is_same).sum() <= 1
    np.testing.assert_allclose(found.state_probability[is_same], expected.state_probability[is_same], atol=0.05)
    np.testing.assert_equal(np.isnan(found.parameters), np.isnan(expected.parameters))


@pytest.mark.parametrize(
    ("mode", "tips", "blocks", "backwards"), [("st", TIPS, 1, False), ("gt", TIPS, 1, True), ("gt", 20, 3, False)]
)
@pytest.mark.parametrize("priors", [Priors(), Priors(reversal=True, deleted_weight=0.1)], ids=["plain", "reversal"])
def test_a_survey_makes_the_cpus_draws(make_device, mode, tips, blocks, backwards, priors):
    """With several blocks of sites, the later surveys score the rungs too."""
    device, problem = (
        make_device(backwards=backwards),
        dataclasses.replace(synthetic_problem(tips, mode), priors=priors),
    )
    loci = synthetic_loci(problem, 3, [2, 300, 70])
    loci[2] = dataclasses.replace(loci[2], deleted=np.arange(tips) < 2)
    (task,) = make_tasks(problem, loci, site_blocks=blocks)
    differences = np.concatenate([survey_differences(device, task, rounds) for rounds in (1, 12)])
    assert np.isinf(differences).mean() < 0.01
    assert differences[np.isfinite(differences)].max() < 2e-3
    assert not device.wrote_out_of_bounds()


@pytest.mark.parametrize(("mode", "sampler"), [("st", "device"), *itertools.product(["gt"], GPU_SAMPLERS)])
def test_a_fit_follows_the_cpus_steps(device, monkeypatch, left_to_cores, mode, sampler):
    """Slots are refilled with loci of other lengths and other tasks, and their patterns are moved to make room."""
    monkeypatch.setattr(gpu, "MAX_SLOTS", 3)
    monkeypatch.setattr(gpu, "POOLS_A_DEVICE", 1)
    monkeypatch.setattr(rounds, "LOCI_A_SHARE", 1)
    monkeypatch.setattr(surveys, "PATTERNS_A_SLOT", 16)
    monkeypatch.setattr(surveys, "MAX_SITES", 200)
    problem = synthetic_problem(TIPS, mode)
    loci = synthetic_loci(problem, 6, [30, 200, 5, 90, 40, 150])
    found = on_gpu(device, make_tasks(problem, loci, batch=2, **QUICK), sampler, threads=2)
    assert_same_but_for_rounding(found, fit(problem, loci, **QUICK))
    assert bool(device.launches["tour_chains"]) == (mode == "gt" and sampler == "device")
    assert not left_to_cores


def test_a_light_cycle_has_no_survey_on_the_gpu_either(device, monkeypatch):
    """The ladder to the prior has rungs that only light cycles reach."""
    sets, run = [], surveys.Surveys.run

    def note(self, slots):
        run(self, slots)
        sets.extend(self.pool.turns["sets"][slots][self.pool.states.chains.core["is_light"][slots]])

    monkeypatch.setattr(surveys.Surveys, "run", note)
    problem, settings = synthetic_problem(TIPS, "gt"), QUICK | {"evidence_se": 1}
    loci = synthetic_loci(problem, 3, 60)
    assert_same_but_for_rounding(on_gpu(device, make_tasks(problem, loci, **settings)), fit(problem, loci, **settings))
    assert sets and not any(sets)


def test_hard_loci_and_long_ones_are_finished_by_a_core(device, monkeypatch, left_to_cores):
    monkeypatch.setattr(rounds, "HANDOVER_EFFORT", 0.3)
    problem = synthetic_problem(TIPS, "gt")
    loci = synthetic_loci(problem, 4, [40, surveys.MAX_SITES + 1, 20, 30])
    found, expected = on_gpu(device, make_tasks(problem, loci, **QUICK)), fit(problem, loci, **QUICK)
    assert left_to_cores == {0: True, 1: False, 2: True, 3: True}
    assert_same_but_for_rounding(found, expected)
    assert_same_results(fits_at(found, 1), fits_at(expected, 1))


@pytest.mark.parametrize("sampler", ["host", "device"])
def test_results_do_not_depend_on_pools_devices_or_memory(device, make_device, monkeypatch, caplog, sampler):
    problem = synthetic_problem(TIPS, "gt")
    tasks = make_tasks(problem, synthetic_loci(problem, 4, 20), **QUICK)
    layout = surveys.Layout(tasks[0].sampler, 2)
    for_two = {**layout.sizes(), **(tour_sizes(layout) if sampler == "device" else {})}
    cramped = make_device(largest_allocation=max(bytes_of({name: for_two[name]}) for name in for_two))
    with caplog.at_level("INFO", "phyloacc_gpu"):
        expected = collected(fit_on(Engine((cramped,), 1, sampler), tasks))
    assert "trying half as many" in caplog.text
    monkeypatch.setattr(gpu, "MAX_SLOTS", 1)
    monkeypatch.setattr(gpu, "POOLS_A_DEVICE", 1)
    other = make_device()
    assert_same_results(collected(fit_on(Engine((device, other), 2, sampler), tasks)), expected)
    assert device.allocations and other.allocations
    assert bool(device.launches["tour_chains"]) == bool(other.launches["tour_chains"]) == (sampler == "device")


def test_tours_that_pause_give_the_same_results(device, monkeypatch):
    problem = synthetic_problem(TIPS, "gt")
    tasks, fits, launches = make_tasks(problem, synthetic_loci(problem, 2, 20), **QUICK), [], []
    for quorum in (1.0, 0.3):
        monkeypatch.setattr(rounds, "QUORUM", quorum)
        fits.append(on_gpu(device, tasks, "device"))
        launches.append(device.launches.pop("tour_chains"))
    assert launches[1] > 2 * launches[0]
    assert_same_results(*fits)


def test_tasks_of_more_samplers_than_pools_are_drawn_only_as_there_is_room(device, monkeypatch):
    monkeypatch.setattr(gpu, "MAX_SLOTS", 1)
    problems = [synthetic_problem(TIPS, "st", seed) for seed in range(3)]
    kinds = [make_tasks(problem, synthetic_loci(problem, 3, 10), batch=1, **QUICK) for problem in problems]
    tasks = [
        task._replace(indices=np.array([key])) for key, task in enumerate(itertools.chain(*zip(*kinds, strict=True)))
    ]
    waiting, found = iter(tasks), []
    for result in fit_on(Engine((device,), 1, "device"), waiting):
        found.append(result)
        assert len(tasks) - waiting.__length_hint__() - len(found) <= 2 * gpu.POOLS_A_DEVICE + 1
    assert_same_but_for_rounding(collected(found), collected(fit_on(Engine((), 1), tasks)))


@pytest.mark.parametrize(("mode", "sampler"), [("st", "host"), ("gt", "device")])
def test_a_stopped_run_carries_on_from_its_checkpoints(device, monkeypatch, tmp_path, mode, sampler):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0.0)
    monkeypatch.setattr(rounds, "CHECKPOINT_SHARE", 1e9)
    monkeypatch.setattr(gpu, "POOLS_A_DEVICE", 1)
    problem = synthetic_problem(TIPS, mode)
    (task,) = make_tasks(problem, synthetic_loci(problem, 2, 30), **QUICK)
    surveyed, survey, last = [], surveys.Surveys.run, [np.inf]

    def count_or_stop(self, slots):
        if len(surveyed) == last[0]:
            raise KeyboardInterrupt
        surveyed.append(slots)
        survey(self, slots)

    monkeypatch.setattr(gpu, "require_agreement", lambda *_: None)
    monkeypatch.setattr(surveys.Surveys, "run", count_or_stop)
    expected, whole = on_gpu(device, [task], sampler), len(surveyed)
    last[0], saved = 2 * whole - 2, checkpoints.Checkpoints(tmp_path, "first", [], bool)
    with pytest.raises(KeyboardInterrupt):
        on_gpu(device, [task._replace(checkpoints=saved)], sampler)
    saved.close()
    last[0], saved = np.inf, checkpoints.Checkpoints(tmp_path, "second", journals_in(tmp_path, "first"), lambda _: True)
    assert_same_results(on_gpu(device, [task._replace(checkpoints=saved)], sampler), expected)
    saved.close()
    assert len(surveyed) == 2 * whole


def test_the_real_kernels_reach_the_answers_of_another_seed(device):
    assert all(check.passed for check in check_sampler(Engine((device,), 1), "gt", TIPS, loci=3))


@pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is installed on Linux only")
def test_the_tours_compile_and_link_for_an_h100():
    from phyloacc_gpu.drivers.device_step import take_step

    constants, records = tour_declarations(surveys.Layout(Sampler(synthetic_problem(TIPS, "gt"), Settings(), 1), 1))
    source = kernel_source("tours", constants, records)
    cubin = cubin_of(source, callee_of(source, take_step, records), (9, 0))
    assert cubin.startswith(b"\x7fELF")
    assert b".text.tour_chains\0" in cubin


@pytest.mark.parametrize(("factor", "warnings"), [(1e9, 1), (1e-9, 0)])
def test_a_gpu_that_holds_the_cores_up_is_named_once(device, monkeypatch, caplog, factor, warnings):
    monkeypatch.setattr(pace, "JUDGED_AFTER", 0.0)
    monkeypatch.setattr(gpu, "MAX_SLOTS", 1)
    measured = pace.Pace._pace_of_a_core
    monkeypatch.setattr(pace.Pace, "_pace_of_a_core", lambda self: factor * measured(self))
    problem = synthetic_problem(TIPS, "st")
    on_gpu(device, make_tasks(problem, synthetic_loci(problem, 3, 10), batch=1, **QUICK))
    assert caplog.text.count("repeat it with backend=cpu") == warnings


def test_a_gpu_without_room_for_one_locus_is_refused(make_device):
    problem = synthetic_problem(TIPS, "st")
    with pytest.raises(InputError, match="no memory left"):
        on_gpu(make_device(largest_allocation=2**14), make_tasks(problem, synthetic_loci(problem, 2, 20)))


@pytest.mark.parametrize(
    ("right", "wrong", "subject"),
    [("0.6931471805599453", "0.6931", "likelihoods"), ("largest + logf(running)", "largest", "draws")],
)
def test_a_gpu_that_disagrees_stops_the_run_before_sampling(device, make_device, right, wrong, subject):
    problem, faulty = synthetic_problem(TIPS, "gt"), make_device(edit=lambda source: source.replace(right, wrong))
    with pytest.raises(InputError, match=f"disagree on the {subject}"):
        next(fit_on(Engine((device, faulty), 1), make_tasks(problem, synthetic_loci(problem, 2, 100))))
