"""Posterior summaries, convergence and biased gene conversion."""

import itertools

import numpy as np
import pytest
from scipy import stats

import phyloacc_gpu
from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.results.substitutions import ancestral_bases, conversion_bias, marks
from phyloacc_gpu.sampler.constants import STATE_AFTER
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.posterior import PARAMETERS
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings
from tests.support.finished_runs import ACCELERATED, copy_of_example, run_example
from tests.support.problems import fits_at, make_locus, make_problem
from tests.support.runs import EXAMPLE

TREE = "(((a:0.1,b:0.1)ab:0.1,c:0.1)abc:0.1,(d:0.1,e:0.1)de:0.1)root;"


def test_summaries_of_the_kept_draws_match_a_plain_count():
    problem = make_problem(TREE, dict.fromkeys(["ab", "abc", "de", "root"], 0.1), targets=["ab"], reversal=True)
    sampler, parents = Sampler(problem, Settings(), 1), problem.species.parents
    task = task_of(sampler, [make_locus("GCTTACAAGT", "ACGTCCGTAC", "ACGTACGTAC", "ATGAACGTCC", "ACGTACGTAC")])
    state, fits = sampler.new_state(), task.blank_fits()
    fit_loci(
        sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, new_bench(sampler, 10), fits, 2**62
    )
    found, kept = fits_at(fits, 0), state.progress[0]["draws"][2]

    nibbles = state.sample.steps[2, state.sample.draws["row"][2, :kept], :, None] >> np.arange(0, 32, 4) & 15
    states = np.array(STATE_AFTER)[nibbles.reshape(kept, -1)[:, : len(parents)]]
    origins = (states == 2) & (states[:, parents] != 2)
    counts = np.bincount(origins.sum(axis=1).clip(0, 2), minlength=3)
    assert counts[1:].min() > 20
    assert found.state_probability[2] == pytest.approx(np.eye(3)[states].mean(axis=0))
    assert found.origin_probability[2] == pytest.approx(origins.mean(axis=0))
    assert found.origin_count_probability[2] == pytest.approx(counts / kept)
    assert found.off_target_probability[2] == pytest.approx(origins[:, 3:].any(axis=1).mean())
    alike, most = (states == found.pattern[2]).all(axis=1).sum(), np.unique(states, axis=0, return_counts=True)[1].max()
    assert found.pattern_probability[2] == pytest.approx(alike / kept)
    assert alike > most - np.sqrt(most)
    r2 = np.sort(np.exp(state.sample.draws["log_rates"][2, :kept, 1].astype(float)))
    quantiles = r2[(kept * np.array([0.5, 0.025, 0.975])).astype(int)]
    assert found.parameters[2, PARAMETERS.index("r2")] == pytest.approx([r2.mean(), *quantiles])


def test_the_examples_two_clades_count_as_two_accelerations(tmp_path):
    results = phyloacc_gpu.open_results(copy_of_example(tmp_path))
    loci, branches = results.loci(), results.branches()
    assert loci.loc[ACCELERATED, "accelerations"].between(1.9, 2.5).all()
    assert (loci.loc[ACCELERATED, "p_convergent"] > 0.95).all()
    assert (loci.drop(ACCELERATED)["p_convergent"] < 0.1).all()
    assert {origin.split(":")[0] for origin in loci.loc["L6", "origins"].split(",")} == {"divers", "walkers"}
    assert branches.loc[["diver1", "walker2"], "accelerated_loci"].tolist() == pytest.approx([4, 4], abs=0.2)
    assert set(branches["origins"].nlargest(2).index) == {"divers", "walkers"}
    assert branches["origins"].sum() == pytest.approx(loci["accelerations"].sum())
    assert branches.loc[["divers", "crow", "lizard"], "group"].tolist() == ["target", "other", "outgroup"]


def test_ancestral_bases_need_the_fewest_changes():
    species, random = make_problem(TREE).species, np.random.default_rng(0)
    bases = random.choice(np.array([1, 2, 4, 8, 5, 15], np.uint8), (5, 150))
    nodes = ancestral_bases(species, bases)
    assert np.isin(nodes, [1, 2, 4, 8]).all()
    assert (nodes[species.tips] & bases).all()
    inner = np.setdiff1d(np.arange(9), species.tips)
    fewest = np.full(150, 99)
    for choice in itertools.product([1, 2, 4, 8], repeat=4):
        trial = np.zeros_like(nodes)
        trial[species.tips], trial[inner] = bases, np.array(choice)[:, None]
        fewest = np.minimum(fewest, ((trial[:-1] & trial[species.parents[:-1]]) == 0).sum(axis=0))
    assert (nodes[:-1] != nodes[species.parents[:-1]]).sum(axis=0).tolist() == fewest.tolist()


def test_marks_show_changes_from_the_root():
    found = marks(make_problem(TREE).species, make_locus("GAC-", "GARC", "AAAC", "AAAC", "AAAT").bases)
    assert found.tolist() == [[3, 0, 2, 5], [3, 0, 0, 0], [0] * 4, [0] * 4, [0, 0, 0, 4]]


def test_only_changes_on_accelerated_branches_are_counted():
    problem, ancestor = make_problem(TREE), "ATGC" * 10
    changed = "GCGC" * 5 + "ATAC" + "ATGC" * 4
    bases = make_locus(changed, changed, ancestor, "TTGC" * 10, ancestor).bases
    bias = conversion_bias(problem, [bases, bases], np.array([np.arange(9) <= 2, np.arange(9) == 5]))
    assert np.array(bias[:3]).T.tolist() == [[11, 10, 1], [10, 0, 0]]
    assert bias.is_flagged.tolist() == [True, False]
    assert stats.binom.sf(9, 11, 0.3) < bias.p_value[0] < stats.binom.sf(9, 11, 0.45)


def test_unbiased_accelerations_are_seldom_flagged():
    problem = synthetic_problem(12, "gt")
    alignments = [locus.bases for locus in synthetic_loci(problem, 400, 300)]
    bias = conversion_bias(problem, alignments, np.tile(problem.free[2], (400, 1)))
    assert np.median(bias.substitutions) > 20
    assert bias.is_flagged.mean() <= 0.02


def test_a_run_flags_a_locus_whose_targets_turned_to_g_and_c(tmp_path):
    ancestor = "".join(np.random.default_rng(0).choice(list("ACGT"), 160))
    biased = ancestor[:90].translate(str.maketrans("AT", "GC")) + ancestor[90:]
    even = ancestor[:40].translate(str.maketrans("ACGT", "GTAC")) + ancestor[40:]
    tips = [line[1:] for line in (EXAMPLE / "loci.fa").read_text().split() if line[0] == ">"]
    rows = [f">{tip}\n{biased + even if 'diver' in tip else 2 * ancestor}\n" for tip in tips]
    (tmp_path / "a.fa").write_text("".join(rows))
    (tmp_path / "a.bed").write_text("biased\t0\t160\neven\t160\t320\n")
    loci = run_example(
        tmp_path / "out", alignment=tmp_path / "a.fa", bed=tmp_path / "a.bed", mode="st", mask=False
    ).loci()
    assert loci["gbgc"].tolist() == ["yes", "no"]
    assert loci["at_to_gc"].tolist() == [sum(base in "AT" for base in ancestor[:end]) for end in (90, 40)]
