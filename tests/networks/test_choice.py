"""Which reticulations are chosen, on data that break the paper's model."""

import dataclasses

import numpy as np
import pytest

from benchmarks.network_snps import Scenario, draw_snps
from benchmarks.validation.networks.network_gene_flow import MODEL, judge
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.relaxed import miscalls
from phyloacc_gpu.networks.results.report import report
from phyloacc_gpu.networks.results.store import read_search, write_search
from phyloacc_gpu.networks.search.dated import dated_from, is_rooted_on
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import simulate_markers
from tests.support.searches import FIVE, FIVE_TEXT, dated

ONE = SearchSettings(max_reticulations=1, restarts=0, exact_restarts=0)
TREE = parse_network("[0.01]((((Q:0.01,A:0.01):0.01,L:0.02):0.02,R:0.04):0.04,C:0.08);")
# Two long edges that are not sisters share many repeated mutations.
UNEQUAL = parse_network("[0.01]((((Q:0.06,A:0.01):0.01,L:0.02):0.02,R:0.1):0.04,C:0.08);")


@pytest.mark.parametrize(
    "departure", [{"rate_sd": 0.3}, {"size_sd": 0.7}, {"errors": 0.02}, {"missing": 0.3, "rarest": 0.1, "diploids": 1}]
)
def test_a_tree_stays_a_tree(departure):
    scenario = Scenario(species=6, sites=30_000, **departure)
    snps = draw_snps(scenario, 1)
    result = search_networks(snps.markers, MODEL, ONE)
    truth = parse_network(snps.tree).with_leaf_order(snps.markers.species)
    assert dated_from(result.chosen.network, 0.01).key == dated_from(truth, 0.01).key


def test_errors_in_half_of_the_species_are_fitted_and_buy_no_reticulation(monkeypatch, tmp_path, caplog):
    departures = {"rate_sd": 0.2, "errors": 0.05, "has_uneven_errors": True, "missing": 0.2, "rarest": 0.05}
    markers = draw_snps(Scenario(sites=30_808, divergence=0.005, **departures), 313529633).markers
    bounds = 2 * Landscape(markers, MODEL, ONE, None).observed.miscalled
    assert bounds[::2].max() < 0.01 < bounds[1::2].min() and bounds[1::2].mean() == pytest.approx(0.025, abs=0.01)
    result = search_networks(markers, MODEL, ONE)
    assert result.chosen_size == 0
    rates = np.array(list(result.wrong_alleles.values()))
    assert rates[::2].max() < 0.01 and np.abs(np.log2(rates[1::2] / 0.025)).max() < 1
    write_search(tmp_path / "networks.h5", result, {"identity": {}})
    stored = read_search(tmp_path / "networks.h5")[0]
    assert stored.wrong_alleles == result.wrong_alleles
    with caplog.at_level("INFO", "phyloacc_gpu"):
        report(stored, ONE, tmp_path)
    worst = max(stored.wrong_alleles, key=stored.wrong_alleles.get)
    assert f"highest first: {worst} {stored.wrong_alleles[worst]:.1%}, " in caplog.text
    monkeypatch.setattr(miscalls, "_MOST_MISCALLED", 0.0)
    assert search_networks(markers, MODEL, ONE).chosen_size == 1  # so these data do put the fit to the test


@pytest.mark.parametrize("likelihood", ["distances", "pseudo"])
def test_unequal_rates_buy_no_reticulation_under_either_model(likelihood):
    markers = simulate_markers(UNEQUAL, MarkerModel(), 1, 300_000, 1)
    result = search_networks(markers, MarkerModel(), dataclasses.replace(ONE, likelihood=likelihood))
    assert result.chosen_size == 0
    if likelihood == "pseudo":
        assert result.by_size[1].loglik - result.by_size[0].loglik > 100 * result.unit
    else:
        tips = result.chosen.network.lengths[:2, 0]  # they reach to where lineages meet, half a theta further
        assert tips == pytest.approx([0.065, 0.015], rel=0.15)


def test_repeated_mutations_buy_no_reticulation_where_constant_sites_do_not_show_them():
    model = MarkerModel(polymorphic_only=True)
    assert search_networks(simulate_markers(UNEQUAL, model, 1, 100_000, 1), model, ONE).chosen_size == 0


def test_linked_sites_buy_no_reticulation_in_any_order_of_the_file():
    markers = simulate_markers(TREE, MarkerModel(), 1, 2000, 1)
    sites = np.arange(2000).repeat(30)
    linked = dataclasses.replace(markers.at_sites(sites), places=np.arange(len(sites)))
    shuffled = linked.at_sites(np.random.default_rng(1).permutation(len(sites)))
    unlinked, *others = (search_networks(each, MarkerModel(), ONE) for each in (markers, linked, shuffled))
    assert [each.chosen_size for each in others] == [0, 0]
    assert (
        others[0].tests[1][0].z
        == pytest.approx(others[1].tests[1][0].z)
        == pytest.approx(unlinked.tests[1][0].z, abs=0.5)
    )


def test_a_reticulation_is_described():
    markers = simulate_markers(FIVE, MarkerModel(), 1, 50_000, 1)
    result = search_networks(markers, MarkerModel(), SearchSettings(max_reticulations=2, restarts=0))
    (found,), network = result.reticulations, result.chosen.network
    assert found[:3] == (("Q",), ("A",), ("R",))
    assert 0.2 < found.gamma_low < 0.3 < found.gamma_high < 0.4
    assert found.gamma == network.gammas[network.reticulations].min()
    assert found.shown_by[:3] == ("Q", "A", "R") and found.p_value < 1e-6 and not found.other_hybrids
    assert result.tests[2][-1].p_value > 0.01


def test_gene_flow_is_found_among_all_departures():
    scenario = Scenario(rate_sd=0.2, size_sd=0.5, errors=0.01, missing=0.2, rarest=0.05, flow="pulse", gamma=0.15)
    snps = draw_snps(scenario, 1)
    assert judge(search_networks(snps.markers, MODEL, SearchSettings(restarts=0)), scenario, snps).covers_gamma


def test_a_direction_that_distances_cannot_tell_is_reported_as_uncertain():
    truth = parse_network("[0.01](((A:0.02,(B:0.01)#H1:0.01::0.7):0.03,(#H1:0.005::0.3,C:0.015):0.035):0.03,D:0.08);")
    (found,) = search_networks(simulate_markers(truth, MarkerModel(), 1, 50_000, 1), MarkerModel(), ONE).reticulations
    assert found.other_hybrids and "B" in (*found.hybrid, *found.other_hybrids)


def test_a_recent_hybrid_is_told_from_its_cousin_though_that_is_more_diverse():
    truth = parse_network(
        "[0.01](((A:0.02:0.04,(B:0.002)#H1:0.018::0.75):0.01,(#H1:0.002::0.25,C:0.004):0.026):0.03,D:0.06);"
    )
    model = MarkerModel(ploidy=2)
    markers = simulate_markers(truth, model, 2, 100_000, 1)
    assert np.count_nonzero(markers.ones % 4, axis=1).argmax() == truth.names.index("A")
    (found,) = search_networks(markers, model, ONE).reticulations
    assert found[:3] == (("B",), ("A",), ("C",)) and not found.other_hybrids


def test_genotype_errors_in_one_species_only_lengthen_its_edge():
    clean = simulate_markers(TREE, MarkerModel(), 1, 200_000, 1)
    is_wrong = np.random.default_rng(1).random(clean.ones.shape) < np.array([[0.03], [0], [0], [0], [0]])
    results = [
        search_networks(markers, MarkerModel(), ONE)
        for markers in (clean, dataclasses.replace(clean, ones=clean.ones ^ is_wrong))
    ]
    assert [(result.chosen_size, result.wrong_alleles) for result in results] == [(0, {})] * 2
    before, after = (result.chosen.network.lengths[:4, 0] for result in results)
    assert after - before == pytest.approx([0.03, 0, 0, 0], abs=0.003)


def test_support_counts_only_what_the_replicates_chose():
    settings = dataclasses.replace(ONE, replicates=5)
    for truth, is_hybrid in ((FIVE, True), (TREE, False)):
        result = search_networks(simulate_markers(truth, MarkerModel(), 1, 50_000, 3), MarkerModel(), settings)
        chose_one = np.mean(result.replicate_sizes)
        (support,) = (share for part, share in result.support(result.by_size[1]).parts.items() if part.kind == "hybrid")
        assert support == chose_one == 1 if is_hybrid else support <= chose_one < 0.5


@pytest.mark.parametrize(
    ("text", "outgroup", "is_rooted"),
    [
        (FIVE_TEXT, "C", True),
        (FIVE_TEXT, "R", False),
        ("(((Q,A),L),(R,C));", "RC", True),
        ("(((Q,A),L),(R,C));", "C", False),
        ("(((((Q)#H1,A),L),R),(#H1,C));", "C", True),
        ("(((((Q,#H1),A),L),R),(C)#H1);", "C", False),
    ],
)
def test_what_an_outgroup_allows(text, outgroup, is_rooted):
    assert is_rooted_on(dated(text), frozenset(map(FIVE.names.index, outgroup))) == is_rooted


@pytest.mark.parametrize("likelihood", ["distances", "pseudo"])
@pytest.mark.parametrize("outgroup", ["Q", "QA"])
def test_an_outgroup_fixes_the_root_and_receives_nothing_though_it_holds_the_hybrid(likelihood, outgroup):
    settings = dataclasses.replace(ONE, likelihood=likelihood, outgroup=list(outgroup), restarts=1, steps=20)
    result = search_networks(simulate_markers(FIVE, MarkerModel(), 1, 10_000, 1), MarkerModel(), settings)
    leaves = frozenset(map(FIVE.names.index, outgroup))
    assert all(is_rooted_on(dated_from(each.network, 0.01), leaves) for each in result.best + result.by_size)
    assert not any(set(outgroup) & set(each.hybrid) for each in result.reticulations)
