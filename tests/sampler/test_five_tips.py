"""Whole runs on five tips, against an oracle that shares no code with them."""

import functools

import numpy as np
import pytest

from phyloacc_gpu.sampler.posterior import OK
from tests.support import five_tips
from tests.support.problems import fit, fits_at, make_locus, make_problem

SAME = "AAAAAAAAACCCCCCGGGGGGTTTTTTTTT"
LOCI = {
    "discordant": [SAME + row for row in ("GGTAC", "AGCAC", "GGCA-", "AGCGC", "AGCAC")],
    "accelerated": [SAME + row for row in ("GGTCAAT", "GACTGTT", "AACTAAC", "AACTAA-", "AACTAAC")],
}
pytestmark = [pytest.mark.parametrize("mode", ["st", "gt"]), pytest.mark.parametrize("name", LOCI)]


@functools.cache
def case(name, mode):
    """The problem, and the truth under each model."""
    thetas = five_tips.THETAS if mode == "gt" else None
    problem = make_problem(five_tips.NEWICK, thetas, five_tips.TARGETS, five_tips.OUTGROUP)
    data = LOCI[name], problem.substitution.exchangeabilities
    if mode == "gt":
        return problem, [five_tips.over_gene_trees(*data, model) for model in range(3)]
    return problem, [
        five_tips.on_the_species_tree(*data, problem.substitution.frequencies, model) for model in range(3)
    ]


def test_evidence_and_posteriors_of_long_runs(name, mode):
    problem, truths = case(name, mode)
    wanted = 0.03
    precise = {"evidence_se": wanted, "bayes_factor_se": wanted, "relative_se": 0, "max_effort": 10_000}
    result = fits_at(fit(problem, [make_locus(*LOCI[name])], draws=20_000, **precise), 0)
    assert result.status == OK
    order = [problem.species.names.index(branch) for branch in five_tips.BRANCHES]
    for model, truth in enumerate(truths):
        assert truth.error < 0.06
        tolerance = 3 * np.hypot(wanted, truth.error)
        assert result.log_evidence[model] == pytest.approx(truth.log_evidence, abs=tolerance)
    np.testing.assert_allclose(result.parameters[2, :2, 0], truths[2].rates, rtol=0.06)
    np.testing.assert_allclose(result.state_probability[2, order, 2], truths[2].accelerated, atol=0.05)


def test_bayes_factors_at_default_precision(name, mode):
    problem, (m0, m1, m2) = case(name, mode)
    result = fits_at(fit(problem, [make_locus(*LOCI[name])]), 0)
    assert result.status == OK
    for found, (one, other) in zip(result.log_bf, [(m1, m0), (m1, m2), (m2, m0)], strict=True):
        expected = one.log_evidence - other.log_evidence
        promised = max(0.2, 0.05 * abs(expected))
        assert found == pytest.approx(expected, abs=3 * np.linalg.norm([promised, one.error, other.error]))
