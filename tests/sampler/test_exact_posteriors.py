"""Whole runs on two and three tips, against numerical integration."""

import dataclasses
import functools

import numpy as np
import pytest

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.priors import Beta
from phyloacc_gpu.sampler.posterior import OK, PARAMETERS
from tests.support.oracles import integrate
from tests.support.problems import fit, fits_at, make_locus, make_problem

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


@pytest.mark.parametrize(
    ("case", "blocks"),
    [
        pytest.param(case, blocks, marks=[pytest.mark.slow] * (case == "three tips, gt"))
        for case, blocks in [*((case, 1) for case in CASES), ("two tips, gt", 4), ("three tips, gt", 4)]
    ],
)
def test_evidence_and_posterior(case, blocks):
    problem, locus, truths = exact(case)
    precise = {"bayes_factor_se": 0.01, "evidence_se": 0.013, "relative_se": 0, "max_effort": 30_000}
    result = fits_at(fit(problem, [locus], site_blocks=blocks, draws=100_000, **precise), 0)
    assert result.status == OK
    assert np.isnan(result.log_evidence).sum() == 3 - len(truths)

    for model, (log_evidence, truth) in truths.items():
        assert result.log_evidence[model] == pytest.approx(log_evidence, abs=0.035)
        np.testing.assert_allclose(result.state_probability[model], truth["states"], atol=0.025)
        best = max(value for name, value in truth.items() if name[0] == "pattern")
        assert truth["pattern", *result.pattern[model]] == pytest.approx(best, abs=0.025)
        assert result.pattern_probability[model] == pytest.approx(best, abs=0.025)
        for name, (mean, median, lower, upper) in zip(PARAMETERS, result.parameters[model], strict=True):
            if (model == M0 and name in ("r2", "beta", "beta2")) or (name == "beta2" and not problem.priors.reversal):
                assert np.isnan(mean)
            else:
                assert mean == pytest.approx(truth[name], rel=0.03), name
                assert lower <= median <= upper
        if problem.mode == "gt":
            chances, parents = result.gene_tree_probability[model], result.gene_tree_parent[model]
            assert np.nansum(chances) == pytest.approx(1)
            assert np.nansum(chances[parents[:, 0] == parents[:, 1]]) == pytest.approx(truth["concordant"], abs=0.025)
            lengths = result.gene_tree_length[model].sum(axis=1)
            assert np.nansum(chances * lengths) == pytest.approx(truth["tree_length"], rel=0.03)


@pytest.mark.parametrize(("thetas", "changes"), [({"AB": 0.02, "root": 0.04}, 24), ({"AB": 0.2, "root": 0.1}, 14)])
def test_a_fast_lineage_with_rival_explanations_gets_its_bayes_factors_under_every_seed(thetas, changes):
    """Under M0, A lies at the end of a background path, or coalesces far above a background root."""
    problem = make_problem("((A:0.02,B:0.02)AB:0.06,C:0.03)root;", thetas, targets=["A"], outgroup=["C"])
    same = "ACGT" * 25
    locus = make_locus(same + "G" * changes, same + "A" * changes, same + "A" * changes)
    (m0, posterior), (m1, _) = (integrate(problem, locus, model, waits=30, points=8) for model in (0, 1))
    assert posterior["concordant"] < 0.9
    for seed in range(8):
        result = fits_at(fit(problem, [locus], seed), 0)
        assert result.status == OK
        assert result.log_bf[0] == pytest.approx(m1 - m0, abs=3 * max(0.2, 0.05 * (m1 - m0)))
