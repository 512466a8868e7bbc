"""The fit of the distances, against the likelihood's own moments, finite differences and SciPy."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.networks.blocks import genome_blocks, resampled
from phyloacc_gpu.networks.markers import POSITION_BITS, MarkerModel, Markers
from phyloacc_gpu.networks.pseudo.correlations import edge_terms, pair_moments
from phyloacc_gpu.networks.relaxed import fit
from phyloacc_gpu.networks.relaxed.correlation import diagram_of, products_with
from phyloacc_gpu.networks.relaxed.miscalls import as_lengths
from phyloacc_gpu.networks.relaxed.mixing import mixing_of
from phyloacc_gpu.networks.relaxed.observed import Observed
from phyloacc_gpu.networks.relaxed.priors import add_clock
from phyloacc_gpu.networks.relaxed.ranking import relaxed_ranking
from phyloacc_gpu.networks.relaxed.squares import least_squares
from phyloacc_gpu.networks.relaxed.step import bounded_step, factor_of
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.moves import apply, random_network
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import simulate_markers
from tests.support.searches import FIVE, FIVE_TEXT, dated


def random_point(seed):
    """Four reticulations among six species, so that some lie below others."""
    random = np.random.default_rng(seed)
    start = dated_from(random_network(6, 4, random), 0.01).with_root_height(0.5)
    values = fit._start(start.parents, 6, start.values, 0.6)[0]
    return start, values * random.uniform(0.7, 1.3, len(values)) + 0.01, random


@pytest.mark.parametrize("seed", range(4))
def test_the_correlations_are_the_likelihoods_where_lineages_meet_at_once(seed):
    start, values, _ = random_point(seed)
    last = fit.saturation_index(start)
    start = start.with_values(np.concatenate([start.values[:-5], values[last - 4 : last], [0.01]]))
    network = fit.network_at(start, values, 1.0)
    terms = edge_terms(network.parents, network.lengths, network.gammas, network.thetas, values[last])
    expected, pairs = pair_moments(network.parents, terms), np.triu_indices(6, 1)
    f = products_with(diagram_of(start.parents, 6, values), np.eye(6))[1]
    assert f[pairs] == pytest.approx(expected[pairs], abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_slopes_match_differences(seed):
    start, values, random = random_point(seed)
    contrasts, observed = random.normal(size=(5, 6)), random.normal(size=(5, 5))
    contrasts, observed = contrasts - contrasts.mean(axis=1, keepdims=True), observed + observed.T

    def squares(values):
        return least_squares(start.parents, values, contrasts, contrasts.T @ contrasts, observed)

    def clock(values, gradient=None):
        gradient = np.zeros(len(values)) if gradient is None else gradient
        return add_clock(start.parents, 6, values, gradient, np.zeros((len(values),) * 2))

    steps = 1e-6 * np.eye(len(values))
    jacobian = np.array([(squares(values - step)[1] - squares(values + step)[1]).ravel() / 2e-6 for step in steps])
    slopes, residuals, gradient, curvature = squares(values)
    assert gradient == pytest.approx(jacobian @ residuals.ravel(), abs=1e-6)
    assert curvature == pytest.approx(jacobian @ jacobian.T, abs=1e-6)
    factors = random.normal(size=len(slopes.mixing))
    assert slopes.combined(factors).ravel() == pytest.approx(factors @ jacobian[: len(factors)], abs=1e-6)
    clock(values, of_clock := np.zeros(len(values)))
    assert of_clock == pytest.approx([(clock(values + step) - clock(values - step)) / 2e-6 for step in steps], abs=1e-4)


def test_rates_of_wrong_alleles_are_fitted_as_in_a_ridge_regression():
    model = MarkerModel(polymorphic_only=True)
    land = Landscape(simulate_markers(FIVE, model, 1, 5000, 1), model, SearchSettings(), None)
    start, seen, contrasts = land.for_relaxed(dated(FIVE_TEXT)), land.observed, land.relaxed.contrasts
    point = dataclasses.replace(land.relaxed, has_clock=False).solve(start)

    def products(rates):
        kept = (1 - 2 * rates) / (1 - 2 * seen.miscalled)
        distances = (1 - np.outer(kept, kept) * (1 - 2 * seen.largest * seen.distances)) / 2 * (1 - np.eye(5))
        return -(contrasts.matrix @ distances @ contrasts.matrix.T).ravel() / (2 * seen.largest)

    steps = np.diag(seen.miscalled / np.sqrt(3))
    design = np.array([products(seen.miscalled + step) - products(seen.miscalled) for step in steps])
    to_rates = np.linalg.solve(design @ design.T + np.eye(5), design)
    misfit, rest = (contrasts.products - point.slopes.products).ravel(), np.eye(16) - design.T @ to_rates
    assert point.miscalled == pytest.approx(to_rates @ misfit)
    assert point.score == pytest.approx(-(misfit @ rest @ misfit + point.excess**2) / 2)
    last = fit.saturation_index(start)
    slopes = np.array([point.slopes.combined(one).ravel() for one in np.eye(last + 1)[:last]])
    assert point.gradient[:last] == pytest.approx(slopes @ rest @ misfit, abs=1e-6)
    assert point.curvature[:last, :last] == pytest.approx(slopes @ rest @ slopes.T, rel=1e-6, abs=1e-6)


def test_even_rates_of_wrong_alleles_become_lengths_that_keep_the_proportions_exactly():
    distances = np.abs(np.subtract.outer(*[np.array([0, 0.1, 0.3, 0.4])] * 2))
    lengths = as_lengths(np.full(4, 0.02), distances / 0.4, 0.4)
    flipped = 2 * 0.02 * 0.98  # just one of two calls
    called, pairs = distances * (1 - flipped) + (1 - distances) * flipped, np.triu_indices(4, 1)
    assert (distances + 0.4 * np.add.outer(lengths, lengths))[pairs] == pytest.approx(called[pairs] / 0.96**2)


@pytest.mark.parametrize("seed", range(10))
def test_the_bounded_step_is_scipys(seed):
    random = np.random.default_rng(seed)
    design, target = random.normal(size=(14, 12)), 3 * random.normal(size=14)
    bounds = -random.random(12) * (random.random(12) < 0.7), random.random(12)
    step, rise = bounded_step(factor_of(design.T @ design, 12 - seed, 1e-12), design.T @ target, *bounds)
    expected = lsq_linear(design, target, bounds, method="bvls")
    assert step == pytest.approx(expected.x, abs=1e-8)
    assert rise == pytest.approx(target @ target / 2 - expected.cost)


def test_a_curvature_that_rounding_left_indefinite_is_damped_more():
    lower = factor_of(np.diag([1.0, -5.0]), 2, 1.0).lower
    assert lower @ lower.T == pytest.approx(np.diag([31, 25]))
    with pytest.raises(FloatingPointError):
        factor_of(np.diag([1.0, -np.inf]), 2, 1.0)


def test_the_ranking_is_a_regression_of_the_residuals_on_each_new_edge_and_the_present_slopes():
    land = Landscape(simulate_markers(FIVE, MarkerModel(), 1, 5000, 1), MarkerModel(), SearchSettings(), None)
    start, contrasts = land.for_relaxed(dated(FIVE_TEXT)), land.relaxed.contrasts.matrix
    point, ranking = land.relaxed.solve(start), relaxed_ranking(start, land.relaxed)
    diagram, sources = diagram_of(start.parents, 5, point.values), ranking._sources
    through, f = products_with(diagram, np.eye(len(start.parents)))
    present = np.array([point.slopes.combined(one).ravel() for one in np.eye(len(point.slopes.mixing))])
    projection = present.T @ np.linalg.solve(present @ present.T + np.eye(len(present)), present)
    for edge, source in np.argwhere(sources.is_allowed[..., -1]):
        child, own = sources.children[edge], through[sources.children[edge]]
        change = (f[sources.children[source]] + f[sources.tops[source]]) / 2 - f[sources.tops[edge]]
        half = np.outer(contrasts @ own[:5], contrasts @ (change - change[child] * own)[:5])
        share = diagram.passing[sources.edges[edge]] / (2 * point.values[fit.saturation_index(start)])
        column = share * (half + half.T).ravel()
        assert ranking._slopes[edge, source] == pytest.approx(column @ point.residuals.ravel(), abs=1e-6)
        assert ranking._curvatures[edge, source] == pytest.approx(1 + column @ (column - projection @ column))


def test_the_missing_reticulation_ranks_among_the_first():
    land = Landscape(simulate_markers(FIVE, MarkerModel(), 1, 100_000, 1), MarkerModel(), SearchSettings(), None)
    (tree,) = land.relaxed.fit([land.for_relaxed(dated("((((Q,A),L),R),C);"))])
    results = filter(None, (apply(move, tree.dated) for move in relaxed_ranking(tree.dated, land.relaxed).additions()))
    assert dated(FIVE_TEXT).key in [result.key for result in itertools.islice(results, 2)]


def test_the_jackknife_gives_the_binomial_variance_and_grows_with_linkage():
    markers = simulate_markers(FIVE, MarkerModel(), 1, 20_000, 1)
    for copies in (1, 10):
        linked = markers.at_sites(np.arange(markers.sites).repeat(copies))
        observed, pairs = Observed(linked, MarkerModel(), genome_blocks(linked)), np.triu_indices(5, 1)
        shares = (markers.ones[:, None] != markers.ones).mean(axis=2)[pairs]
        assert observed.largest * observed.distances[pairs] == pytest.approx(shares)
        variances = ((observed.largest * observed.errors) ** 2).sum(axis=0)[pairs]
        assert np.mean(variances / (shares * (1 - shares) / markers.sites)) == pytest.approx(1, abs=0.25)


def test_snps_that_were_lost_with_their_calls_do_not_shorten_a_species_distances(monkeypatch):
    monkeypatch.setattr("phyloacc_gpu.networks.relaxed.miscalls._MOST_MISCALLED", 0.0)  # or they are corrected too
    whole = simulate_markers(FIVE, MarkerModel(), 1, 300_000, 1)
    is_called = np.random.default_rng(1).random(whole.ones.shape) > np.array([[0], [0], [0.4], [0], [0]])
    masked = Markers(whole.species, whole.sampled * is_called, whole.ones * is_called)
    snps = masked.at_sites(masked.ones.any(axis=0) & (masked.ones < masked.sampled).any(axis=0))

    def distances(markers, conditioned):
        return Observed(markers, MarkerModel(polymorphic_only=conditioned), genome_blocks(markers)).distances

    assert distances(snps, True) == pytest.approx(distances(whole, False), abs=0.01)
    assert distances(snps, False) != pytest.approx(distances(whole, False), abs=0.03)


def test_mixing_is_the_weighted_f2_of_the_nearest_relative_and_a_third_species():
    random = np.random.default_rng(1)
    sampled = random.choice(np.array([0, 2, 4], np.uint8), (4, 300))
    ones = random.binomial(sampled, random.beta(0.3, 0.3, sampled.shape)).astype(np.uint8)
    ones[3] = sampled[3] * (ones[3] > 0)
    distances = np.abs(np.subtract.outer(*[np.array([0, 0.1, 0.3, 0.7])] * 2))

    def ratio(x, y, z):
        copies, carriers = (own[[x, y, z]][:, sampled[[x, y, z]].all(axis=0)].astype(float) for own in (sampled, ones))
        shares = carriers / copies
        noise = shares * (1 - shares) / (copies - 1)
        weights, f2 = 2 * copies[0] * noise[0], (shares[1] - shares[2]) ** 2 - noise[1] - noise[2]
        return weights @ f2 / (weights.sum() + 20) / distances[y, z]

    expected = [max(ratio(x, y, z) for z in {0, 1, 2, 3} - {x, y}) for x, y in enumerate([1, 0, 1])]
    found = mixing_of(Markers(tuple("ABCD"), sampled, ones), distances)
    assert found == pytest.approx([*expected, np.nan], rel=1e-4, nan_ok=True)


def test_species_that_share_no_site_are_named():
    sampled = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]], np.uint8)
    markers = Markers(("A", "B", "C"), sampled, sampled * np.uint8([0, 1, 0, 1]))
    with pytest.raises(InputError, match="A and B have data at no site in common"):
        Observed(markers, MarkerModel(), genome_blocks(markers))


def at(contigs, positions):
    cells = np.zeros((1, len(contigs)), np.uint8)
    return Markers(("A",), cells, cells, None, contigs << POSITION_BITS | positions)


def test_blocks_follow_the_coordinates_and_keep_short_contigs_whole():
    random = np.random.default_rng(1)
    contigs, positions = random.integers(20, size=5000), random.permutation(5000)
    blocks = genome_blocks(at(contigs, positions))
    assert [set(contigs[block]) for block in blocks] == [{contig} for contig in range(20)]
    blocks = genome_blocks(at(0 * contigs, positions))
    assert [positions[block].tolist() for block in blocks] == np.arange(5000).reshape(50, 100).tolist()


@pytest.mark.parametrize(("block_sites", "size", "count"), [(10, 10, 21), (None, 4, 50)])
def test_blocks_are_resampled_whole(block_sites, size, count):
    sites = np.arange(205 if block_sites else 200, dtype=np.uint8)[None]
    markers = Markers(("A",), sites, sites)
    drawn = resampled(markers, genome_blocks(markers), block_sites, np.random.default_rng(1))
    times = np.bincount(drawn.ones[0], minlength=sites.size)
    assert (times == times[::size].repeat(size)[: sites.size]).all()
    assert (times[::size].sum(), times.min()) == (count, 0)
    assert len(set(drawn.places)) == count
