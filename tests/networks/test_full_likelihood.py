"""The full likelihood of a network, against exact values and against moments of the diffusion."""

import dataclasses
import itertools
import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import betaln

from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.full import FullLikelihood, TooCostly, plan
from phyloacc_gpu.networks.genotypes import MISSING
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes, simulate_markers
from tests.support.network_oracles import column_probability, moments_of
from tests.support.networks import HYBRID, STACKED, all_columns, genotypes_of, random_network

MODELS = [MarkerModel(), MarkerModel(0.7), MarkerModel(0.4, 2), MarkerModel(0.35, 2, 0), MarkerModel(0.35, 2, 1)]


def loglik(network, genotypes, members, model):
    return FullLikelihood(genotypes.as_markers(members, model), model).loglik(network)


def polymorphic_triple(markers, rows):
    is_in = np.isin(np.arange(len(markers.species)), rows).astype(np.uint8)[:, None]
    triple = Markers(markers.species, markers.sampled * is_in, markers.ones * is_in)
    return triple.at_sites(np.ptp(markers.ones[list(rows)], axis=0) > 0)


def test_every_exact_value_of_the_reference_cases(shared_data):
    for case in json.loads((shared_data / "networks" / "golden.json").read_text())["cases"]:
        network, members, exact = parse_network(case["network"]), case["taxon_map"], dict(case["exact"])
        dominant = int(case["dominant_allele"]) if case["dominant"] else None
        model = MarkerModel(case["pi0"], 1 + case["diploid"], dominant, drop_incomplete_sites=True)
        columns = Counter(case["pattern_counts"]).elements()
        kept = [column for column in columns if not case["polymorphic_only"] or len(set(column)) > 1]
        markers = genotypes_of(case["individuals"], kept).as_markers(members, model)
        for column, probability in exact.pop("pattern_probabilities").items():
            found = loglik(network, genotypes_of(case["individuals"], [column]), members, model)
            assert math.exp(found) == pytest.approx(probability, rel=1e-9, abs=0)
        if case["polymorphic_only"]:  # filtered for each triple and yet not conditioned, which no option does
            triples = (polymorphic_triple(markers, rows) for rows in itertools.combinations(range(len(members)), 3))
            found = sum(FullLikelihood(triple, MarkerModel(model.pi0)).loglik(network) for triple in triples)
            assert found == pytest.approx(exact.pop("pseudo_loglik"), rel=1e-9)
        for key, value in exact.items():
            likelihood = {"full": FullLikelihood, "pseudo": PseudoLikelihood}[key.split("_")[0]]
            own = dataclasses.replace(model, polymorphic_only=key.endswith("conditioned"))
            assert likelihood(markers, own).loglik(network) == pytest.approx(value, rel=1e-9), (case["name"], key)


@pytest.mark.parametrize("seed", range(15))
def test_any_network_with_missing_data_and_conditioning(seed):
    model, network = MODELS[seed % 5], random_network(3, 1 + seed % 3, seed)
    members = named_individuals(network, [2, 1, 1] if model.ploidy == 2 else [2, 2, 1])
    leaves = [leaf for leaf, own in enumerate(members.values()) for _ in own]
    genotypes = simulate_genotypes(network, dataclasses.replace(model, polymorphic_only=True), members, 12, seed)
    genotypes.states[np.random.default_rng(seed).random(genotypes.states.shape) < 0.25] = MISSING
    moment, highest = moments_of(network, model), 2 if (model.ploidy, model.dominant) == (2, None) else 1

    for conditioned, complete in itertools.product((False, True), repeat=2):
        expected = 0
        for column in genotypes.states.T:
            constants = [np.where(column == MISSING, MISSING, state) for state in (0, highest)]
            if complete and len(set(np.array(leaves)[column != MISSING])) < 3:
                continue
            if conditioned and any((column == constant).all() for constant in constants):
                continue
            chance, *others = (column_probability(moment, leaves, each, model) for each in (column, *constants))
            expected += math.log(chance / (1 - conditioned * sum(others)))
        own = dataclasses.replace(model, polymorphic_only=conditioned, drop_incomplete_sites=complete)
        assert loglik(network, genotypes, members, own) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_the_columns_of_a_tangle_sum_to_one(model):
    network = random_network(4, 5, 1)
    members = named_individuals(network, [2, 1, 1, 1])
    markers = all_columns(members, model).as_markers(members, model)
    phases = 1 if markers.heterozygotes is None else 2.0 ** markers.heterozygotes.sum(axis=0)
    assert np.sum(FullLikelihood(markers, model).site_probabilities(network) * phases) == pytest.approx(1, abs=1e-13)


def test_large_samples_and_tiny_probabilities_keep_their_digits():
    """On one theta the frequency stays Beta, so a sample from one species has a closed form."""
    model, ones = MarkerModel(0.3), np.array([0, 1, 2, 45, 89, 90])
    network = parse_network("[1e-7]((A:0.3,B:0.1):0.2,C:1);")
    sampled, counts = np.zeros((2, 3, len(ones)), np.uint8)
    sampled[0], counts[0] = 90, ones
    alpha, beta = 1e-7 * model.u, 1e-7 * model.v
    expected = np.exp(betaln(alpha + ones, beta + (90 - ones)) - betaln(alpha, beta))
    found = FullLikelihood(Markers(network.names, sampled, counts), model).site_probabilities(network)
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_hundreds_of_species_do_not_underflow():
    """With no lengths at all, the species are one population."""
    network = random_network(300, 0, 1)
    star = dataclasses.replace(network, lengths=0 * network.lengths)
    ones = (np.arange(300) % 2).astype(np.uint8)[:, None]
    likelihood = FullLikelihood(Markers(network.names, np.ones_like(ones), ones), MarkerModel())
    assert likelihood.loglik(star) == pytest.approx(betaln(150.05, 150.05) - betaln(0.05, 0.05), rel=1e-12)
    isolated = dataclasses.replace(network.with_theta(1e-9), lengths=np.full(network.lengths.shape, 1e-6))
    assert -5000 < likelihood.loglik(isolated) < math.log(1e-308)


@pytest.mark.parametrize("seed", range(5))
def test_the_gradient_is_the_slope(seed):
    model = dataclasses.replace(MODELS[seed], polymorphic_only=seed % 2 == 0)
    network = random_network(4, 2, seed)
    network = dataclasses.replace(network, lengths=network.lengths + 0.001)
    likelihood = FullLikelihood(simulate_markers(network, model, 4 // model.ploidy, 400, seed), model)
    network = network.with_leaf_order(network.names[::-1])
    value, *slopes = likelihood.gradient(network)
    assert value == pytest.approx(likelihood.loglik(network), rel=1e-14)
    for field, slope in zip(("lengths", "gammas", "thetas"), slopes, strict=True):
        step = 1e-7 * np.random.default_rng(seed).normal(size=slope.shape)
        step *= network.parents[:, 1:] >= 0 if field == "gammas" else 1
        more, less = (dataclasses.replace(network, **{field: getattr(network, field) + s}) for s in (step, -step))
        assert 2 * np.sum(slope * step) == pytest.approx(likelihood.loglik(more) - likelihood.loglik(less), rel=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_for_three_species_the_pseudo_likelihood_is_the_full_one(seed):
    """With samples so large that its reticulations both spread and split them."""
    model, network = dataclasses.replace(MODELS[seed % 5], polymorphic_only=seed < 3), random_network(3, 4, seed)
    markers = simulate_markers(network, model, [4 // model.ploidy, 2, 1], 100, seed)
    (found,) = PseudoLikelihood(markers, model).gradients([network])
    value, by_length, by_gamma, by_theta = FullLikelihood(markers, model).gradient(network)
    assert found.loglik == pytest.approx(value, rel=1e-12)
    pairs = (found.lengths, by_length), (np.diff(found.gammas), np.diff(by_gamma)), (found.theta, by_theta.sum())
    for own, expected in pairs:
        np.testing.assert_allclose(own, expected, rtol=1e-5, atol=1e-5)


def test_a_gamma_of_zero_leaves_a_tree():
    markers = simulate_markers(HYBRID, MarkerModel(), 2, 500, 1)
    likelihood = FullLikelihood(markers, MarkerModel())
    one_sided = dataclasses.replace(HYBRID, gammas=HYBRID.gammas.round())
    tree = parse_network("[0.03](A:0.045,((B:0.015,C:0.015):0.015,D:0.03):0.015);")
    assert likelihood.loglik(one_sided) == pytest.approx(likelihood.loglik(tree), rel=1e-13)


def test_threads_share_one_likelihood():
    networks = [random_network(5, 2, seed) for seed in range(100)]
    likelihood = FullLikelihood(simulate_markers(networks[0], MarkerModel(), 1, 500, 1), MarkerModel())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(likelihood.loglik, networks)) == [likelihood.loglik(network) for network in networks]


def test_a_costly_network_is_refused_before_any_planning(monkeypatch):
    monkeypatch.setattr(plan, "_Planner", None)
    network = random_network(40, 25, 1)
    likelihood = FullLikelihood(simulate_markers(network, MarkerModel(), 3, 100, 1), MarkerModel())
    with pytest.raises(TooCostly, match=r"would take about \S+ years and \S+ GB"):
        likelihood.loglik(network)
    with pytest.raises(TooCostly, match="at most 600 gene copies"):
        FullLikelihood(simulate_markers(STACKED, MarkerModel(), 250, 1, 1), MarkerModel())


def test_the_estimate_of_the_cost_is_near_the_truth():
    for seed in range(30):
        below, copies = random_network(6, seed % 5, seed).edges_below(), [1 + seed % 2] * 6
        nodes, cost = plan.order_nodes(below, copies)
        products = plan.make_plan(below, copies, nodes).steps[:, plan.OUTER :].prod(axis=1).sum()
        assert 1 / 3 < cost.products / products < 10
