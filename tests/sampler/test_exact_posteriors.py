"""Whole runs on two and three tips, against numerical integration."""

import dataclasses
import functools

import numpy as np
import pytest

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.priors import Beta
from phyloacc_gpu.sampler import schedule
from phyloacc_gpu.sampler.posterior import PARAMETERS
from tests.support.oracles import integrate
from tests.support.problems import fit, make_locus, make_problem

TWO, THREE = "(A:0.1,B:0.15)root;", "((A:0.08,B:0.1)AB:0.03,C:0.14)root;"
SEQUENCES = (
    "AAAAAAAAAAAACCCCCCGGGGGGTTTTTTTTTTAAGGGTTCCAR",
    "AAAAAAAAAAAACCCCCCGGGGGGTTTTTTTTTTAAAAACCTT-A",
    "AAAAAAAAAAAACCCCCCGGGGGGTTTTTTTTTTGGAAACCTTAA",
)
CASES = {
    "two tips, st": (TWO, None, {"targets": ["A"]}),
    "two tips, gt": (TWO, {"root": 0.1}, {"targets": ["A"]}),
    "two tips, no targets": (TWO, {"root": 0.1}, {"outgroup": ["B"]}),
    "three tips, st": (THREE, None, {"targets": ["A"], "outgroup": ["C"]}),
    "three tips, gt": (THREE, {"AB": 0.08, "root": 0.05}, {"targets": ["A"], "outgroup": ["C"]}),
    "three tips, reversal": (
        THREE,
        None,
        {"targets": ["AB"], "reversal": True, "beta": Beta(2, 3), "alpha": Beta(3, 1)},
    ),
    "three tips, one deleted": (THREE, None, {"targets": ["A"], "outgroup": ["C"], "deleted_weight": 0.05}),
    "three tips, a clade deleted": (THREE, None, {"targets": ["AB"], "deleted_weight": 0.2}),
}
DELETED = {"three tips, one deleted": [False, True, False], "three tips, a clade deleted": [True, True, False]}


@functools.cache
def exact(case):
    newick, thetas, options = CASES[case]
    problem = make_problem(newick, thetas, **options)
    locus = make_locus(*SEQUENCES[: len(problem.species.tips)])
    if case in DELETED:
        locus = dataclasses.replace(locus, deleted=np.array(DELETED[case]))
    return problem, locus, {model: integrate(problem, locus, model) for model in problem.models}


@pytest.mark.parametrize("blocks", [1, 4])
@pytest.mark.parametrize("case", CASES)
def test_evidence_and_posterior(case, blocks):
    problem, locus, truths = exact(case)
    precise = {"bayes_factor_se": 0.01, "evidence_se": 0.01, "relative_se": 0, "max_effort": 10_000}
    (result,) = fit(problem, [locus], site_blocks=blocks, draws=100_000, **precise)
    assert result.status == "ok"
    assert np.isnan(result.evidence.log_evidence).sum() == 3 - len(truths)

    posterior = result.posterior
    for model, (log_evidence, truth) in truths.items():
        assert result.evidence.log_evidence[model] == pytest.approx(log_evidence, abs=0.035)
        np.testing.assert_allclose(posterior.state_probability[model], truth["states"], atol=0.025)
        best = max(value for name, value in truth.items() if name[0] == "pattern")
        assert truth["pattern", *posterior.pattern[model]] == pytest.approx(best, abs=0.025)
        assert posterior.pattern_probability[model] == pytest.approx(best, abs=0.025)
        for name, (mean, median, lower, upper) in zip(PARAMETERS, posterior.parameters[model], strict=True):
            if (model == M0 and name in ("r2", "beta", "beta2")) or (name == "beta2" and not problem.priors.reversal):
                assert np.isnan(mean)
            else:
                assert mean == pytest.approx(truth[name], rel=0.03), name
                assert lower <= median <= upper
        if problem.mode == "gt":
            chances, parents = posterior.gene_tree_probability[model], posterior.gene_tree_parent[model]
            assert np.nansum(chances) == pytest.approx(1)
            assert np.nansum(chances[parents[:, 0] == parents[:, 1]]) == pytest.approx(truth["concordant"], abs=0.025)
            lengths = posterior.gene_tree_length[model].sum(axis=1)
            assert np.nansum(chances * lengths) == pytest.approx(truth["tree_length"], rel=0.03)


def test_a_trapping_m0_is_bracketed_and_the_others_are_measured_alone(monkeypatch):
    ascents = schedule.Schedule._ascents
    monkeypatch.setattr(schedule.Schedule, "_ascents", lambda self: ascents(self) * [0, 1, 1])
    problem, locus, truths = exact("three tips, st")
    (result,) = fit(problem, [locus], min_effort=2000, max_effort=2000, draws=100_000)
    evidence, (m0, m1, m2) = result.evidence, (log_evidence for log_evidence, _ in truths.values())
    assert result.status == "effort_cap"
    assert evidence.effort == pytest.approx(2000, rel=0.01)
    np.testing.assert_allclose([*evidence.log_evidence[1:], evidence.log_bf[1]], [m1, m2, m1 - m2], atol=0.035)
    # M0 rests on the walks alone, whose spread across seeds is about 0.05 here.
    np.testing.assert_allclose([evidence.log_evidence[0], *evidence.log_bf[::2]], [m0, m1 - m0, m2 - m0], atol=0.2)
    assert evidence.log_bf_se[0] == pytest.approx(np.hypot(*evidence.log_evidence_se[:2]))
    for model, (_, truth) in truths.items():
        np.testing.assert_allclose(result.posterior.state_probability[model], truth["states"], atol=0.025)
