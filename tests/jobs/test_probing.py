"""Every locus comes back once, with the same probes, however it reaches an engine."""

import numpy as np
import pytest

from phyloacc_gpu.artefacts.probes import Probes
from phyloacc_gpu.drivers.backends import Engine
from phyloacc_gpu.jobs.probing import Order, fit_and_probe
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from tests.support.problems import make_tasks

PROBLEM = synthetic_problem(8, "st")
LOCI = synthetic_loci(PROBLEM, 60, 200)[::5]
"""Every fourth is accelerated, from the third on."""


def probes_on(engine, batch):
    parts = []

    def order(task):
        return Order(task, lambda probed: parts.append((task.indices[probed.positions], *probed.probes)))

    fit_and_probe(engine, map(order, make_tasks(PROBLEM, LOCI, batch=batch)))
    indices, *probes = map(np.concatenate, zip(*parts, strict=True))
    assert sorted(indices) == list(range(len(LOCI)))
    return Probes._make(field[indices.argsort()] for field in probes)


def test_probes_do_not_depend_on_threads_or_batches():
    alone = probes_on(Engine((), 1), batch=1)
    assert np.isfinite(alone.log_bf_without[2::4]).all()
    np.testing.assert_equal(probes_on(Engine((), 3), batch=12)._asdict(), alone._asdict())


def test_a_gpu_fits_calls_again_as_the_cores_do(make_device):
    on_gpu, on_cpu = probes_on(Engine((make_device(),), 1), batch=5), probes_on(Engine((), 1), batch=5)
    assert on_gpu.influential_tip[2::4].tolist() == on_cpu.influential_tip[2::4].tolist()
    assert on_gpu.log_bf_without[2::4] == pytest.approx(on_cpu.log_bf_without[2::4], abs=1)
