"""Stopping, standard errors and repeatability."""

import dataclasses

import numpy as np
import pytest

from phyloacc_gpu.model.locus import INVALID, MISSING, Locus
from phyloacc_gpu.model.priors import CutGamma
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler import fit as fitting
from phyloacc_gpu.sampler import schedule
from phyloacc_gpu.sampler.evidence import estimate
from phyloacc_gpu.sampler.ladder import build_ladder
from phyloacc_gpu.sampler.schedule import Schedule
from tests.support.problems import assert_same_results, fit, make_locus, make_problem


@pytest.fixture(scope="module", params=["gt", "st"])
def problem(request):
    return synthetic_problem(12, request.param)


def test_a_seed_fixes_the_result_whatever_the_threads_and_the_order(problem):
    loci = synthetic_loci(problem, 12, 80)
    first, again = fit(problem, loci, threads=1), fit(problem, loci[::-1], threads=3)[::-1]
    for found, expected in zip(again, first, strict=True):
        assert_same_results(found, expected)
    assert (fit(problem, loci[:1], seed=2)[0].evidence.log_bf != first[0].evidence.log_bf).all()


def test_errors_are_within_the_promise_and_match_the_spread_across_seeds(problem):
    loci = synthetic_loci(problem, 80, 100)[::10]
    runs = [[result.evidence for result in fit(problem, loci, seed=seed)] for seed in range(16)]
    for evidence in np.ravel(runs):
        assert evidence.is_precise
        assert (evidence.log_bf_se <= np.maximum(0.2, 0.05 * abs(evidence.log_bf))).all()
        assert (evidence.log_evidence_se <= max(1, 0.05 * abs(evidence.log_bf).max())).all()
    for name in ("log_evidence", "log_bf"):
        values, errors = (
            np.array([[getattr(each, key) for each in run] for run in runs]) for key in (name, f"{name}_se")
        )
        ratio = np.sqrt((values.var(axis=0, ddof=1) / np.square(errors).mean(axis=0)).mean(axis=0))
        assert ((ratio > 0.5) & (ratio < 1.5)).all(), (name, ratio)


@pytest.mark.parametrize(("tips", "sites"), [(6, 100), (16, 50), (16, 600), (43, 100)])
@pytest.mark.parametrize("mode", ["gt", "st"])
def test_a_typical_null_locus_takes_about_one_unit_of_effort(mode, tips, sites):
    problem = synthetic_problem(tips, mode)
    efforts = [result.evidence.effort for result in fit(problem, synthetic_loci(problem, 9, sites))]
    assert 0.6 < np.median(efforts) < 1.6


def test_a_locus_at_the_cap_keeps_its_numbers_and_says_so(problem):
    (result,) = fit(problem, synthetic_loci(problem, 1, 80), evidence_se=1e-3, relative_se=0, max_effort=5)
    assert result.status == "effort_cap"
    assert result.evidence.effort == pytest.approx(5, rel=0.05)
    assert np.isfinite([result.evidence.log_bf, result.evidence.log_evidence_se]).all()
    np.testing.assert_allclose(result.posterior.state_probability.sum(axis=2), 1, rtol=1e-5)


@pytest.mark.parametrize("has_targets", [True, False])
def test_the_bounds_for_a_trapped_model_hold_the_evidence_that_a_long_run_finds(problem, monkeypatch, has_targets):
    """Here no count of ascents is enough, so each model in turn is taken for a trap."""
    problem = dataclasses.replace(problem, free=problem.free * np.array([1, has_targets, 1], bool)[:, None])
    loci = synthetic_loci(synthetic_problem(12, problem.mode), 11, 150)[10:]
    (expected,) = fit(problem, loci, min_effort=30)
    monkeypatch.setattr(schedule, "MIN_ASCENTS", 10**9)
    (found,) = fit(problem, loci, min_effort=50, max_effort=50)
    assert found.status == "effort_cap"
    assert found.evidence.effort < 55
    for name in ("log_evidence", "log_bf"):
        values, errors, truths = (
            getattr(found.evidence, name),
            getattr(found.evidence, f"{name}_se"),
            getattr(expected.evidence, name),
        )
        assert (np.isnan(values) == np.isnan(truths)).all()
        assert (errors[~np.isnan(values)] < 6).all()
        assert not (abs(values - truths) > errors).any()
    np.testing.assert_allclose(found.posterior.state_probability, expected.posterior.state_probability, atol=0.15)


def test_the_two_ladders_agree(problem):
    loci = synthetic_loci(problem, 11, 150)[8:]
    for powers, blocks in zip(fit(problem, loci, min_effort=5), fit(problem, loci, site_blocks=10), strict=True):
        one, other = powers.evidence, blocks.evidence
        assert (
            abs(one.log_evidence - other.log_evidence) < 4 * np.hypot(one.log_evidence_se, other.log_evidence_se)
        ).all()


def test_the_papers_ladder_has_a_rung_at_the_end_of_every_block(problem):
    positions = build_ladder(problem, 300, 10).positions
    assert (np.diff(positions) > 0).all()
    assert np.isin(np.arange(11) / 10, positions).all()


def test_a_locus_that_cannot_be_fitted_has_a_reason(problem):
    (good,) = synthetic_loci(problem, 1, 50)
    spoilt = good.bases.copy()
    spoilt[3, 7] = INVALID
    huge = np.ones((12, fitting.MAX_SITES + 1), np.uint8)
    loci = np.full_like(good.bases, MISSING), good.bases[:, :0], spoilt, huge, good.bases
    reasons = [fitting.reason_to_skip(Locus("locus", bases)) for bases in loci]
    assert reasons == ["no_data", "no_data", "invalid_character", "too_long", None]


def test_one_failing_locus_does_not_stop_the_others(problem, monkeypatch):
    good, unlucky = synthetic_loci(problem, 2, 50)
    learn = Schedule._learn
    monkeypatch.setattr(
        Schedule, "_learn", lambda self, guess: 1 / 0 if self._core["sites"][0] == 13 else learn(self, guess)
    )
    failed, fitted = fit(problem, [Locus("unlucky", unlucky.bases[:, :13]), good])
    assert failed.status == "failed"
    assert np.isnan(failed.evidence.log_evidence).all()
    assert_same_results(fitted, fit(problem, [good])[0])


def test_one_species_with_data_gives_bayes_factors_of_one():
    problem = make_problem("((A:0.1,B:0.1):0.1,C:0.2);", targets=["A"])
    (result,) = fit(problem, [make_locus("ACGTT", "-----", "-----")], min_effort=50)
    expected = np.log(problem.substitution.frequencies[[0, 1, 2, 3, 3]]).sum()
    np.testing.assert_allclose(result.evidence.log_evidence, expected, atol=0.1)


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_a_branch_of_length_zero_is_like_a_very_short_one(mode):
    thetas = {"AB": 0.05, "ABC": 0.05, "root": 0.05} if mode == "gt" else None
    locus = make_locus("AACCGGTTAC", "AACCGGTTCA", "AACCGGTTCC", "AACCGGTAAA")
    zero, short = (
        fit(
            make_problem(f"(((A:0.1,B:{tiny})AB:{tiny},C:0.1)ABC:{tiny},D:0.2)root;", thetas, ["A"]),
            [locus],
            min_effort=200,
        )[0]
        for tiny in (0, 1e-7)
    )
    np.testing.assert_allclose(zero.evidence.log_evidence, short.evidence.log_evidence, atol=0.15)


def test_a_prior_that_pins_a_rate_is_honoured(problem):
    priors = dataclasses.replace(problem.priors, r1=CutGamma(5, 0.04, 0.3, 0.301), r2=CutGamma(1e5, 3e-5))
    (result,) = fit(dataclasses.replace(problem, priors=priors), synthetic_loci(problem, 1, 60))
    assert result.status == "ok"
    np.testing.assert_allclose(result.posterior.parameters[2, :2, 0], [0.3005, 3], rtol=0.003)


def test_rounds_with_different_weights_are_pooled_to_the_true_evidence():
    random = np.random.default_rng(0)
    truth = np.array([[0, 0], [-40, -45], [-700, -650]])
    log_weights = -truth + random.normal(size=(5, 3, 2))
    shares = np.exp(log_weights + truth)
    shares /= shares.sum(axis=(1, 2), keepdims=True)
    results = []
    for _ in range(300):
        occupancy = random.multinomial(500, shares.reshape(5, 1, 6), size=(5, 4)).reshape(5, 4, 3, 2)
        results.append(estimate(occupancy.astype(float), log_weights, -log_weights[0], np.eye(2)))
    values = np.array([result.log_evidence[-1] for result in results])
    np.testing.assert_allclose(values.mean(axis=0), truth[-1], atol=0.01)
    for kind in range(3):
        variances = [result.variances[kind] for result in results]
        np.testing.assert_allclose(np.sqrt(np.mean(variances, axis=0)), values.std(axis=0), rtol=0.25)
