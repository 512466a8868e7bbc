"""Each move leaves the prior unchanged.

The chains stand on the last rung, so the sequences guide their proposals in full, but every tree is scored on a locus
without data. Any error in a Hastings ratio then shows as a departure from the prior.
"""

import numpy as np
import pytest
from scipy import stats

from phyloacc_gpu.common.tree import tree_from_parents
from phyloacc_gpu.drivers.threaded import run_round
from phyloacc_gpu.likelihood.cpu import new_workspace
from phyloacc_gpu.likelihood.interface import blank_trees
from phyloacc_gpu.model.locus import site_patterns
from phyloacc_gpu.model.priors import Beta, CutGamma
from phyloacc_gpu.model.simulation import draw_gene_tree
from phyloacc_gpu.sampler.chain import MOVE_NAMES
from phyloacc_gpu.sampler.ladder import build_ladder
from phyloacc_gpu.sampler.posterior import PARAMETERS, summarize
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory
from tests.support.oracles import rate_nodes, state_patterns
from tests.support.problems import make_locus, make_problem

TREE = "(((A:0.05,B:0.07)AB:0.02,C:0.04)ABC:0.03,D:0.1)root;"
THETAS = {"AB": 0.09, "ABC": 0.03, "root": 0.06}
GUIDE = make_locus("AAAAAACG", "AAAAAAAA", "AAAAAACA", "AAAAAAAA")
MODEL_WEIGHTS = np.array([0.2, 0.3, 0.5])
CHAINS = 64
MOST_STANDARD_ERRORS = 4.5


def run_moves(problem, repeats, draws=4000):
    factory = ChainFactory(problem, Settings(replicates=CHAINS, draws=CHAINS * draws), seed=1)
    chains = factory.allocate(blank_trees(CHAINS, 4), GUIDE.bases.shape[1])
    factory.start(chains, GUIDE, build_ladder(problem, GUIDE.bases.shape[1], 1))
    top = chains.core["rung"] = chains.core["rungs"][0] - 1
    chains.rungs["log_weight"], chains.rungs["share"] = -np.inf, 1
    chains.rungs["log_weight"][:, top] = np.log(MODEL_WEIGHTS)
    chains.rungs["repeats"] = [repeats.get(name, 0) for name in MOVE_NAMES]
    no_data = new_workspace(
        site_patterns(make_locus(*"----").bases), problem.substitution.spectra(problem.compositions)
    )
    for is_recording, sweeps in ((False, 200), (True, draws)):
        chains.core["is_recording"], chains.core["sweeps_left"] = is_recording, sweeps
        run_round(chains, no_data, np.zeros(1))
    assert chains.core["accepted"][:, MOVE_NAMES.index(next(iter(repeats)))].min() > draws / 2
    return chains


def assert_means(draws, expected, expected_error=0):
    """`draws` is per chain, draw and statistic. The chains are independent, which gives the standard errors."""
    means = draws.mean(axis=1)
    errors = np.hypot(stats.sem(means), expected_error)
    assert (np.abs(means.mean(axis=0) - expected) <= MOST_STANDARD_ERRORS * errors).all()


def tree_statistics(tree):
    """For each set of tips, whether it is a clade and the length of its edge."""
    lengths = np.zeros(16)
    lengths[tree.clades({name: 1 << bit for bit, name in enumerate("ABCD")})[:-1]] = tree.lengths[:-1]
    return np.concatenate([lengths, lengths > 0])


@pytest.fixture(scope="module")
def coalescent_statistics():
    problem, random = make_problem(TREE, THETAS), np.random.default_rng(1)
    rates = np.full(7, problem.priors.r1.quantile(0.5))
    return np.array(
        [tree_statistics(draw_gene_tree(problem.species, problem.thetas, rates, random)) for _ in range(60_000)]
    )


# A slide keeps the topology, so it needs a little help.
@pytest.mark.parametrize("repeats", [{"recoalesce": 14}, {"regraft": 14}, {"slide": 40, "recoalesce": 1}], ids=str)
def test_gene_tree_moves_keep_the_coalescent(repeats, coalescent_statistics):
    nodes = run_moves(make_problem(TREE, THETAS), repeats, draws=600).drawn_nodes
    trees = zip(
        nodes["parent"].view(np.int16).reshape(-1, 7).tolist(), nodes["length"].reshape(-1, 7).tolist(), strict=True
    )
    found = np.array([tree_statistics(tree_from_parents(parents, "ABCD", lengths)) for parents, lengths in trees])
    assert_means(
        found.reshape(*nodes.shape[:2], -1), coalescent_statistics.mean(axis=0), stats.sem(coalescent_statistics)
    )


def rate_moments(problem):
    nodes = [rate_nodes(prior, 60) for prior in (problem.priors.r1, problem.priors.r2)]
    return [points**power @ weights for power in (1, 2) for points, weights in nodes]


def drawn_rate_moments(chains):
    rates = chains.draws["rates"][:, :, 1:]
    return np.concatenate([rates, rates**2], axis=2)


@pytest.mark.parametrize("thetas", [None, THETAS], ids=["st", "gt"])
@pytest.mark.parametrize("reversal", [False, True], ids=["dollo", "reversal"])
@pytest.mark.parametrize("repeats", [{"flip": 100}, {"redraw_tree": 20}, {"redraw_clade": 30, "flip": 5}], ids=str)
def test_state_moves_keep_the_prior_of_states_and_rates(repeats, reversal, thetas):
    priors = {"reversal": reversal, "alpha": Beta(2, 3), "beta": Beta(1.5, 2), "beta2": Beta(0.7, 1)}
    problem = make_problem(TREE, thetas, targets=["A", "C"], outgroup=["D"], **priors)
    chains = run_moves(problem, repeats | {"r1": 1, "r2": 1, "recoalesce": 3 * bool(thetas)})

    expected = np.zeros(3**7)
    for model, weight in enumerate(MODEL_WEIGHTS):
        for states, probability, _ in state_patterns(problem, model):
            expected[states @ 3 ** np.arange(7)] += weight * probability
    patterns = chains.drawn_nodes["state"] @ 3 ** np.arange(7)
    assert expected[patterns].all()
    common = np.flatnonzero(expected > 0.002)
    assert_means(patterns[:, :, None] == common, expected[common])
    assert_means(chains.draws["weight"], MODEL_WEIGHTS)
    assert_means(drawn_rate_moments(chains), rate_moments(problem))


def test_rate_moves_keep_their_cut_gammas():
    problem = make_problem(TREE, r1=CutGamma(3, 0.2, 0.1, 0.9), r2=CutGamma(4, 0.3, lower=1.0))
    assert_means(drawn_rate_moments(run_moves(problem, {"r1": 5, "r2": 5})), rate_moments(problem))


def test_the_composition_move_keeps_its_beta():
    problem = make_problem(TREE, THETAS, pi=Beta(2, 5))
    twice_pi_a = 2 * problem.compositions[run_moves(problem, {"pi": 8}).draws["composition"], :1]
    assert_means(twice_pi_a ** [1, 2], [stats.beta(2, 5).moment(order) for order in (1, 2)])


def test_intervals_are_the_priors_quantiles_when_there_is_no_data():
    problem = make_problem(TREE, THETAS, targets=["A"], reversal=True, alpha=Beta(3, 2), beta=Beta(0.6, 2))
    posterior = summarize(run_moves(problem, {"flip": 60, "r1": 4, "r2": 4, "pi": 4}), problem)
    priors = {
        "r1": stats.gamma(5, scale=0.04),
        "r2": stats.gamma(10, scale=0.2),
        "alpha": stats.beta(3, 2),
        "beta": stats.beta(0.6, 2),
        "beta2": stats.beta(1, 1),
        "pi_a": stats.beta(10, 10, scale=0.5),
    }
    for name, (_, *quantiles) in zip(PARAMETERS, posterior.parameters[2], strict=True):
        median, lower, upper = priors[name].cdf(quantiles)
        assert median == pytest.approx(0.5, abs=0.02), name
        assert (lower, upper) == pytest.approx((0.025, 0.975), abs=0.006), name
