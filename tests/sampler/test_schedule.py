"""What the schedule does between two rounds."""

from dataclasses import replace

import numpy as np
import pytest

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.hypotheses import M0, M1, free_branches
from phyloacc_gpu.model.problem import uniform_thetas
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.chain import FOR_A_PATH, FOR_DEPTH
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.posterior import EFFORT_CAP, OK
from phyloacc_gpu.sampler.spacing import space_bridges
from phyloacc_gpu.sampler.state import ABOVE, BELOW, CELL, DONE, EXPLORING, GAP, MEASURING, RISE, RUNG, WALKING
from tests.support.problems import fit, make_tasks

PROBLEM = synthetic_problem(12, "gt")
NULL, ACCELERATED = synthetic_loci(PROBLEM, 11, 300)[9:]
WITHOUT_LIMIT = 2**60
SUSPECTS_EFFORT = 3
"""The least that a locus with suspects takes."""


def when_measuring(locus, stage=MEASURING, problem=PROBLEM, **settings):
    """Returns its state, and a function that finishes its fit."""
    (task,) = make_tasks(problem, [locus], **settings)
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


@pytest.mark.parametrize("settings", [{}, {"evidence_se": 10.0}])
def test_the_stronger_of_two_explanations_gets_the_bridge(settings):
    """The log Bayes factor is 133 against a background path alone, and 116 in long runs."""
    problem = synthetic_problem(20, "gt")
    state, _ = when_measuring(synthetic_loci(problem, 11, 600, 1)[10], MEASURING, problem, **settings)
    assert state.progress[0]["bounds"] == pytest.approx([116, 133], abs=8)
    assert not state.chains.core["is_resting"].any()
    first_rung = state.plan.rung_rates.reshape(-1, WIDTH)[:, 0]
    assert np.mean(first_rung > 0.7) < 0.1  # a path would have many branches near the background's rate


@pytest.mark.parametrize("replicates", [3, 6])
def test_rival_explanations_need_neither_targets_nor_four_chains(replicates):
    problem = synthetic_problem(20, "gt")
    locus, without_targets = synthetic_loci(problem, 11, 600, 1)[10], free_branches(problem.species, [], ["s19"])
    state, finish = when_measuring(
        locus, MEASURING, replace(problem, free=without_targets), replicates=replicates, max_effort=15
    )
    assert np.isfinite(state.progress[0]["bounds"]).all()
    assert finish().log_bf[0, 2] == pytest.approx(116, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_every_attempt_looks_for_both_kinds_of_explanation(seed):
    state, advance = when_measuring(ACCELERATED, WALKING, seed=seed, bayes_factor_se=0.01, relative_se=1e-6)
    progress, cores, found = state.progress[0], state.chains.core, {1: set(), 2: set()}
    while (progress["attempt"], progress["stage"]) != (2, MEASURING):
        advance(1)
        assert progress["stage"] != DONE
        if progress["stage"] == EXPLORING:
            assert sorted(cores["cell"]) == [0, 0, 1, 2]
            found[progress["attempt"]] |= {*cores["scouting"], FOR_A_PATH * progress["keeps_a_path"]}
    assert found[1] == found[2] == {0, FOR_DEPTH, FOR_A_PATH}


def test_a_locus_is_not_done_until_its_chains_have_passed_between_its_models_both_ways():
    locus = synthetic_loci(PROBLEM, 11, 100)[10]
    assert fit(PROBLEM, [locus], relative_se=0.1, max_effort=20).status[0] == OK
    state, advance = when_measuring(locus, relative_se=0.1, max_effort=20)
    while state.progress[0]["stage"] != DONE:
        state.progress["passages"][0, 0, 1] = 0
        fits = advance(1)
    assert fits.status[0] == EFFORT_CAP


def test_errors_include_those_of_the_walk_until_chains_have_passed_its_bridge_both_ways():
    state, advance = when_measuring(ACCELERATED, relative_se=0.01, max_effort=6)
    while state.progress[0]["stage"] != DONE:
        state.progress["walk_errors"][0, 0], state.chains.core["last_model"] = 25, M0
        fits = advance(1)
    assert fits.log_bf_se[0] == pytest.approx([25, 0, 25], abs=1)


@pytest.mark.parametrize(("targets", "gap"), [(None, 0), (["s1"], 1)], ids=["in the targets", "elsewhere"])
def test_a_closed_bridge_gives_what_free_chains_do(targets, gap):
    locus = synthetic_loci(PROBLEM, 11, 800, 4)[10]
    problem = replace(PROBLEM, free=free_branches(PROBLEM.species, targets, ["s11"])) if targets else PROBLEM
    state, finish = when_measuring(locus, problem=problem)
    assert state.progress[0]["closed_gap"] == gap
    closed, free = finish(), fit(problem, [locus], seed=2, relative_se=0.015)
    assert closed.status == free.status == OK
    assert closed.effort < free.effort
    assert (abs(closed.log_bf - free.log_bf) < 3 * np.hypot(closed.log_bf_se, free.log_bf_se)).all()
    np.testing.assert_allclose(closed.state_probability[0, 2], free.state_probability[0, 2], atol=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_an_explanation_is_kept_although_the_surrogate_of_another_cannot_propose_it(seed):
    """`log_bf3` is 188 against a background path, and 88 against deep coalescences, by slow walks both ways."""
    fits = fit(PROBLEM, synthetic_loci(PROBLEM, 11, 800, 3)[10:], seed=seed, relative_se=0.15)
    assert fits.log_bf[0, 2] == pytest.approx(88, rel=0.3)


@entry_point
def respace(cells):
    space_bridges(cells)


def test_rungs_gather_where_a_walk_found_a_long_step():
    cells = np.zeros(10, CELL)
    cells["visits"], cells["place"][1:-1] = 1, (np.arange(8) + 0.5) / 8
    cells["model"][1:-1] = RUNG
    cells["sums"][:, RISE, BELOW] = [0, 99, 1, 1, 1, 49, 1, 1, 1, 1]
    respace(cells)
    places = cells["next_place"][1:-1]
    assert (np.diff([0, *places, 1]) > 0).all()
    assert np.count_nonzero(abs(places - 0.5) < 1 / 16) in (2, 3)
    assert np.count_nonzero(places < 1 / 16) <= 1  # the step from the model draws none


def test_chance_excesses_do_not_add_up_to_suspicion_on_a_large_tree():
    problem = synthetic_problem(200, "gt")
    assert np.median(fit(problem, synthetic_loci(problem, 3, 100)).effort) < SUSPECTS_EFFORT / 2


def test_a_short_branch_below_a_long_one_is_no_suspect():
    """Its clade's lineage mostly starts in the long branch, whose substitutions are no excess."""
    tree = parse_newick("((((A:0.03,B:0.03):0.001,C:0.03):0.4,D:0.4):0.05,O:0.45);", "tree")
    species = species_tree(tree, [], "tree")
    thetas, free = uniform_thetas(species, 0.02), free_branches(species, ["A"], ["O"])
    problem = replace(PROBLEM, species=species, thetas=thetas, free=free)
    assert np.median(fit(problem, synthetic_loci(problem, 10, 300)).effort) < SUSPECTS_EFFORT / 2


def test_a_chain_reaches_a_model_only_with_a_gene_tree_that_is_typical_of_it():
    state, advance = when_measuring(synthetic_loci(PROBLEM, 11, 100)[10], relative_se=0.1, max_effort=20)
    while state.progress[0]["stage"] != DONE:
        state.cells["sums"][0, GAP, ABOVE] = -1e6  # as if M0 had a far stronger explanation
        fits = advance(1)
    assert state.cells["visits"][0] > 50
    assert (fits.status[0], state.progress["passages"][0, 0].sum()) == (EFFORT_CAP, 0)


def test_a_locus_with_suspects_is_watched_for_longer_unless_a_rough_answer_will_do():
    loci = synthetic_loci(PROBLEM, 11, 100)[10:]
    usual, rough = fit(PROBLEM, loci), [fit(PROBLEM, loci, bayes_factor_se=1.0), fit(PROBLEM, loci, relative_se=0.5)]
    assert max(fits.effort for fits in rough) < SUSPECTS_EFFORT < usual.effort
