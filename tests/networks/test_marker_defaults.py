"""What the markers themselves decide: ploidy, pi0, and conditioning on polymorphism."""

import numpy as np
import pytest

from benchmarks.network_truths import FIGURE_4, FIGURE_6
from phyloacc_gpu.inputs.markers import MarkerSettings, load_markers
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes

MISSING = 2


def drawn(network, sites=10_000, individuals=1, **model):
    return simulate_genotypes(network, MarkerModel(**model), named_individuals(network, individuals), sites, 1).states


@pytest.fixture
def load(tmp_path):
    def load(states, symbols="01?", **settings):
        rows = enumerate(np.frombuffer(symbols.encode(), np.uint8)[states])
        (tmp_path / "markers.fa").write_bytes(b"".join(b">i%d\n%s\n" % (n, row.tobytes()) for n, row in rows))
        return load_markers(MarkerSettings(tmp_path / "markers.fa", **settings))

    return load


@pytest.mark.parametrize("network", [FIGURE_6, FIGURE_4], ids=["five", "sixteen"])
def test_alleles_that_were_named_for_being_rare_give_equal_rates(load, network):
    states = drawn(network)
    major = states.mean(axis=0) > 0.5
    assert {load(each).model.pi0 for each in (states ^ major, states ^ ~major)} == {0.5}


def test_moderately_unequal_rates_are_estimated(load):
    states = drawn(FIGURE_4, pi0=0.3)
    assert load(states).model == MarkerModel(1 - int(states.sum()) / states.size)


def test_dominant_markers_keep_their_share_and_a_given_pi0_stands(load):
    states = drawn(FIGURE_4, pi0=0.9, ploidy=2, dominant=1)
    assert load(states, dominant=1).model.pi0 == pytest.approx(1 - states.mean())
    assert load(states, pi0=0.9).model.pi0 == 0.9


@pytest.mark.parametrize("sites", [20, 5000])
def test_polymorphic_sites_alone_are_conditioned_on(load, sites):
    states = drawn(FIGURE_6, sites, pi0=0.7, polymorphic_only=True)
    assert load(states).model == MarkerModel(polymorphic_only=True)
    assert not load(states, polymorphic_only=False).model.polymorphic_only


def test_snps_that_lost_individuals_or_calls_are_conditioned_on(load):
    states = drawn(FIGURE_6, 5000, 4, polymorphic_only=True)
    masked = np.where(np.random.default_rng(1).random(states.shape) < 0.3, MISSING, states)
    for changed in (states[::2], masked):
        assert np.mean(~((changed == 0).any(axis=0) & (changed == 1).any(axis=0))) > 0.02
        assert load(changed, "AGN").model.polymorphic_only


@pytest.mark.parametrize("network", [FIGURE_6, FIGURE_4], ids=["five", "sixteen"])
def test_unfiltered_sites_are_not_conditioned_on(load, network):
    for individuals, ploidy in ((1, 1), (3, 2)):
        assert not load(drawn(network, 1000, individuals, ploidy=ploidy), "012").model.polymorphic_only


def test_a_vcf_of_variants_is_conditioned_on_however_distant_its_reference(tmp_path):
    head = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"
    variants = 30 * ["G\t.\t.\t.\tGT\t0\t1\t1"] + 1000 * ["G\t.\t.\t.\tGT\t1\t1\t1"]
    for records, expected in ((variants, True), (variants + 1000 * [".\t.\t.\t.\tGT\t0\t0\t0"], False)):
        (tmp_path / "a.vcf").write_text(head + "".join(f"1\t1\t.\tA\t{record}\n" for record in records))
        assert load_markers(MarkerSettings(tmp_path / "a.vcf")).model.polymorphic_only == expected


@pytest.mark.parametrize("symbols", ["021", "AGR"])
def test_a_stray_heterozygote_among_inbred_lines_is_a_missing_call(load, symbols):
    states = drawn(FIGURE_6, 2000)
    states[:, 7] = 0, 1, 0, 1, 0
    states[2, 7] = MISSING
    stray, missing = load(states, symbols), load(states, symbols[:2] + "?")
    assert stray.model == missing.model and stray.model.ploidy == 1
    np.testing.assert_array_equal(stray.markers.sampled, missing.markers.sampled)
    np.testing.assert_array_equal(stray.markers.ones, missing.markers.ones)
