"""The pseudo-likelihood against exact values, and against a slow sum over sites that shares no code with it."""

import dataclasses
import functools
import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.genotypes import MISSING, Genotypes
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.pseudo import PseudoLikelihood, samples
from phyloacc_gpu.networks.pseudo.arithmetic import weighted_logs
from phyloacc_gpu.networks.simulation import simulate_markers
from tests.support.network_oracles import moments_of

# Stacked reticulations, parallel edges, a zero length, a theta per edge, and tips of unequal depth.
TANGLE = parse_network(
    "[0.05]((A:0.02:0.03,(((B:0.01:0.02,C:0:0.1):0.004:0.04)#H1:0.01:0.06:0.3)#H2:0.01:0.01:0.6):0.03:0.02,"
    "(((#H1:0.02:0.05:0.7,D:0.04:0.07):0.01:0.03)#H3:0.01:0.02:0.2,(#H3:0.02:0.09:0.8,#H2:0.03:0.04:0.4):0:0.05):0.01:0.08);"
)
PARALLEL = parse_network("[0.04]((((A:0.01,B:0.02):0.01)#H1:0.01::0.3,#H1:0.03::0.7):0.01,(C:0.02,D:0.02):0.03);")
SETTINGS = {
    "equal": (MarkerModel(), (1, 1, 1, 1)),
    "unequal": (MarkerModel(0.3), (1, 1, 1, 1)),
    "individuals": (MarkerModel(0.6), (1, 2, 2, 1)),
    "diploid": (MarkerModel(0.5, 2), (1, 1, 1, 1)),
    "dominant 0": (MarkerModel(0.35, 2, 0), (2, 1, 1, 1)),
    "dominant 1": (MarkerModel(0.35, 2, 1), (1, 1, 1, 1)),
}


def slow_loglik(network, model, species_of, states):
    moment = moments_of(network, model)
    if model.ploidy == 1:
        chances = [[1, -1], [0, 1]]
    else:
        chances = {None: [[1, -2, 1], [0, 2, -2], [0, 0, 1]], 0: [[1, 0, -1], [0, 0, 1]], 1: [[1, -2, 1], [0, 2, -1]]}
        chances = chances[model.dominant]

    @functools.cache
    def probability(column):
        terms = [[((leaf,) * power, weight) for power, weight in enumerate(chances[s]) if weight] for leaf, s in column]
        return sum(
            math.prod(weight for _, weight in choice) * moment(sum((nodes for nodes, _ in choice), ()))
            for choice in itertools.product(*terms)
        )

    total = 0
    for triple, site in itertools.product(itertools.combinations(range(len(network.names)), 3), states.T.tolist()):
        column = tuple((leaf, s) for leaf, s in zip(species_of, site, strict=True) if leaf in triple and s != MISSING)
        constants = [tuple((leaf, s) for leaf, _ in column) for s in (0, len(chances) - 1)]
        if model.drop_incomplete_sites and len({leaf for leaf, _ in column}) < 3:
            continue
        if not model.polymorphic_only:
            total += math.log(probability(column))
        elif column not in constants:
            total += math.log(probability(column) / (1 - sum(map(probability, constants))))
    return total


def as_markers(names, species_of, states, model):
    members = {name: [str(row) for row, own in enumerate(species_of) if own == leaf] for leaf, name in enumerate(names)}
    return Genotypes(tuple(map(str, range(len(states)))), states).as_markers(members, model)


def noisy_data(network, model, individuals, sites=70):
    random, species_of = np.random.default_rng(1), np.repeat(range(4), individuals).tolist()
    states = random.integers(0, 3 if model.ploidy == 2 and model.dominant is None else 2, (len(species_of), sites))
    states[:, :10] = 0
    states = np.where(random.random(states.shape) < 0.25, MISSING, states).astype(np.uint8)
    return species_of, states, as_markers(network.names, species_of, states, model)


@pytest.mark.parametrize("network", [TANGLE, PARALLEL.with_theta(0.04)], ids=["tangle", "parallel"])
@pytest.mark.parametrize(("conditioned", "drop"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_setting_matches_a_sum_over_sites(setting, conditioned, drop, network):
    model, individuals = SETTINGS[setting]
    model = dataclasses.replace(model, polymorphic_only=conditioned, drop_incomplete_sites=drop)
    species_of, states, markers = noisy_data(network, model, individuals)
    found = PseudoLikelihood(markers, model).loglik(network.with_leaf_order(network.names[::-1]))
    assert found == pytest.approx(slow_loglik(network, model, species_of, states), rel=1e-9)


@pytest.mark.parametrize("conditioned", [False, True])
@pytest.mark.parametrize("setting", SETTINGS)
def test_gradients_match_differences(setting, conditioned):
    model, individuals = SETTINGS[setting]
    model = dataclasses.replace(model, polymorphic_only=conditioned)
    network = dataclasses.replace(TANGLE.with_theta(0.03), lengths=TANGLE.lengths + 0.001)
    likelihood = PseudoLikelihood(noisy_data(network, model, individuals)[2], model)
    (gradient,) = likelihood.gradients([network])
    assert gradient.loglik == pytest.approx(likelihood.loglik(network), rel=1e-13)

    random, is_edge = np.random.default_rng(2), network.parents >= 0
    directions = {
        "lengths": random.normal(size=is_edge.shape) * is_edge,
        "gammas": random.normal(size=(len(is_edge), 1)) * is_edge[:, 1:] * [1, -1],
        "thetas": 1.0,
    }
    for (field, direction), slopes in zip(directions.items(), gradient[1:], strict=True):
        up, down = (
            likelihood.loglik(dataclasses.replace(network, **{field: getattr(network, field) + step * direction}))
            for step in (1e-6, -1e-6)
        )
        assert np.sum(slopes * direction) == pytest.approx((up - down) / 2e-6, rel=1e-5), field


def test_the_exact_values(shared_data):
    for case in json.loads((shared_data / "networks" / "golden.json").read_text())["cases"]:
        network = parse_network(case["network"])
        network = network if case["per_branch_theta"] else network.with_theta(case["theta"])
        columns = list(Counter(case["pattern_counts"]).elements())
        states = np.array([[MISSING if s == "?" else int(s) for s in column] for column in columns], np.uint8).T
        model = MarkerModel(
            case["pi0"], 1 + case["diploid"], int(case["dominant_allele"]) if case["dominant"] else None, False, True
        )
        markers = Genotypes(tuple(case["individuals"]), states).as_markers(case["taxon_map"], model)
        if not case["polymorphic_only"]:
            found = PseudoLikelihood(markers, model).loglik(network)
            assert found == pytest.approx(case["exact"]["pseudo_loglik"], rel=1e-9), case["name"]
            continue
        found = PseudoLikelihood(markers, dataclasses.replace(model, polymorphic_only=True)).loglik(network)
        assert found == pytest.approx(case["exact"]["pseudo_loglik_conditioned"], rel=1e-9)
        # The unconditioned value leaves out the sites that are constant in each triple.
        found = 0
        for rows in map(list, itertools.combinations(range(len(markers.species)), 3)):
            sampled = np.zeros_like(markers.sampled)
            sampled[rows] = np.ptp(markers.ones[rows], axis=0)
            found += PseudoLikelihood(Markers(markers.species, sampled, markers.ones * sampled), model).loglik(network)
        assert found == pytest.approx(case["exact"]["pseudo_loglik"], rel=1e-9)


def test_large_samples_lose_no_digits():
    """Copies that are missing at all sites but one must sum out exactly."""
    model, network = MarkerModel(0.4), parse_network("((A:0.01,B:0.01):0.002,C:0.012);").with_theta(0.001)
    small = simulate_markers(network, model, 2, 5000, seed=1)
    extra = Markers(small.species, np.full((3, 1), 40, np.uint8), np.zeros((3, 1), np.uint8))
    both = Markers(small.species, np.hstack([small.sampled, extra.sampled]), np.hstack([small.ones, extra.ones]))
    parts = [PseudoLikelihood(markers, model).loglik(network) for markers in (small, extra, both)]
    assert parts[2] == pytest.approx(parts[0] + parts[1], rel=1e-10)


def test_plans_in_pieces_give_the_same_result_and_a_huge_one_is_refused(monkeypatch):
    model = MarkerModel(0.4, 2, polymorphic_only=True)
    markers = noisy_data(TANGLE, model, (1, 2, 1, 1))[2]
    (whole,) = PseudoLikelihood(markers, model).gradients([TANGLE])
    monkeypatch.setattr(samples, "_ROOM", 1)
    for found, expected in zip(PseudoLikelihood(markers, model).gradients([TANGLE])[0], whole, strict=True):
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-7)
    monkeypatch.setattr(samples, "MAX_ENTRIES", 100)
    with pytest.raises(InputError, match="smaller max_copies"):
        PseudoLikelihood(markers, model).loglik(TANGLE)


def test_two_species_are_refused():
    with pytest.raises(InputError, match="likelihood=full"):
        PseudoLikelihood(Markers(("A", "B"), np.ones((2, 5), np.uint8), np.ones((2, 5), np.uint8)), MarkerModel())


def test_the_vector_logarithm_has_full_precision():
    for x in np.concatenate([np.geomspace(1e-290, 2, 500), 1 - np.geomspace(1e-15, 0.5, 100)]):
        assert weighted_logs(np.ones(1), np.array([x])) == pytest.approx(math.log(x), rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("model", "drawn"),
    [
        (MarkerModel(0.6, max_copies=1), 1),
        (MarkerModel(0.6, max_copies=2, drop_incomplete_sites=True), 2),
        (MarkerModel(0.6, polymorphic_only=True, max_copies=2), 2),
        (MarkerModel(0.35, 2, 1, max_copies=2), 1),
    ],
)
def test_max_copies_gives_the_mean_over_all_draws(model, drawn):
    species_of, states, markers = noisy_data(TANGLE, model, (3, 1, 3, 1), sites=25)
    expected = 0
    for site in states.T:
        called = [
            [row for row, own in enumerate(species_of) if own == leaf and site[row] != MISSING] for leaf in range(4)
        ]
        draws = list(itertools.product(*(itertools.combinations(rows, min(drawn, len(rows))) for rows in called)))
        columns = [np.where(np.isin(range(len(site)), sum(draw, ())), site, MISSING) for draw in draws]
        expected += slow_loglik(TANGLE, model, species_of, np.transpose(columns)) / len(draws)
    assert PseudoLikelihood(markers, model).loglik(TANGLE) == pytest.approx(expected, rel=1e-10)
