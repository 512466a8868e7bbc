"""Both GPU samplers as far as they go without a GPU: their real kernels and schedules, on the emulated device."""

import functools
import sys

import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.launcher import signature
from phyloacc_gpu.common.python_kernels import cubin_of
from phyloacc_gpu.drivers import batch, lockstep
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS, Engine, fit_on
from phyloacc_gpu.drivers.checks import check_sampler
from phyloacc_gpu.drivers.pools import HostPool
from phyloacc_gpu.drivers.threaded import Workers
from phyloacc_gpu.likelihood.cpu import CpuScorer
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from tests.support.problems import assert_same_results, fit, make_tasks

QUICK = {"max_effort": 1}
ONE_SLOT_ON_THE_CPU = functools.partial(lockstep.Station, functools.partial(HostPool, CpuScorer), lambda kind: 1)


@pytest.fixture
def handovers(monkeypatch):
    """The keys of the loci that move to the CPU."""
    keys, submit = [], Workers.submit

    def note(self, task, begun=None):
        keys.extend([task.key] * bool(begun))
        submit(self, task, begun)

    monkeypatch.setattr(Workers, "submit", note)
    return keys


@pytest.mark.parametrize(("mode", "blocks"), [("gt", 1), ("st", 1), ("gt", 3)])
def test_lockstep_and_threads_give_identical_results_on_one_backend(mode, blocks):
    """So rescoring a path equals rescoring the tree, and a refilled slot keeps nothing of its last locus."""
    problem = synthetic_problem(6, mode)
    loci = [*synthetic_loci(problem, 2, 30), *synthetic_loci(problem, 3, 70, seed=1)]
    tasks = make_tasks(problem, loci, site_blocks=blocks, **QUICK)
    found = dict(lockstep.fit_in_lockstep([ONE_SLOT_ON_THE_CPU()], tasks, 1))
    for index, expected in enumerate(fit(problem, loci, site_blocks=blocks, **QUICK)):
        assert_same_results(found[index], expected)


def test_a_locus_carries_on_where_it_was_when_it_moves_to_the_cpu(monkeypatch, handovers):
    monkeypatch.setattr(batch, "HANDOVER_EFFORT", 0.4)
    problem = synthetic_problem(6, "gt")
    loci = synthetic_loci(problem, 5, 40)
    found = dict(lockstep.fit_in_lockstep([ONE_SLOT_ON_THE_CPU()], make_tasks(problem, loci), 1))
    assert sorted(handovers) == [0, 1, 2, 3, 4]
    for index, expected in enumerate(fit(problem, loci)):
        assert_same_results(found[index], expected)


def test_tasks_of_many_kinds_are_drawn_only_as_there_is_room(monkeypatch):
    monkeypatch.setattr(lockstep, "MAX_SLOTS", 1)
    problems = [synthetic_problem(3, mode, seed) for mode in ("gt", "st") for seed in (0, 1)]
    kinds = [make_tasks(problem, synthetic_loci(problem, 3, 10), **QUICK) for problem in problems]
    tasks = [
        task._replace(key=key) for key, task in enumerate(task for row in zip(*kinds, strict=True) for task in row)
    ]
    waiting, found = iter(tasks), {}
    for key, result in lockstep.fit_in_lockstep([ONE_SLOT_ON_THE_CPU()], waiting, 1):
        found[key] = result
        assert len(tasks) - waiting.__length_hint__() - len(found) < 2 * lockstep.BATCHES_A_DEVICE
    for key, expected in fit_on(Engine((), 1), tasks):
        assert_same_results(found[key], expected)


@pytest.mark.parametrize("sampler", GPU_SAMPLERS)
def test_the_real_kernels_drive_the_sampler_to_the_cpus_answer(make_device, sampler):
    device = make_device()
    assert all(check.passed for check in check_sampler(Engine((device,), 1, sampler), "gt", tips=4, loci=3))
    assert not device.wrote_out_of_bounds()


@pytest.mark.parametrize(("mode", "blocks"), [("gt", 2), ("st", 1)])
def test_the_device_sampler_takes_the_same_steps_as_the_host_sampler(make_device, monkeypatch, handovers, mode, blocks):
    """Here both use the same maths library. Slots are refilled, and the hardest loci move to the CPU."""
    monkeypatch.setattr(lockstep, "MAX_SLOTS", 2)
    monkeypatch.setattr(lockstep, "BATCHES_A_DEVICE", 1)
    monkeypatch.setattr(batch, "HANDOVER_EFFORT", 0.3)
    problem, device = synthetic_problem(4, mode), make_device()
    tasks = make_tasks(problem, synthetic_loci(problem, 3, 80), site_blocks=blocks)
    on_device = dict(fit_on(Engine((device,), 1, "device"), tasks))
    launches = device.replays
    for key, expected in fit_on(Engine((device,), 1, "host"), tasks):
        assert_same_results(on_device[key], expected)
    assert len(handovers) == 6
    assert launches < device.replays / 20
    assert not device.wrote_out_of_bounds()


@pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is installed on Linux only")
def test_the_step_kernel_compiles_for_an_h100():
    from phyloacc_gpu.drivers.step_kernel import PARAMETERS, step_kernel

    cubin = cubin_of(step_kernel, signature(PARAMETERS), (9, 0))
    assert cubin.startswith(b"\x7fELF")
    assert b".text.step_kernel\0" in cubin


def test_a_seed_fixes_the_result_whatever_the_batches_the_devices_and_their_memory(make_device, caplog):
    problem = synthetic_problem(4, "st")
    tasks = make_tasks(problem, synthetic_loci(problem, 4, 20) + synthetic_loci(problem, 1, 600), **QUICK)
    roomy, cramped = make_device(), make_device(largest_allocation=2**19)
    with caplog.at_level("INFO", "phyloacc_gpu"):
        shrunk = dict(fit_on(Engine((cramped,), 1, "device"), tasks[:4]))
    assert "trying half as many" in caplog.text
    launches = cramped.replays
    together = dict(fit_on(Engine((roomy, cramped), 2, "device"), tasks))
    assert len(together) == 5
    assert min(roomy.replays, cramped.replays - launches) > 20
    for key, expected in shrunk.items():
        assert_same_results(together[key], expected)


def test_a_gpu_without_room_for_one_locus_is_refused(make_device):
    problem = synthetic_problem(4, "st")
    engine = Engine((make_device(largest_allocation=2**14),), 1, "device")
    with pytest.raises(InputError, match="no memory left"):
        list(fit_on(engine, make_tasks(problem, synthetic_loci(problem, 2, 20))))


def test_a_gpu_that_disagrees_stops_the_run_before_sampling(make_device):
    problem = synthetic_problem(5, "gt")
    device = make_device(edit=lambda source: source.replace("0.6931471805599453", "0.6931"))
    with pytest.raises(InputError, match="disagree"):
        list(fit_on(Engine((make_device(), device), 1), make_tasks(problem, synthetic_loci(problem, 2, 100))))
