"""The CPU driver shares the loci out, and none of that shows in their results."""

import contextlib
import threading

import numpy as np
import pytest

from phyloacc_gpu.drivers import threaded
from phyloacc_gpu.drivers.threaded import fit_on_threads
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from tests.support.problems import assert_same_results, collected, fit, fits_at, make_tasks


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_results_do_not_depend_on_threads_batches_stretches_or_neighbours(monkeypatch, mode):
    problem = synthetic_problem(7, mode)
    loci = synthetic_loci(problem, 12, [300, 5, 40, 1, 700, 64] * 2)
    alone = collected((np.array([index]), fit(problem, [locus], threads=1)) for index, locus in enumerate(loci))
    assert_same_results(fit(problem, loci, threads=1), alone)
    assert_same_results(fit(problem, loci[::-1], threads=3, batch=5), fits_at(alone, slice(None, None, -1)))
    monkeypatch.setattr(threaded, "STRETCH", {mode: 30_000})
    assert_same_results(fit(problem, loci, threads=2), alone)


def test_a_locus_that_never_ends_holds_up_no_other_and_is_abandoned_on_closing(monkeypatch):
    fit_loci, problem, hard, threads = threaded.fit_loci, synthetic_problem(4, "st"), 3, threading.active_count()

    def stuck(constants, chain, loci, keys, first, *rest):
        return fit_loci(constants, chain, loci, keys[:hard] if first <= hard else keys, first, *rest)

    monkeypatch.setattr(threaded, "fit_loci", stuck)
    monkeypatch.setattr(threaded, "REPORT_INTERVAL", 0.05)
    done = set()
    with contextlib.closing(fit_on_threads(make_tasks(problem, synthetic_loci(problem, 30, 20)), 2)) as results:
        while len(done) < 29:
            done.update(next(results)[0].tolist())
    assert done == set(range(30)) - {hard}
    assert threading.active_count() <= threads
