"""What the schedule does between two rounds."""

import numpy as np
import pytest

from phyloacc_gpu.model.hypotheses import M0, M1
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.posterior import EFFORT_CAP, OK
from phyloacc_gpu.sampler.state import DONE, MEASURING, WALKING
from phyloacc_gpu.sampler.stopping import MIN_SUSPICIOUS
from tests.support.problems import fit, make_tasks

PROBLEM = synthetic_problem(12, "gt")
NULL, ACCELERATED = synthetic_loci(PROBLEM, 11, 300)[9:]
WITHOUT_LIMIT = 2**60


def when_measuring(locus, stage=MEASURING, **settings):
    """Returns its state, and a function that finishes its fit."""
    (task,) = make_tasks(PROBLEM, [locus], **settings)
    sampler, fits = task.sampler, task.blank_fits()
    state, bench = sampler.new_state(), new_bench(sampler, locus.bases.shape[1])

    def advance(budget=WITHOUT_LIMIT):
        fit_loci(sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, bench, fits, budget)
        return fits

    while state.progress[0]["stage"] != stage:
        advance(1)
    return state, advance


@pytest.mark.parametrize(("locus", "is_shared"), [(NULL, True), (ACCELERATED, False)], ids=["null", "accelerated"])
def test_models_share_their_profiles_only_if_they_agree(locus, is_shared):
    plan = when_measuring(locus)[0].plan
    first, second = (plan.references[list(plan.surrogates["model"]).index(model)] for model in (M0, M1))
    assert np.array_equal(first, second) == is_shared


def test_a_wrong_guess_at_the_evidence_is_mended_without_a_new_attempt():
    state, finish = when_measuring(ACCELERATED)
    state.cells["guess"][0] += 15
    state.cells["log_weight"][0] -= 15
    found, expected = finish(), fit(PROBLEM, [ACCELERATED], seed=2, min_effort=20)
    cells = state.cells[: state.progress[0]["cells"]]
    assert (found.status[0], state.progress[0]["attempt"]) == (OK, 0)
    assert cells["guess"][-1] - cells["guess"][0] == pytest.approx(expected.log_bf[0, 2], abs=5)
    assert (abs(found.log_bf - expected.log_bf) < 4 * np.hypot(found.log_bf_se, expected.log_bf_se)).all()


def test_one_chain_keeps_the_explanation_of_m0_while_the_others_walk():
    state, advance = when_measuring(ACCELERATED, WALKING)
    visited = []
    while state.progress[0]["stage"] == WALKING:
        visited.append(state.chains.core["cell"].copy())
        advance(1)
    stayed = np.flatnonzero((np.array(visited) == 0).all(axis=0))
    assert stayed.tolist() == [state.progress[0]["keeper"]]
    assert set(np.ravel(visited)) == set(range(state.progress[0]["cells"]))


def test_a_locus_is_not_done_until_its_chains_have_crossed_between_its_models():
    locus = synthetic_loci(PROBLEM, 11, 100)[10]
    assert fit(PROBLEM, [locus], relative_se=0.1, max_effort=20).status[0] == OK
    state, advance = when_measuring(locus, relative_se=0.1, max_effort=20)
    while state.progress[0]["stage"] != DONE:
        state.cells["crossings"][0] = 0
        fits = advance(1)
    assert fits.status[0] == EFFORT_CAP


def test_chance_excesses_do_not_add_up_to_suspicion_on_a_large_tree():
    problem = synthetic_problem(200, "gt")
    assert np.median(fit(problem, synthetic_loci(problem, 3, 100)).effort) < MIN_SUSPICIOUS / 2


def test_a_locus_with_suspects_is_watched_for_longer_unless_a_rough_answer_will_do():
    loci = synthetic_loci(PROBLEM, 11, 100)[10:]
    usual, rough = (fit(PROBLEM, loci, bayes_factor_se=error, relative_se=0.5) for error in (0.2, 1.0))
    assert rough.effort < MIN_SUSPICIOUS < usual.effort
