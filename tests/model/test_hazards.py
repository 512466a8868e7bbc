"""Each hazard changes a simulated locus as it says."""

import dataclasses

import numpy as np
import pytest

from phyloacc_gpu.jobs.options import HAZARDS
from phyloacc_gpu.model.hazards import simulate_with_hazard
from phyloacc_gpu.model.priors import CutGamma, Priors
from phyloacc_gpu.model.simulation import scenario_states
from tests.support.problems import make_problem

TREE = "(((A:0.1,B:0.001)AB:0.1,(C:0.1,D:0.001)CD:0.1)in:0.1,E:0.1)root;"
PROBLEM = dataclasses.replace(make_problem(TREE, targets=["A"]), priors=Priors(r1=CutGamma(1e6, 2e-7)))
A, C, G, T = 1, 2, 4, 8


def simulated(hazard, sites, seed=0, problem=PROBLEM):
    states = scenario_states(problem, accelerated=False)
    locus, place = simulate_with_hazard(problem, states, sites, hazard, np.random.default_rng(seed))
    return locus.bases, place


@pytest.mark.parametrize("hazard", ["patch", "patch_elsewhere", "inversion"])
def test_a_run_lies_where_the_truth_says_and_nowhere_else(hazard):
    (clean, _), (bases, place) = simulated("none", 100), simulated(hazard, 100)
    name, ends = place.split(":")
    tip, (first, last) = "ABCDE".index(name), map(int, ends.split("-"))
    assert (tip == 0) == (hazard != "patch_elsewhere")
    old, new = clean[tip, first - 1 : last].copy(), bases[tip, first - 1 : last]
    assert 12 <= len(old) <= 30
    assert (old != new).mean() > 0.4
    assert (new[::-1].astype(int) * old == 8).all() == (hazard == "inversion")
    clean[tip, first - 1 : last] = new
    assert (clean == bases).all()


@pytest.mark.parametrize(("hazard", "least", "most"), [("gbgc", 6, 100), ("weak_gbgc", 1.2, 3)])
def test_conversion_turns_only_the_targets_to_g_and_c(hazard, least, most):
    bases, _ = simulated(hazard, 20_000)
    to_strong = [(np.isin(bases[old], [A, T]) & np.isin(bases[old - 1], [C, G])).mean() for old in (1, 3)]
    assert least < to_strong[0] / to_strong[1] < most


def test_substitutions_cluster_as_each_hazard_says():
    def figures(hazard):
        bases, _ = simulated(hazard, 100_000)
        is_changed, is_cpg = bases[0] != bases[1], (bases[1] == C) & (np.roll(bases[1], -1) == G)
        groups = np.roll(is_changed, 1), is_cpg, bases[2] != bases[3]
        return np.array([is_changed[group].mean() for group in groups]) / is_changed.mean()

    usual = figures("none")
    for column, hazard in enumerate(("double_hits", "cpg", "site_rates")):
        assert figures(hazard)[column] > 1.4 * usual[column], hazard


def test_branch_noise_spreads_a_branchs_changes_and_keeps_their_mean():
    usual, noisy = (
        np.array([np.not_equal(*simulated(hazard, 10_000, seed)[0][:2]).sum() for seed in range(60)])
        for hazard in ("none", "branch_noise")
    )
    assert noisy.mean() == pytest.approx(usual.mean(), rel=0.15)
    assert noisy.std() > 3 * usual.std()


@pytest.mark.parametrize("hazard", HAZARDS)
def test_every_hazard_works_without_targets_and_on_one_site(hazard):
    problem = make_problem(TREE, dict.fromkeys(["AB", "CD", "in", "root"], 0.02))
    assert np.isin(simulated(hazard, 1, problem=problem)[0], [A, C, G, T]).all()
