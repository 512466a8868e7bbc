"""The simulator, against msprime and against the model's formulas."""

import itertools

import msprime
import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.model.priors import Beta, CutGamma
from phyloacc_gpu.model.simulation import draw_gene_tree, draw_states, scenario_states, simulate_locus
from tests.support.oracles import state_patterns
from tests.support.problems import SUBSTITUTION, make_problem

TREE = "(((A:0.05,B:0.08)AB:0.01,(C:0.02,D:0.04)CD:0.03)ABCD:0.015,E:0.06)root;"
THETAS = {"AB": 0.05, "CD": 0.04, "ABCD": 0.02, "root": 0.07}
PAIRS = list(itertools.combinations(range(5), 2))
TREES = 6000


def msprime_trees(species):
    """Haploid populations of size theta / 2, in which a generation is one substitution per site."""
    ages = species.heights - species.heights.min()
    demography = msprime.Demography()
    for name in species.names:
        demography.add_population(name=name, initial_size=THETAS.get(name, 1) / 2)
    for branch, below in enumerate(species.children):
        if below:
            derived = [species.names[child] for child in below]
            demography.add_population_split(ages[branch], derived=derived, ancestral=species.names[branch])
    demography.sort_events()
    samples = [msprime.SampleSet(1, population=species.names[tip], time=ages[tip]) for tip in species.tips]
    for replicate in msprime.sim_ancestry(
        samples, demography=demography, ploidy=1, num_replicates=TREES, random_seed=1
    ):
        tree = replicate.first()
        yield {sum(1 << tip for tip in tree.samples(node)): tree.branch_length(node) for node in tree.nodes()}


def our_trees(problem, rates, count=TREES):
    random = np.random.default_rng(1)
    for _ in range(count):
        tree = draw_gene_tree(problem.species, problem.thetas, rates, random)
        yield dict(zip(tree.clades({name: 1 << bit for bit, name in enumerate("ABCDE")}), tree.lengths, strict=True))


def distance(edges, one, other):
    return sum(length for clade, length in edges.items() if (clade >> one & 1) != (clade >> other & 1))


def test_gene_trees_match_msprimes():
    problem = make_problem(TREE, THETAS)
    samples = list(our_trees(problem, np.ones(9))), list(msprime_trees(problem.species))
    for pair in PAIRS:
        assert stats.ks_2samp(*([distance(edges, *pair) for edges in trees] for trees in samples)).pvalue > 0.001
    topologies = [[frozenset(edges) for edges in trees] for trees in samples]
    counts = np.array([[sample.count(topology) for sample in topologies] for topology in set().union(*topologies)])
    common = counts.sum(axis=1) >= 20
    assert common.sum() > 20
    assert stats.chi2_contingency([*counts[common], counts[~common].sum(axis=0)]).pvalue > 0.001


def test_time_in_each_branch_is_stretched_by_its_rate():
    problem = make_problem(TREE, THETAS)
    rate_of = {"A": 2, "B": 3, "AB": 0.5, "ABCD": 0.25, "E": 4, "root": 0.1}
    rates = np.array([rate_of.get(name, 1) for name in problem.species.names])
    distances = np.array([distance(edges, 0, 4) for edges in our_trees(problem, rates, 2000)])
    waits = (distances - (0.05 * 2 + 0.01 * 0.5 + 0.015 * 0.25 + 0.06 * 4)) / (2 * 0.1)
    assert stats.kstest(waits, stats.expon(scale=THETAS["root"] / 2).cdf).pvalue > 0.001


def test_in_st_mode_the_gene_tree_is_the_species_tree():
    (edges,) = our_trees(make_problem(TREE), np.full(9, 2), 1)
    assert edges == pytest.approx({1: 0.1, 2: 0.16, 3: 0.02, 4: 0.04, 8: 0.08, 12: 0.06, 15: 0.03, 16: 0.12, 31: None})


@pytest.mark.parametrize("reversal", [False, True])
def test_states_follow_their_prior(reversal):
    problem = make_problem("((A:1,B:1):1,C:1);", outgroup=["C"], reversal=reversal, alpha=Beta(2, 1), beta=Beta(2, 2))
    random = np.random.default_rng(1)
    drawn = [tuple(draw_states(problem, M2, random).of_branch) for _ in range(10_000)]
    expected = {tuple(states): probability * len(drawn) for states, probability, _ in state_patterns(problem, M2)}
    assert stats.chisquare([drawn.count(states) for states in expected], list(expected.values())).pvalue > 0.001


def test_rates_and_composition_follow_their_priors():
    problem = make_problem("(A:1,B:1)root;", {"root": 0.1}, r1=CutGamma(5, 0.2, upper=1.0))
    random = np.random.default_rng(1)
    loci = [simulate_locus(problem, scenario_states(problem, False), 1, random) for _ in range(2000)]
    uncut = stats.gamma(5, scale=0.2)
    assert stats.kstest([locus.r1 for locus in loci], lambda x: uncut.cdf(x) / uncut.cdf(1)).pvalue > 0.001
    assert stats.kstest([locus.r2 for locus in loci], stats.gamma(10, scale=0.2).cdf).pvalue > 0.001
    assert stats.kstest([2 * locus.pi_a for locus in loci], stats.beta(10, 10).cdf).pvalue > 0.001


def test_columns_follow_the_rate_matrix_at_the_locus_own_composition():
    problem = make_problem("(A:0.3,B:0.5)root;", {"root": 0.1}, targets=["A"])
    locus = simulate_locus(problem, scenario_states(problem, True), 200_000, np.random.default_rng(1))
    pi = np.array([locus.pi_a, 0.5 - locus.pi_a, 0.5 - locus.pi_a, locus.pi_a])
    rates = SUBSTITUTION.exchangeabilities * pi
    length = sum(locus.gene_tree.lengths[:-1])
    assert length > 0.3 * locus.r2 + 0.5 * locus.r1
    expected = pi[:, None] * expm((rates - np.diag(rates.sum(axis=1))) * length)
    observed = stats.contingency.crosstab(*locus.bases).count
    assert stats.chisquare(observed.ravel(), 200_000 * expected.ravel()).pvalue > 0.001
