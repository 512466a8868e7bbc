"""What the markers themselves decide: pi0, conditioning on polymorphism, and the gene copies that a search draws."""

import msprime
import numpy as np
import pytest

from benchmarks.network_truths import FIGURE_4, FIGURE_6
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.inputs.markers import MarkerSettings, load_markers
from phyloacc_gpu.networks.genotypes import MISSING as NO_CALL
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.search.copies import misfit_of, with_default_copies
from phyloacc_gpu.networks.search.moves import random_network
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes, simulate_markers
from tests.support.networks import HYBRID

RADIATION = parse_network("[0.02]((((A:1e-3,B:1e-3):1e-3,C:2e-3):1e-3,(D:2e-3,E:2e-3):1e-3):1e-3,F:4e-3);")
NETWORKS = {"hybrid": HYBRID, "radiation": RADIATION, "five": FIGURE_6, "sixteen": FIGURE_4}
MISSING = 2


def drawn(network, sites=10_000, individuals=1, **model):
    return simulate_genotypes(network, MarkerModel(**model), named_individuals(network, individuals), sites, 1).states


@pytest.fixture
def model_of(tmp_path):
    def model_of(states, symbols="01?", **settings):
        rows = enumerate(np.frombuffer(symbols.encode(), np.uint8)[states])
        (tmp_path / "markers.fa").write_bytes(b"".join(b">i%d\n%s\n" % (n, row.tobytes()) for n, row in rows))
        return load_markers(MarkerSettings(tmp_path / "markers.fa", **settings)).model

    return model_of


@pytest.mark.parametrize("name", NETWORKS)
def test_alleles_that_were_named_at_each_site_give_equal_rates(model_of, name):
    states = drawn(NETWORKS[name])
    major = states.mean(axis=0) > 0.5
    named = [states ^ major, states ^ ~major]
    for row, reference in enumerate(states):
        named += [states ^ reference, np.delete(states, row, axis=0) ^ reference]
    assert {model_of(each).pi0 for each in named} == {0.5}


def test_ancestral_alleles_of_one_population_give_equal_rates(model_of):
    trees = msprime.sim_ancestry(10, ploidy=1, sequence_length=10, num_replicates=1000, random_seed=1)
    mutated = (msprime.sim_mutations(tree, 0.01, model="binary", random_seed=n) for n, tree in enumerate(trees, 1))
    derived = np.vstack([tree.genotype_matrix() for tree in mutated]).T
    assert model_of(np.pad(derived, [(0, 0), (0, 10_000 - derived.shape[1])])) == MarkerModel()


@pytest.mark.parametrize(
    ("name", "pi0"), [("hybrid", 0.2), ("radiation", 0.9), ("five", 0.5), ("five", 0.8), ("sixteen", 0.3)]
)
@pytest.mark.parametrize("sites", [1000, 50_000])
def test_unequal_rates_are_estimated(model_of, name, pi0, sites):
    states = drawn(NETWORKS[name], sites, pi0=pi0)
    assert model_of(states) == MarkerModel(1 - int(states.sum()) / states.size)


@pytest.mark.parametrize(("name", "pi0"), [("five", 0.9), ("five", 0.1), ("sixteen", 0.8)])
def test_unequal_rates_are_estimated_where_they_saturate_the_markers(model_of, name, pi0):
    states = drawn(NETWORKS[name], pi0=pi0)
    assert model_of(states).pi0 == pytest.approx(pi0, abs=0.01)
    assert model_of(states, polymorphic_only=True).pi0 == pytest.approx(pi0, abs=0.01)


@pytest.mark.parametrize("height", [0.001, 0.03, 0.06])
def test_alleles_that_were_named_after_an_ancestor_give_equal_rates(model_of, height):
    ingroup = "(((A:0.006,B:0.006):0.016,C:0.022):0.058,(D:0.01,E:0.01):0.07)"
    network = parse_network(f"[0.006]({ingroup}:{height},Z:1e-6);")
    states, ancestor = drawn(network), network.names.index("Z")
    assert model_of(np.delete(states, ancestor, axis=0) ^ states[ancestor]).pi0 == 0.5


def test_dominant_markers_keep_their_share_and_a_given_pi0_stands(model_of):
    states = drawn(FIGURE_4, pi0=0.9, ploidy=2, dominant=1)
    assert model_of(states, dominant=1).pi0 == pytest.approx(1 - states.mean())
    assert model_of(states, pi0=0.9).pi0 == 0.9


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("sites", [20, 200, 5000])
def test_polymorphic_sites_alone_are_conditioned_on(model_of, name, sites):
    states = drawn(NETWORKS[name], sites, pi0=0.7, polymorphic_only=True)
    assert model_of(states) == MarkerModel(polymorphic_only=True)
    assert not model_of(states, polymorphic_only=False).polymorphic_only


@pytest.mark.parametrize("network", [FIGURE_6, RADIATION], ids=["five", "radiation"])
def test_snps_that_lost_individuals_or_calls_are_conditioned_on(model_of, network):
    states = drawn(network, 5000, 4, polymorphic_only=True)
    masked = np.where(np.random.default_rng(1).random(states.shape) < 0.3, MISSING, states)
    for changed in (states[::2], states[4:], masked):
        assert np.mean(~((changed == 0).any(axis=0) & (changed == 1).any(axis=0))) > 0.02
        assert model_of(changed).polymorphic_only


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("sites", [100, 1000, 30_000])
def test_unfiltered_sites_are_not_conditioned_on(model_of, name, sites):
    for individuals, pi0 in ((1, 0.5), (1, 0.9), (3, 0.5)):
        states = drawn(NETWORKS[name], sites, individuals, pi0=pi0)
        masked = np.where(np.random.default_rng(1).random(states.shape) < 0.3, MISSING, states)
        assert not model_of(states).polymorphic_only
        assert not model_of(masked).polymorphic_only


def test_unfiltered_dna_is_not_conditioned_on_though_it_loses_sites_of_three_bases(model_of):
    species = "(((A:2e3,B:2e3):1e3,(C:2e3,D:2e3):1e3):1e3,((E:2e3,F:2e3):1e3,(G:2e3,H:2e3):1e3):1e3);"
    demography, length = msprime.Demography.from_species_tree(species, 10), 200_000
    tree = msprime.sim_ancestry(
        dict.fromkeys("ABCDEFGH", 1), demography=demography, ploidy=1, sequence_length=length, random_seed=1
    )
    rows = msprime.sim_mutations(tree, 2e-5, random_seed=1).alignments(reference_sequence="A" * length)
    assert not model_of([["ACGT".index(base) for base in row] for row in rows], "ACGT").polymorphic_only


def test_a_vcf_of_variants_is_conditioned_on_however_distant_its_reference(tmp_path):
    head = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"
    variants = 30 * ["G\t.\t.\t.\tGT\t0\t1\t1"] + 1000 * ["G\t.\t.\t.\tGT\t1\t1\t1"]
    for records, expected in ((variants, True), (variants + 1000 * [".\t.\t.\t.\tGT\t0\t0\t0"], False)):
        (tmp_path / "a.vcf").write_text(head + "".join(f"1\t1\t.\tA\t{record}\n" for record in records))
        assert load_markers(MarkerSettings(tmp_path / "a.vcf")).model.polymorphic_only == expected


def default_copies(markers, ploidy=1, **settings):
    return with_default_copies(markers, MarkerModel(ploidy=ploidy), SearchSettings(**settings)).max_copies


@pytest.mark.parametrize(("name", "diploids"), [("five", 1), ("five", 4), ("hybrid", 4), ("sixteen", 3)])
def test_a_search_takes_all_copies_where_they_are_affordable_even_of_hybrids(name, diploids):
    assert default_copies(simulate_markers(NETWORKS[name], MarkerModel(ploidy=2), diploids, 5000, 1), 2) is None


def test_a_search_draws_fewer_copies_the_more_they_cost():
    few, many = (simulate_markers(network, MarkerModel(), 30, 1000, 1) for network in (FIGURE_6, FIGURE_4))
    by_size = [default_copies(few, max_reticulations=size) for size in (1, 3, 30)]
    assert 30 > by_size[0] > by_size[1] > default_copies(many) > 4 > by_size[2] == 2
    assert default_copies(few, likelihood="full") is None
    assert with_default_copies(few, MarkerModel(max_copies=25), SearchSettings()).max_copies == 25


def test_missing_data_count_towards_the_cost():
    members = named_individuals(FIGURE_4, 6)
    genotypes = simulate_genotypes(FIGURE_4, MarkerModel(), members, 50_000, 1)
    assert default_copies(genotypes.as_markers(members, MarkerModel())) is None
    genotypes.states[np.random.default_rng(1).random(genotypes.states.shape) < 0.4] = NO_CALL
    assert default_copies(genotypes.as_markers(members, MarkerModel())) in (4, 5)


def test_draws_need_a_smaller_gain_since_they_have_less_noise():
    markers = simulate_markers(FIGURE_6, MarkerModel(), 6, 500, 0)
    result = search_networks(
        markers, MarkerModel(max_copies=2), SearchSettings(max_reticulations=1, restarts=0, exact_restarts=0)
    )
    assert (result.by_size[1].loglik - result.by_size[0].loglik) / result.unit < 6
    assert result.chosen_size == 1


def sampled_unevenly(seed):
    """Small data sets of the model itself: young or old species, linked or not, with unequal samples and gaps."""
    random = np.random.default_rng(seed)
    network = random_network(random.choice([3, 5, 8]), seed % 2, random).with_theta(random.choice([5e-4, 3e-3, 0.01]))
    model = MarkerModel(ploidy=random.integers(1, 3).item(), polymorphic_only=seed % 3 == 0)
    members = named_individuals(network, random.integers(2, 7, len(network.names)))
    sites, sites_per_tree = random.choice([100, 500, 3000]), random.choice([1, 50])
    genotypes = simulate_genotypes(network, model, members, sites, seed, sites_per_tree)
    states = genotypes.states
    states[random.random(states.shape) < random.uniform(0, 0.6, (len(states), 1))] = NO_CALL
    return genotypes.as_markers(members, model)


def test_the_models_own_data_seldom_show_a_misfit():
    assert sum(misfit_of(sampled_unevenly(seed)) is not None for seed in range(100)) <= 1


def test_a_species_that_lacks_the_fast_sites_is_no_less_diverse():
    slow, fast = (simulate_markers(FIGURE_6.with_theta(theta), MarkerModel(), 4, 10_000, 1) for theta in (0.005, 0.02))
    fast.sampled[0] = fast.ones[0] = 0
    both = Markers(slow.species, np.hstack([slow.sampled, fast.sampled]), np.hstack([slow.ones, fast.ones]))
    assert misfit_of(both) is None


def test_a_search_draws_one_copy_where_rare_alleles_were_removed():
    markers = simulate_markers(HYBRID, MarkerModel(), 4, 5000, 1)
    assert default_copies(markers.at_sites(np.abs(markers.ones.sum(axis=0, dtype=int) - 8) < 7)) == 1
