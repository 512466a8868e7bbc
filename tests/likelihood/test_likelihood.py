"""One set of tests for the three backends."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import expm

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers.checks import check_likelihoods
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.comparison import fill_random_tree
from phyloacc_gpu.likelihood.cpu import CpuLikelihood
from phyloacc_gpu.likelihood.cuda import CudaLikelihood
from phyloacc_gpu.likelihood.interface import KNOTS, NONE, SHORTEST_EDGE, blank_trees
from phyloacc_gpu.likelihood.reference import ReferenceLikelihood
from phyloacc_gpu.model.locus import MISSING, site_patterns
from phyloacc_gpu.model.substitution import SubstitutionModel
from tests.support.problems import SUBSTITUTION, make_locus

JUKES_CANTOR = SubstitutionModel(np.full(4, 0.25), 4 / 3 * (1 - np.eye(4)))


@pytest.fixture(params=["reference", "cpu", "cuda", "cuda backwards"])
def backend(request):
    if not request.param.startswith("cuda"):
        yield {"reference": ReferenceLikelihood, "cpu": CpuLikelihood}[request.param]
        return
    device = request.getfixturevalue("make_device")(backwards=request.param.endswith("backwards"))
    yield functools.partial(CudaLikelihood, device)
    assert not device.wrote_out_of_bounds()


def one_tree(bases, build_tree):
    """On the second of two loci."""
    requests, edges = blank_trees(1, len(bases))
    requests["locus"], requests["root"] = 1, build_tree(edges[0])
    return [site_patterns(bases[::-1, :1]), site_patterns(bases)], requests, edges


def score(backend, model, bases, build_tree):
    loci, requests, edges = one_tree(bases, build_tree)
    return backend(model, model.frequencies[None]).score(loci, requests, edges)[0, 0], edges[0]


def caterpillar(length):
    def build(edges):
        tips = len(edges) // 2 + 1
        edges["length"], edges["left"], edges["right"], edges["parent"] = length, NONE, NONE, NONE
        for node in range(tips, len(edges)):
            children = [node - 1 if node > tips else 0, node - tips + 1]
            edges["left"][node], edges["right"][node] = children
            edges["parent"][children] = node
        return len(edges) - 1

    return build


@pytest.mark.parametrize("length", [SHORTEST_EDGE, 1e-6, 0.01, 1, 500])
def test_two_tips_match_the_jukes_cantor_formula(backend, length):
    changed = -np.expm1(-4 / 3 * 2 * length) / 4
    expected = 3 * np.log((1 - 3 * changed) / 4) + 2 * np.log(changed / 4) + np.log(1 / 4)
    found, _ = score(backend, JUKES_CANTOR, make_locus("ACGTAC", "ACGAC-").bases, caterpillar(length))
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_five_tips_match_a_sum_over_all_ancestors(backend, seed):
    bases = make_locus("AACGT-R", "AACGA-C", "ACCTTGG", "AC-TTGA", "AGCTA-A").bases
    found, edges = score(
        backend, SUBSTITUTION, bases, lambda edges: fill_random_tree(edges, np.random.default_rng(seed))
    )

    rates = SUBSTITUTION.exchangeabilities * SUBSTITUTION.frequencies
    matrices = [expm((rates - np.diag(rates.sum(axis=1))) * float(length)) for length in edges["length"]]
    expected = 0
    for column in bases.T:
        allowed = [[base for base in range(4) if bits >> base & 1] for bits in column]
        total = 0
        for states in itertools.product(*allowed, *[range(4)] * 4):
            total += np.prod(
                [
                    SUBSTITUTION.frequencies[states[node]] if up == NONE else matrices[node][states[up], states[node]]
                    for node, up in enumerate(edges["parent"])
                ]
            )
        expected += np.log(total)
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("sites", [45, 110])  # the second has several runs of patterns that occur once
def test_a_profile_is_the_gain_of_the_tree_with_that_one_edge_changed(backend, sites):
    random, model = np.random.default_rng(0), (SUBSTITUTION, SUBSTITUTION.frequencies[None])
    bases = random.choice(np.array([1, 1, 1, 2, 4, 8, 5, MISSING], np.uint8), (5, sites))
    loci, requests, edges = one_tree(bases, lambda edges: fill_random_tree(edges, random))
    knots = (edges["length"][..., None] * np.geomspace(0.01, 100, KNOTS)).astype(np.float32)
    changed = edges.repeat(knots.size, axis=0)
    changed["length"][np.arange(knots.size), np.arange(knots.size) // KNOTS] = knots.ravel()
    reference = ReferenceLikelihood(*model)
    gains = reference.score(loci, requests.repeat(knots.size), changed) - reference.score(loci, requests, edges)
    found = backend(*model).profile(loci, requests, edges, knots)
    assert np.abs(gains).max() > 10
    np.testing.assert_allclose(found, gains.reshape(knots.shape), atol=2e-4)


def test_a_saturated_caterpillar_of_1000_tips_does_not_underflow(backend):
    bases = (1 << np.random.default_rng(0).integers(4, size=(1000, 20))).astype(np.uint8)
    found, _ = score(backend, JUKES_CANTOR, bases, caterpillar(100))
    assert found == pytest.approx(bases.size * np.log(0.25), rel=1e-6)


@pytest.mark.parametrize("backend", ["cpu", "cuda", "cuda backwards"], indirect=True)
def test_a_balanced_tree_on_which_no_two_sites_agree_matches_the_reference(backend):
    """The most messages wait here, more than a GPU has room for at once."""

    def balanced(edges):
        edges["length"], edges["left"], edges["right"] = np.geomspace(1e-4, 1, len(edges)), NONE, NONE
        edges["left"][64:], edges["right"][64:] = np.arange(0, 126, 2), np.arange(1, 126, 2)
        edges["parent"] = [*(64 + np.arange(126) // 2), NONE]
        return 126

    bases = np.random.default_rng(0).integers(1, MISSING + 1, (64, 250), np.uint8)
    found, expected = (score(each, SUBSTITUTION, bases, balanced)[0] for each in (backend, ReferenceLikelihood))
    assert found == pytest.approx(expected, rel=1e-6)


def test_random_trees_up_to_1000_tips_or_2000_sites_match_the_reference(backend):
    if backend is ReferenceLikelihood:
        pytest.skip("it is the reference")
    checks = list(check_likelihoods(backend))
    assert "1,000 tips" in checks[-1].subject
    assert [check for check in checks if not check.passed] == []


@given(
    arrays(np.uint8, st.tuples(st.integers(2, 4), st.integers(1, 80)), elements=st.sampled_from([1, 2, 15])),
    st.integers(1, 6),
)
def test_patterns_count_each_blocks_columns(bases, blocks):
    patterns = site_patterns(bases, blocks)
    for block, (start, end) in enumerate(itertools.pairwise(patterns.block_starts)):
        sites = bases[:, block * bases.shape[1] // blocks : (block + 1) * bases.shape[1] // blocks]
        columns, counts = np.unique(sites.T, axis=0, return_counts=True)
        found = {bytes(patterns.bases[:, at]): patterns.weights[at] for at in range(start, start + len(counts))}
        assert found == dict(zip(map(bytes, columns), counts, strict=True))
        assert (end - start) % lanes.WIDTH == 0
        assert not patterns.weights[start + len(counts) : end].any()
        assert (patterns.bases[:, start + len(counts) : end] == MISSING).all()


def test_vector_expm1_and_log_have_single_precision():
    @entry_point
    def apply(x, decays, twos, rests):
        for offset in range(0, len(x), lanes.WIDTH):
            lanes.store(decays, offset, lanes.expm1(0.0 - lanes.load(x, offset)))
            exponent, rest = lanes.split_log(lanes.load(x, offset))
            lanes.store(twos, offset, exponent)
            lanes.store(rests, offset, rest)

    x = np.geomspace(1e-30, 1e5, 16_000, dtype=np.float32)
    decays, twos, rests = np.zeros((3, len(x)), np.float32)
    apply(x, decays, twos, rests)
    np.testing.assert_allclose(decays, np.expm1(-x.astype(float)), rtol=3e-7)
    np.testing.assert_allclose(twos.astype(float) * np.log(2) + rests, np.log(x.astype(float)), rtol=0, atol=1e-7)
