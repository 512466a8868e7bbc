"""Scores, p-values and q-values, from accelerations that are certain."""

import sys

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.launcher import kernel_source
from phyloacc_gpu.traits import product, scan
from phyloacc_gpu.traits.null import Null, levels_of
from phyloacc_gpu.traits.scan import TraitScan, signal_of
from phyloacc_gpu.traits.trait import NUMBER, Trait
from tests.support.nvrtc import spilled_bytes
from tests.support.traits import BIRDS, DIVERS, certain_signal, history_of, yes_in

ALL = slice(None)
LOCI = {
    "all": DIVERS,
    "all and a bystander": [*DIVERS, "hawks"],
    "two": DIVERS[:2],
    "one": DIVERS[:1],
    "one, in a larger clade": ["ducks"],
    "every bird": ["birds"],
    "a bystander": ["hawks"],
    "none": [],
}


def scanned(trait, loci, **more):
    return TraitScan(history_of(trait), [certain_signal(loci)], len(loci), **more)


def test_a_score_counts_independent_lineages_whatever_else_is_fast():
    found = scanned(yes_in(BIRDS, DIVERS), list(LOCI.values())).columns(ALL)
    score, lineages = (dict(zip(LOCI, found[name], strict=True)) for name in ("score", "lineages"))
    assert score["all"] > score["two"] > score["one"] > score["one, in a larger clade"] > 0.3 > score["every bird"]
    assert score["all and a bystander"] == pytest.approx(score["all"], rel=0.1)
    assert score["a bystander"] == score["none"] == 0
    assert lineages["all and a bystander"] == ",".join(DIVERS)
    assert found["lineage_count"].tolist() == [4, 4, 2, 1, 1, 0, 0, 0]


def test_the_genome_counts_lineages_and_convergent_loci():
    found = scanned(yes_in(BIRDS, DIVERS), [DIVERS, DIVERS[:2], DIVERS[:1], ["hawks"], []])
    assert (found.accelerated[0], found.convergent[0]) == (7, 2)


def test_a_number_has_a_direction():
    high, low = ["parrots", "gull3", "hawk1"], ["wrens", "quail3", "dove1"]
    values = 5.0 * BIRDS.clades(high, "") - 5.0 * BIRDS.clades(low, "") + np.random.default_rng(1).random(75)
    found = scanned(Trait("t", NUMBER, {tip: values[tip] for tip in BIRDS.tips}), [high, low, []]).columns(ALL)
    assert found["side"].tolist() == ["up", "down", None]
    assert [set(text.split(",")) for text in found["lineages"]] == [set(high), set(low), {"none"}]


def test_loci_that_are_fast_in_one_lineage_make_no_discovery_however_many_they_are():
    found = scanned(yes_in(BIRDS, DIVERS), [["rail3"]] * 500 + [[]] * 2000).columns(ALL)
    assert found["q_value"].min() > 0.05
    assert scanned(yes_in(BIRDS, DIVERS), [DIVERS] + [[]] * 2000).columns(ALL)["q_value"][0] < 0.05


def test_a_locus_without_results_has_none_and_is_not_counted():
    accelerated = np.array([BIRDS.clades(DIVERS, ""), np.full(75, np.nan), np.zeros(75)], np.float32)
    signal = signal_of(np.arange(3), accelerated, np.array([50, 1.0, -3]))
    found = TraitScan(history_of(yes_in(BIRDS, DIVERS)), [signal], 3).columns(ALL)
    expected = scanned(yes_in(BIRDS, DIVERS), [DIVERS, []]).columns(ALL)
    assert all(found[name][[0, 2]].tolist() == expected[name].tolist() for name in found)
    assert np.isnan(found["p_value"][1])
    assert found["lineages"][1] is None


def test_p_values_and_q_values_follow_their_definitions():
    random = np.random.default_rng(1)
    scores = (random.poisson(1, (60, 101)) / 2).astype(np.float32)
    scores[:12, 0] += random.integers(1, 6, 12)
    (null := Null(101)).add(levels_of(scores))
    null.add_blank(5)
    found, scores = null.columns(scores[:, 0]), np.vstack([scores, np.zeros((5, 101))])

    def q_value(trait, score):
        cutoffs = np.unique(scores[scores <= score])
        return min((scores >= cutoff).mean() / (scores[:, trait] >= cutoff).mean() for cutoff in cutoffs)

    best = np.array([q_value(trait, scores[:, trait].max()) for trait in range(101)])
    plain = [q_value(0, score) for score in scores[:60, 0]]
    assert found["p_value"] == pytest.approx([(scores >= score).mean() for score in scores[:60, 0]])
    assert found["q_value"] == pytest.approx([min(1, max(q, 2 * np.mean(best <= q * (1 + 1e-9)))) for q in plain])
    assert found["q_value"].min() < 0.05


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_the_kernel_without_spills(architecture):
    source = kernel_source(product.KERNEL, {"LOCI": product.LOCI_A_THREAD})
    assert spilled_bytes(source, architecture) == {0}


@pytest.mark.parametrize("backwards", [False, True])
def test_the_kernel_gives_the_cpus_results_to_the_last_digit(make_device, monkeypatch, backwards):
    monkeypatch.setattr(scan, "_SUMS_A_LAUNCH", 21 * 2 * 101)
    random, device = np.random.default_rng(1), make_device(backwards=backwards)
    history = history_of(Trait("t", NUMBER, {tip: random.random() for tip in BIRDS.tips}), controls=100)
    signal = signal_of(np.arange(50), random.random((50, 75), np.float32), random.normal(size=50))
    found, expected = (TraitScan(history, [signal], 50, on) for on in (device, None))
    np.testing.assert_equal(found.columns(ALL), expected.columns(ALL))
    assert (found.accelerated == expected.accelerated).all()
    assert not device.wrote_out_of_bounds()


def test_a_wrong_kernel_is_refused(make_device):
    device = make_device(edit=lambda source: source.replace("node = 0", "node = 1"))
    with pytest.raises(InputError, match="disagree"):
        scanned(yes_in(BIRDS, DIVERS), [["ducks"]], device=device)
