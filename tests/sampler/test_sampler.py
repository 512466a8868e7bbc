"""Stopping, standard errors, repeatability, and loci and priors at the edges."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers.threaded import fit_on_threads
from phyloacc_gpu.drivers.traces import trace_locus
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.locus import MISSING, Locus
from phyloacc_gpu.model.priors import Beta, CutGamma
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.evidence import COLUMNS, LIGHT_VISITS, estimate
from phyloacc_gpu.sampler.posterior import EFFORT_CAP, FAILED, OK, PARAMETERS
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.state import BAND, CELL, PROGRESS, RUNG
from tests.support.oracles import state_patterns
from tests.support.problems import assert_same_results, collected, fit, fits_at, make_locus, make_problem, make_tasks

FOUR = "(((A:0.05,B:0.07)AB:0.02,C:0.04)ABC:0.03,D:0.1)root;"


@pytest.fixture(scope="module", params=["gt", "st"])
def problem(request):
    return synthetic_problem(12, request.param)


def test_a_seed_fixes_the_result_whatever_the_threads_and_the_order(problem):
    loci = synthetic_loci(problem, 24, np.random.default_rng(0).integers(20, 400, 24))
    first = fit(problem, loci, threads=1)
    assert_same_results(fits_at(fit(problem, loci[::-1], threads=3), slice(None, None, -1)), first)
    assert (fit(problem, loci[:1], seed=2).log_bf[0] != first.log_bf[0]).all()


@pytest.mark.parametrize("evidence_se", [None, 1.0])
def test_errors_are_within_the_promise_and_match_the_spread_across_seeds(problem, evidence_se):
    loci = synthetic_loci(problem, 80, 100)[::10]
    runs = [fit(problem, loci, seed=seed, evidence_se=evidence_se) for seed in range(16)]
    has_evidence = problem.mode == "st" or evidence_se is not None
    for run in runs:
        assert (run.status == OK).all()
        assert (run.log_bf_se <= np.maximum(0.2, 0.05 * abs(run.log_bf))).all()
        assert (run.log_evidence_se <= np.maximum(1, 0.05 * abs(run.log_bf).max(axis=1))[:, None]).all() == has_evidence
    for name in ("log_bf", "log_evidence")[: 1 + has_evidence]:
        values, errors = (np.array([getattr(run, key) for run in runs]) for key in (name, f"{name}_se"))
        ratio = np.sqrt((values.var(axis=0, ddof=1) / np.square(errors).mean(axis=0)).mean(axis=0))
        assert ((ratio > 0.5) & (ratio < 1.5)).all(), (name, ratio)


@pytest.mark.parametrize(("tips", "sites"), [(6, 100), (16, 50), (16, 600), (43, 100)])
@pytest.mark.parametrize(("mode", "evidence_se"), [("gt", None), ("gt", 1.0), ("st", None)])
def test_a_typical_null_locus_takes_about_one_unit_of_effort(mode, evidence_se, tips, sites):
    problem = synthetic_problem(tips, mode)
    assert 0.6 < np.median(fit(problem, synthetic_loci(problem, 9, sites), evidence_se=evidence_se).effort) < 1.6


def test_a_default_run_gives_the_interval_of_pi_that_long_chains_give():
    """The few values that its chains visit would give one that is a tenth too narrow, with ends far off."""
    problem = synthetic_problem(8, "gt")
    loci = synthetic_loci(problem, 11, 100)[9:]
    for locus, found in zip(loci, fit(problem, loci).parameters[:, M1, PARAMETERS.index("pi_a")], strict=True):
        draws = trace_locus(Sampler(problem, Settings(), 2), locus, M1, 1000)["pi_a"]
        expected = [draws.mean(), *np.quantile(draws, [0.5, 0.025, 0.975])]
        np.testing.assert_allclose(found, expected, atol=0.25 * draws.std())


def test_a_locus_at_the_cap_keeps_its_numbers_and_says_so(problem):
    result = fits_at(fit(problem, synthetic_loci(problem, 1, 80), evidence_se=1e-3, relative_se=0, max_effort=5), 0)
    assert result.status == EFFORT_CAP
    assert result.effort == pytest.approx(5, rel=0.05)
    assert np.isfinite([result.log_bf, result.log_evidence_se]).all()
    np.testing.assert_allclose(result.state_probability.sum(axis=2), 1, rtol=1e-5)


def test_the_two_ladders_agree_with_each_other_and_with_the_default():
    problem = synthetic_problem(12, "gt")
    loci = synthetic_loci(problem, 11, 150)[8:]
    one, other = fit(problem, loci, evidence_se=1, min_effort=5), fit(problem, loci, site_blocks=10)
    assert (abs(one.log_evidence - other.log_evidence) < 4 * np.hypot(one.log_evidence_se, other.log_evidence_se)).all()
    default = fit(problem, loci, min_effort=5)
    assert (abs(one.log_bf - default.log_bf) < 4 * np.hypot(one.log_bf_se, default.log_bf_se)).all()


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_a_run_of_unrelated_bases_in_one_target_traps_no_seed(mode):
    problem, generator = synthetic_problem(10, mode), np.random.default_rng(3)
    loci = synthetic_loci(synthetic_problem(10, "gt"), 6, 150)
    for locus in loci:
        locus.bases[5, 40:60] = 1 << generator.integers(4, size=20)
    runs = [fit(problem, loci, seed) for seed in range(6)]
    assert all((run.status == OK).all() for run in runs)
    values = np.array([run.log_bf for run in runs])
    middle = np.median(values, axis=0)
    assert (abs(values - middle) < 4 * np.maximum(0.2, 0.05 * abs(middle))).all()


def test_one_failing_locus_does_not_stop_the_others(problem):
    """An absurd weight makes the arithmetic overflow for the locus with a deleted element."""
    problem = dataclasses.replace(problem, priors=dataclasses.replace(problem.priors, deleted_weight=0.5))
    good, other = synthetic_loci(problem, 2, 50)
    (task,) = make_tasks(problem, [Locus("unlucky", other.bases, np.arange(12) == 0), good])
    task.sampler.constants.rules["log_deleted_weight"] = 1e300
    result = collected(fit_on_threads([task], 1))
    assert result.status[0] == FAILED
    assert np.isnan(result.log_bf[0]).all()
    assert_same_results(fits_at(result, [1]), fit(problem, [good]))


def test_one_species_with_data_gives_bayes_factors_of_one():
    problem = make_problem("((A:0.1,B:0.1):0.1,C:0.2);", targets=["A"])
    result = fit(problem, [make_locus("ACGTT", "-----", "-----")], min_effort=50)
    expected = np.log(problem.substitution.frequencies[[0, 1, 2, 3, 3]]).sum()
    np.testing.assert_allclose(result.log_evidence, expected, atol=0.1)


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_a_branch_of_length_zero_is_like_a_very_short_one(mode):
    thetas = {"AB": 0.05, "ABC": 0.05, "root": 0.05} if mode == "gt" else None
    locus = make_locus("AACCGGTTAC", "AACCGGTTCA", "AACCGGTTCC", "AACCGGTAAA")
    trees = (f"(((A:0.1,B:{tiny})AB:{tiny},C:0.1)ABC:{tiny},D:0.2)root;" for tiny in (0, 1e-7))
    zero, short = (fit(make_problem(tree, thetas, ["A"]), [locus], evidence_se=1, min_effort=200) for tree in trees)
    np.testing.assert_allclose(zero.log_evidence, short.log_evidence, atol=0.15)


def test_a_prior_that_pins_a_rate_is_honoured(problem):
    priors = dataclasses.replace(problem.priors, r1=CutGamma(5, 0.04, 0.3, 0.301), r2=CutGamma(1e5, 3e-5))
    result = fits_at(fit(dataclasses.replace(problem, priors=priors), synthetic_loci(problem, 1, 60)), 0)
    assert result.status == OK
    np.testing.assert_allclose(result.parameters[2, :2, 0], [0.3005, 3], rtol=0.003)


@pytest.mark.parametrize(
    "priors",
    [
        {"r1": CutGamma(0.1, 2), "r2": CutGamma(0.3, 20)},
        {"r1": CutGamma(1e6, 2e-7), "r2": CutGamma(10, 0.2, lower=6)},
        {"alpha": Beta(1e-3, 1e-3), "beta": Beta(1e-3, 1e3), "beta2": Beta(1e6, 1e6), "reversal": True},
        {"alpha": Beta(1e6, 1e-3), "beta": Beta(1e3, 1), "reversal": True},
    ],
    ids=["vague rates", "extreme rates", "rare switches", "certain switches"],
)
def test_priors_at_their_limits_have_an_evidence_of_one_without_data(priors):
    result = fit(make_problem(FOUR, targets=["A"], outgroup=["D"], **priors), [make_locus(*"----")], min_effort=50)
    assert result.status == OK
    assert (abs(result.log_evidence) < 4 * result.log_evidence_se).all()


@pytest.mark.parametrize("thetas", [None, {"AB": 0.09, "ABC": 0.03, "root": 0.06}], ids=["st", "gt"])
def test_the_posterior_is_the_prior_when_there_is_no_data(thetas):
    problem = make_problem(FOUR, thetas, targets=["A"], reversal=True, alpha=Beta(3, 2), beta=Beta(0.6, 2))
    locus = Locus("empty", np.full((4, 3), MISSING, np.uint8))
    result = fits_at(fit(problem, [locus], min_effort=1000, max_effort=1000, draws=100_000), 0)
    for model in range(3):
        expected = sum(chance * np.eye(3)[states] for states, chance, _ in state_patterns(problem, model))
        np.testing.assert_allclose(result.state_probability[model], expected, atol=0.015)
    priors = {
        "r1": stats.gamma(5, scale=0.04),
        "r2": stats.gamma(10, scale=0.2),
        "alpha": stats.beta(3, 2),
        "beta": stats.beta(0.6, 2),
        "beta2": stats.beta(1, 1),
        "pi_a": stats.beta(10, 10, scale=0.5),
    }
    for name, (_, *quantiles) in zip(PARAMETERS, result.parameters[2], strict=True):
        if thetas or name != "pi_a":
            median, lower, upper = priors[name].cdf(quantiles)
            assert median == pytest.approx(0.5, abs=0.02), name
            assert (lower, upper) == pytest.approx((0.025, 0.975), abs=0.006), name


@pytest.fixture(scope="module")
def compiled_estimate():
    return entry_point(lambda one, *rest: estimate(one[0], *rest))


@pytest.mark.parametrize("light", [[], [4, 5]], ids=["surveys", "light cycles"])
def test_flows_give_the_true_evidence_however_the_visits_fall(compiled_estimate, light):
    """Each cell is a normal distribution, scaled by its evidence. With light cycles, no survey reaches the last."""
    generator = np.random.default_rng(0)
    truth, means = np.array([-700, -690, -650, -651, -40, 0.0]), np.array([0, 1.5, 3, 3.5, 5, 6.0])
    cells, progress = np.zeros(6, CELL), np.zeros(1, PROGRESS)
    cells["model"], cells["guess"] = [0, RUNG, 1, 2, RUNG, RUNG], truth + generator.normal(size=6)
    cells["is_light"][light] = cells["is_inner"][light[1:]] = True
    kinds = [(~cells["is_inner"], BAND, [30, 5, 12, 40, 8, 20]), (cells["is_light"], LIGHT_VISITS, [0, 0, 0, 0, 25, 9])]
    values, errors = [], []
    for _ in range(200):
        flows = np.zeros((6, 4, 6, COLUMNS))
        for is_reached, column, visits in kinds:
            for cell in np.flatnonzero(is_reached):
                points = generator.normal(means[cell], size=(6, 4, visits[cell], 1))
                chances = is_reached * np.exp(truth - cells["guess"] - (points - means) ** 2 / 2)
                sums = (chances / chances.sum(axis=3)[..., None]).sum(axis=2)
                flows[:, :, cell, BAND - cell : BAND - cell + 6] += sums * (np.arange(6) != cell)
                flows[:, :, cell, column] = visits[cell]
        compiled_estimate(progress, cells, flows, np.zeros((3, 6, COLUMNS)))
        values.append(progress["values"][0].copy())
        errors.append(progress["errors"][0].copy())
    np.testing.assert_allclose(np.mean(values, axis=0), [-700, -650, -651, 50, 1, 49], atol=0.03)
    assert (abs(np.mean(errors, axis=0) / np.std(values, axis=0) - 1.15) < 0.25).all()
