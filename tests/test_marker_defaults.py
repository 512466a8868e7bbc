"""What the markers themselves decide: pi0, conditioning on polymorphism, and the gene copies that a search draws."""

import msprime
import numpy as np
import pytest
from network_helpers import HYBRID

from benchmarks.network_truths import FIGURE_4, FIGURE_6
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.inputs.markers import MarkerSettings, load_markers
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.search.copies import with_default_copies
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes, simulate_markers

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


@pytest.mark.parametrize(
    ("name", "individuals", "expected"),
    [("five", 1, None), ("five", 2, None), ("five", 5, 4), ("hybrid", 5, 4), ("sixteen", 1, None), ("sixteen", 2, 2)],
)
def test_a_search_draws_copies_only_from_large_samples_even_of_hybrids(name, individuals, expected):
    model = MarkerModel(ploidy=2)
    markers = simulate_markers(NETWORKS[name], model, individuals, 30_000, 1)
    assert with_default_copies(markers, model, "pseudo").max_copies == expected
    assert with_default_copies(markers, model, "full").max_copies is None
    assert with_default_copies(markers, MarkerModel(ploidy=2, max_copies=7), "pseudo").max_copies == 7


def test_a_search_draws_one_copy_where_rare_alleles_were_removed():
    markers = simulate_markers(HYBRID, MarkerModel(), 4, 5000, 1)
    common = markers.at_sites(np.abs(markers.ones.sum(axis=0, dtype=int) - 8) < 7)
    assert with_default_copies(common, MarkerModel(polymorphic_only=True), "pseudo").max_copies == 1
