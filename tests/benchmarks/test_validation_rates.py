"""The rate-shift studies of benchmarks/validation at their quick size, and the measures that they rest on."""

import importlib
import io
import itertools

import numpy as np
import pytest

from benchmarks.validation.__main__ import STUDIES, as_markdown
from benchmarks.validation.rate_shifts import _design, _metrics, _phylop, precision_recall
from benchmarks.validation.rate_shifts._fits import NULL, Sample, simulated
from benchmarks.validation.rate_shifts._prior_draws import Setting, prior_draws
from benchmarks.validation.rate_shifts.probability_calibration import LARGEST_Z, reliability
from benchmarks.validation.study import Plan
from phyloacc_gpu.drivers import traces
from phyloacc_gpu.formats.mod import read_mod, read_mod_thetas
from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.sampler.state import State
from phyloacc_gpu.theta.sizes import thetas_from_suffixes

PLAN = Plan(is_quick=True, threads=1)


@pytest.mark.parametrize("name", [name for name, module in STUDIES.items() if ".networks." not in module])
def test_a_study_meets_its_thresholds(name):
    outcome = importlib.import_module(STUDIES[name]).study(PLAN)
    assert outcome.thresholds
    assert all(each.passed for each in outcome.thresholds), as_markdown(outcome)
    assert len({tuple(row) for row in outcome.table}) == 1
    outcome.figure.savefig(io.BytesIO(), dpi=20)


def test_without_phylop_its_baseline_is_skipped_with_a_message(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = precision_recall.study(PLAN)
    assert "phyloP was not found" in capsys.readouterr().out
    assert all(np.isnan(row["phyloP"]) for row in outcome.table)


@pytest.mark.skipif(not _phylop.has_phylop(), reason="needs phyloP, from the package phast")
def test_phylop_is_given_the_right_branches():
    right, wrong = (_phylop.phylop_scores(PLAN, Sample("C"), 10, targets) for targets in ("C", "F"))
    assert np.median(right) > 3 > np.median(wrong)


def test_measures_on_scores_that_can_be_counted_by_hand():
    positives, negatives = np.array([5.0, 3.0, 1.0]), np.array([4.0, 3.0, 0.0, -1.0])
    assert _metrics.auprc(positives, negatives, 4 / 3) == pytest.approx((1 + 2 / 4 + 3 / 5) / 3)
    assert _metrics.auprc(positives, negatives, 100) == pytest.approx((1 + 2 / 152 + 3 / 153) / 3)
    assert _metrics.auroc(positives, negatives) == pytest.approx((4 + 2.5 + 2) / 12)
    rates = [_metrics.true_positive_rate(positives, negatives, level) for level in (0.01, 0.25, 0.5)]
    assert rates == pytest.approx([1 / 3, 1 / 3, 1])


def test_reliability_passes_true_probabilities_and_fails_overconfident_ones():
    random = np.random.default_rng(0)
    chances = np.repeat(random.random((2000, 1)), 11, axis=1)
    happened = random.random((2000, 1)) < chances  # the branches of a locus agree
    assert np.abs(reliability(chances, happened)[:, 2]).max() < LARGEST_Z
    assert np.abs(reliability(chances**3 / (chances**3 + (1 - chances) ** 3), happened)[:, 2]).max() > LARGEST_Z


def test_samples_do_not_share_loci():
    samples = [Sample(NULL), Sample(NULL, 3), Sample("AB"), Sample("AC")]
    rates = [locus.r1 for locus in itertools.chain(*(simulated(PLAN, sample, 3) for sample in samples))]
    assert len(set(rates)) == 12


def test_the_design_is_the_papers(shared_data):
    path = shared_data / "ratite16" / "neutral-with-theta.mod"
    substitution, tree = read_mod(path)
    species, ours = species_tree(tree, [], "model"), _design.paper_problem("AC")
    assert (ours.species.tip_names, ours.species.parents.tolist()) == (species.tip_names, species.parents.tolist())
    np.testing.assert_allclose(ours.species.lengths, species.lengths, rtol=0.005)
    np.testing.assert_allclose(ours.thetas, thetas_from_suffixes(species, read_mod_thetas(path), "").values, rtol=0.005)
    np.testing.assert_allclose(ours.substitution.exchangeabilities, substitution.exchangeabilities, rtol=0.005)


def test_a_chain_whose_weights_keep_it_from_the_posterior_is_freed(monkeypatch):
    draws = prior_draws(Plan(True, 1), Setting("st", False, 100))
    sampler, locus, fit_loci = draws.sampler, draws.loci[0], traces.fit_loci
    expected = traces.trace_locus(sampler, locus, M2, 500)["r1"].astype(float)

    def spoil_at_the_end(*arguments):
        if is_done := fit_loci(*arguments):
            (cells,) = (each.cells for each in arguments if isinstance(each, State))
            cells["log_weight"][cells["model"] == M2] -= 60
        return is_done

    monkeypatch.setattr(traces, "fit_loci", spoil_at_the_end)
    found = traces.trace_locus(sampler, locus, M2, 500)["r1"]
    assert found.mean() == pytest.approx(expected.mean(), abs=0.3 * expected.std())
