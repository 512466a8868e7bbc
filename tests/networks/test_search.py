"""The search: its fits against SciPy's, and its result against enumeration."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize

from benchmarks.network_truths import FIGURE_6
from benchmarks.validation.networks._trials import MODEL, Design
from benchmarks.validation.study import Plan
from phyloacc_gpu.formats.rich_newick import parse_network, rich_newick
from phyloacc_gpu.networks.full import FullLikelihood, TooCostly
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.search import runner
from phyloacc_gpu.networks.search.ascent import ZERO, Constraints, ascend
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.fit import FINE
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.moves import Add, Delete, MoveTop, Reverse, Surroundings, apply
from phyloacc_gpu.networks.search.ranking import clock_ranking
from phyloacc_gpu.networks.search.result import TIE
from phyloacc_gpu.networks.search.runner import Progress
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.support import Part, support_of
from phyloacc_gpu.networks.search.tidying import clades_hash
from phyloacc_gpu.networks.simulation import simulate_markers
from tests.support.searches import FIVE, FIVE_TEXT, QUICK, all_trees, dated, landscape


def test_slides_reach_each_of_the_105_trees_of_five_species_once():
    trees = all_trees()
    clusters = {frozenset(support_of(tree.network, [tree.network]).parts) for tree in trees}
    assert len(trees) == len(clusters) == 105


def test_every_move_leaves_a_dated_binary_network():
    random, current, sizes = np.random.default_rng(1), dated(FIVE_TEXT), set()
    for _ in range(1500):
        around = Surroundings(current)
        kinds = [
            around.slides(),
            around.turns(),
            around.deletions(),
            [around.random_regraft(random, random.random() < 0.5)],
        ]
        moves = kinds[random.integers(4)] if current.reticulations > 3 or random.random() < 0.7 else []
        current = (
            apply(moves[random.integers(len(moves))] if moves else around.random_addition(random), current) or current
        )
        network, heights = current.network, current.heights
        sizes.add(current.reticulations)
        for node, edges in enumerate(network.edges_below()):
            assert len(edges) == (0 if node < 5 else 1 if node in network.reticulations else 2)
            assert all(child < node and heights[child] <= heights[node] for child, _ in edges)
        assert (network.parents[:-1, 0] >= 0).all()
        assert dated(rich_newick(network)).key == current.key
    assert sizes >= {0, 1, 2, 3}


def test_moves_do_what_they_say():
    network = dated(FIVE_TEXT)
    (hybrid,) = network.network.reticulations
    minor, leaf = (hybrid, int(network.network.gammas[hybrid].argmin())), {n: (i, 0) for i, n in enumerate(FIVE.names)}
    tree = apply(Delete(minor), network)
    assert tree.key == dated("((((Q,A),L),R),C);").key
    assert apply(Add(leaf["Q"], leaf["R"], 0.5, 0.3), tree).key == network.key
    assert apply(Add(leaf["Q"], leaf["A"], 0.5, 0.3), tree) is None  # between sisters
    assert apply(Reverse(minor), network).key == dated("(((((Q,(R)#H1),A),L),#H1),C);").key
    assert apply(MoveTop(minor, leaf["C"], 0.5), network).key == dated("(((((Q)#H1,A),L),R),(#H1,C));").key


@pytest.mark.parametrize("seed", range(10))
def test_the_ascent_solves_a_quadratic_problem_as_slsqp_does(seed):
    random, size = np.random.default_rng(seed), 8
    root, peak = random.normal(size=(size, size)), random.normal(size=size)
    curvature = root @ root.T + 0.1 * np.eye(size)
    pairs = [(0, ZERO), *(pair[::-1] for pair in itertools.combinations(range(size), 2) if random.random() < 0.4)]
    rules = (np.eye(size + 1)[[upper for upper, _ in pairs]] - np.eye(size + 1)[[lower for _, lower in pairs]])[
        :, :size
    ]

    def loss(x):
        return (x - peak) @ curvature @ (x - peak) / 2

    start, constraints = np.arange(size) + 1.0, Constraints(*np.array(pairs).T.copy(), np.zeros(len(pairs)))
    ascent = ascend(start, np.eye(size), constraints, 1e-13, rescale=True)
    x = next(ascent)
    with pytest.raises(StopIteration) as stop:
        while True:
            assert (rules @ x > -1e-14).all()
            x = ascent.send((-loss(x), curvature @ (peak - x), -math.inf))
    expected = minimize(loss, start, method="SLSQP", constraints={"type": "ineq", "fun": rules.__matmul__}, tol=1e-12)
    assert -stop.value.value.value == pytest.approx(expected.fun, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "individuals", "likelihood"),
    [(MarkerModel(), 1, "pseudo"), (MarkerModel(0.3, 2), 1, "pseudo"), (MarkerModel(0.6), 2, "full")],
)
@pytest.mark.parametrize("text", [FIVE_TEXT, "((((Q,L),A),C),R);"], ids=["true", "on the boundary"])
def test_no_nearby_parameters_beat_a_fit(model, individuals, likelihood, text):
    land = landscape(model, individuals, likelihood=likelihood)
    (fit,) = land.exact.fit([dated(text)], tolerance=FINE)
    score = (FullLikelihood if likelihood == "full" else PseudoLikelihood)(land.markers, model).loglik
    assert fit.loglik == pytest.approx(score(fit.dated.network), rel=1e-12)

    def loss(values):
        return (fit.loglik - score(fit.dated.with_values(values / 100).network)) / land.exact.unit

    def lengths(values):
        heights, (children, sides) = fit.dated.with_values(values).heights, np.nonzero(fit.dated.parents >= 0)
        return heights[fit.dated.parents[children, sides]] - heights[children]

    bounds = [(0, 99)] * (len(fit.dated.values) - 1) + [(1e-4, 99)]
    other = minimize(
        loss, 100 * fit.dated.values, method="SLSQP", bounds=bounds, constraints={"type": "ineq", "fun": lengths}
    )
    assert other.fun > -1e-3


def test_the_missing_reticulation_ranks_among_the_first():
    land = landscape(MarkerModel(), sites=100_000)
    (tree,) = land.proxy.fit([dated("((((Q,A),L),R),C);")])
    ranking = clock_ranking(tree.dated, PseudoLikelihood(land.markers, land.model).folded, land.proxy.weights)
    results = filter(None, (apply(move, tree.dated) for move in ranking.additions()))
    assert dated(FIVE_TEXT).key in [result.key for result in itertools.islice(results, 2)]


@pytest.mark.parametrize("conditioned", [False, True])
def test_with_several_copies_the_proxy_has_true_slopes_and_peaks_near_the_truth(conditioned):
    land = landscape(MarkerModel(0.4, 2, polymorphic_only=conditioned), sites=50_000)
    (fit,) = land.proxy.fit([dated(FIVE_TEXT).with_theta(0.003)])
    assert fit.dated.theta / fit.dated.heights[-1] == pytest.approx(0.01 / 0.08, rel=0.1)
    up, down, here = land.proxy.gradients([FIVE.with_theta(0.02 + step) for step in (1e-7, -1e-7, 0)])
    assert here.theta == pytest.approx((up.loglik - down.loglik) / 2e-7, rel=1e-5)


def test_the_search_finds_the_five_best_of_all_networks():
    land, networks = landscape(MarkerModel(), sites=2000, theta=0.01), {}
    for tree in (fit.dated for fit in land.proxy.fit(all_trees())):
        edges = Surroundings(tree).edges
        for target, source in itertools.product(edges, [*edges, (len(tree.parents) - 1, 0)]):
            if result := apply(Add(target, source, 0.5, 0.3), tree):
                networks.setdefault(result.key, result)
    fits = [fit for fit in land.proxy.fit(list(networks.values()), margin=100) if not fit.dated.has_unused_edge]
    expected = sorted((fit.loglik for fit in fits), reverse=True)[:5]
    result = search_networks(land.markers, land.model, SearchSettings(max_reticulations=1, theta=0.01))
    assert len(networks) > 1000
    assert [solution.loglik for solution in result.best] == pytest.approx(expected, abs=0.02)
    assert len({dated_from(solution.network, 0.01).key for solution in result.best}) == 5


@pytest.mark.parametrize(
    ("model", "individuals", "likelihood", "knows_theta"),
    [
        (MarkerModel(), 1, "pseudo", False),
        (MarkerModel(0.3), 1, "pseudo", False),
        (MarkerModel(0.4, 2), 1, "pseudo", True),
        (MarkerModel(polymorphic_only=True), 1, "pseudo", False),
        (MarkerModel(0.5, 2, max_copies=2), 10, "pseudo", True),
        (MarkerModel(), (2, 1, 1, 2, 1), "full", True),
    ],
)
def test_the_true_network_comes_first(model, individuals, likelihood, knows_theta):
    markers = simulate_markers(FIVE, model, individuals, 20_000, 2)
    result = search_networks(markers, model, SearchSettings(likelihood, **QUICK))
    best = result.best[0].network
    assert dated_from(best, 0.01).key == dated(FIVE_TEXT).key
    assert best.gammas[best.reticulations].min() == pytest.approx(0.3, abs=0.07)
    assert result.chosen.theta_is_known == result.coalescent_units_are_known == knows_theta
    assert not knows_theta or best.root_theta == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_spare_reticulations_score_higher_but_are_not_chosen(seed):
    markers = simulate_markers(FIVE, MarkerModel(), 1, 10_000, seed)
    result = search_networks(markers, MarkerModel(), SearchSettings("pseudo", restarts=0))
    assert result.best[0].reticulations > 1
    assert dated_from(result.chosen.network, 0.01).key == dated(FIVE_TEXT).key


@pytest.mark.parametrize(("sites", "number"), [(1000, 4), (1000, 16), (10_000, 16)])
def test_the_higher_of_two_peaks_in_a_reticulations_height_is_reported(sites, number):
    markers = Design(FIGURE_6, sites).markers(Plan(False, 1, 12), number)
    settings, random = SearchSettings("distances", 1), np.random.default_rng(1)
    land = Landscape(markers, MODEL, settings, None)
    truth = land.for_relaxed(dated_from(FIGURE_6, 0.01))
    starts = [truth.with_values(np.array([*np.sort(random.uniform(0, 0.5, 6)), 0.6, 0.01])) for _ in range(40)]
    starts += [start.with_values(start.values * (np.arange(8) > 0)) for start in starts]
    peaks = [fit.loglik for fit in land.relaxed.fit(starts, tolerance=FINE)]
    assert np.ptp(peaks) > 5 * TIE
    assert search_networks(markers, MODEL, settings).best[0].loglik == pytest.approx(max(peaks), abs=TIE / 10)


def test_polymorphic_sites_give_coalescent_units_but_no_theta():
    model = MarkerModel(0.5, 2, polymorphic_only=True)
    markers = simulate_markers(FIVE, model, 1, 50_000, 1)
    result = search_networks(markers, model, SearchSettings("pseudo", 1, restarts=0, exact_restarts=0))
    assert (result.chosen.theta_is_known, result.coalescent_units_are_known) == (False, True)
    found = dated_from(result.chosen.network, 0.01).heights[-1] / result.chosen.network.root_theta
    assert found == pytest.approx(0.08 / 0.01, rel=0.1)


def test_networks_that_the_data_cannot_tell_apart_tie():
    """Three distances cannot place a reticulation, but they can show that there is one."""
    truth = parse_network("((A:0.02,(B:0.01)#H1:0.01::0.4):0.05,(#H1:0.01::0.6,C:0.02):0.05);").with_theta(0.01)
    markers = simulate_markers(truth, MarkerModel(), 1, 10_000, 1)
    result = search_networks(markers, MarkerModel(), SearchSettings("pseudo", 2))
    assert {solution.reticulations for solution in result.best[: result.ranks.count(1)]} == {1}
    assert result.by_size[1].loglik > result.by_size[0].loglik + 10
    assert result.chosen_size == 0  # unequal rates would explain them too


def test_networks_that_cost_too_much_are_passed_over_with_a_warning(monkeypatch, caplog):
    gradient = FullLikelihood.gradient

    def trees_only(likelihood, network):
        if network.reticulations:
            raise TooCostly
        return gradient(likelihood, network)

    monkeypatch.setattr(FullLikelihood, "gradient", trees_only)
    markers = simulate_markers(FIVE, MarkerModel(), 1, 5000, 1)
    result = search_networks(markers, MarkerModel(), SearchSettings("full", **QUICK, replicates=1))
    assert [solution.reticulations for solution in result.by_size] == [0]
    assert "passed over" in caplog.text


def test_a_saturated_root_is_warned_of_and_no_edge_has_length_zero(caplog):
    deep = parse_network("(((A:0.01,B:0.01):0,C:0.01):9,D:9.01);").with_theta(0.01)
    for truth, is_deep in ((FIVE, False), (deep, True)):
        markers = simulate_markers(truth, MarkerModel(), 1, 200_000, 3)
        result = search_networks(markers, MarkerModel(), SearchSettings("pseudo", 0, restarts=0))
        assert ("saturated" in caplog.text) == is_deep
        assert all(s.network.lengths[s.network.parents >= 0].min() > 0 for s in result.best)


def outcome(result):
    return [
        (rich_newick(s.network), s.loglik)
        for s in [*result.best, *result.by_size, *itertools.chain(*result.replicates)]
    ]


@pytest.mark.parametrize("likelihood", ["distances", "pseudo"])
def test_the_seed_fixes_the_result_whatever_the_processes_and_the_interruptions(monkeypatch, likelihood):
    model, settings, kept = MarkerModel(0.4), SearchSettings(likelihood, **QUICK, replicates=3), {}
    markers = simulate_markers(FIVE, model, 1, 500, 1)
    expected = outcome(search_networks(markers, model, settings, progress=Progress({}, kept.__setitem__)))
    for done in ({number: kept[number] for number in numbers} for numbers in ([0, 2], range(len(kept) - 2))):
        new = {}
        assert outcome(search_networks(markers, model, settings, progress=Progress(done, new.__setitem__))) == expected
        assert new.keys() == kept.keys() - done.keys()
    monkeypatch.setattr(runner, "WORTH_PROCESSES_SECONDS", 0)
    assert outcome(search_networks(markers, model, settings, threads=2)) == expected
    assert (
        outcome(search_networks(markers, model, SearchSettings(likelihood, **QUICK, replicates=3, seed=2))) != expected
    )


def test_support_counts_clades_hybrids_and_their_sisters():
    others = ["((((Q,A),L),R),C);", "(((((Q:1)#H1:1::0.6,A),L),R),(#H1:1::0.4,C));", FIVE_TEXT]
    others.append("(((((Q:1)#H1:1::0.2,A),L),(#H1:1::0.8,R)),C);")
    parts = support_of(FIVE, [dated(text).network for text in others]).parts

    def share(kind, *clades):
        return parts[Part(kind, *(frozenset(map(FIVE.names.index, clade)) for clade in clades))]

    assert [share("clade", "QA"), share("clade", "QALR"), share("hybrid", "Q")] == [0.75, 1, 0.75]
    assert [share("hybrid_edge", "Q", "A"), share("hybrid_edge", "Q", "R")] == [0.75, 0.5]


def test_noise_buys_no_reticulation_where_species_have_several_copies():
    truth = parse_network(
        "[0.006](((A:0.012,(B:0.006)#H1:0.006::0.7):0.008,C:0.02):0.015,((#H1:0.004::0.3,D:0.01):0.012,E:0.022):0.013);"
    )
    markers = simulate_markers(truth, MarkerModel(), 2, 10_000, 4)
    result = search_networks(markers, MarkerModel(), SearchSettings("pseudo", 2, restarts=2, exact_restarts=0))
    assert result.by_size[2].loglik - result.by_size[1].loglik > 3 * result.unit
    assert result.chosen.reticulations == 1


def test_a_slide_is_recognised_after_a_change_elsewhere():
    def change(before, after):
        hashes = (clades_hash(dated(text, tuple("ABCDEF")).parents, 6) for text in (after, before))
        return next(hashes) - next(hashes)

    slide = change("(((A,B),C),((D,E),F));", "(((A,C),B),((D,E),F));")
    assert change("(((A,B),C),((D,F),E));", "(((A,C),B),((D,F),E));") == slide
    assert change("(((A,B),C),((D,E),F));", "(((B,C),A),((D,E),F));") != slide != 0
