"""Thetas from a coalescent tree."""

import re

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.theta.sizes import thetas_from_coalescent_tree
from tests.support.problems import make_species
from tests.support.texts import newick_of, random_tree

TREE = "((((A:1,B:1)AB:0.01,C:1)ABC:0.02,D:1)ABCD:0.03,(E:1,F:1)EF:0.04)root;"


def thetas(coalescent):
    species = make_species(TREE)
    values = thetas_from_coalescent_tree(species, parse_newick(coalescent, "test"), "test").values
    assert np.isnan(values[species.tips]).all()
    return [values[species.names.index(name)] for name in ("AB", "ABC", "ABCD", "EF", "root")]


@pytest.mark.parametrize(
    ("coalescent", "expected"),
    [
        ("((((A,B):1,C):0.5,D):3,(E,F):2);", [0.02, 0.08, 0.02, 0.04, 0.04]),
        ("((F:9.0,E:9.0)0.9:2,(D:9.0,(C:9.0,(B,A)1:1)1:0.5)1:3);", [0.02, 0.08, 0.02, 0.04, 0.04]),
        ("((((A,B):1,C):0.5,D):5,E,F);", [0.02, 0.08, 0.05, 0.05, 0.05]),
        ("(A,(B,(C,(D,(E,F):5):0.5):1));", [0.02, 0.08, 0.05, 0.05, 0.05]),
        ("(((((A,B):0.25,extra):0.75,C):0.5,D):3,(E,F):2);", [0.02, 0.08, 0.02, 0.04, 0.04]),
        ("((((A,B):7.0,C):0.5,D):9.0,(E,F):2);", [0.06, 0.08, 0.06, 0.04, 0.06]),
        ("((((A,B):0,C):0.5,D),(E,F):0.08);", [0.08] * 5),
        ("((((A,B)1:1,C)1:0.5,D)0.9:5,(E,F)0.9:5);", [0.02, 0.08, 0.05, 0.05, 0.05]),
        ("((((A,B):1,C):0.5,D):1,(E,F):1);", [0.02, 0.08, 0.06, 0.08, 0.06]),
        ("(((A,B,C):0.5,D):3,(E,F):2);", [0.14 / 3, 0.08, 0.02, 0.04, 0.14 / 3]),
    ],
    ids=[
        *("rooted", "reordered", "unrooted", "rooted elsewhere", "extra tip", "caps", "zero, absent and huge"),
        *("one edge written twice", "equal root children", "polytomy"),
    ],
)
def test_thetas(coalescent, expected):
    assert thetas(coalescent) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("coalescent", "message"),
    [
        ("((((A,B),C),D),(E,F));", "theta.value"),
        ("((((A,C):1,B):1,D):1,(E,F):1);", "lacks the clade AB .* parts A and C from B and F"),
        ("((((A,B):0.011,C):0.02,D):0.02,(E,F):0.1);", "not in coalescent units. They may be in substitutions"),
        ("((((A,B):1e6,C):2e6,D):3e6,(E,F):4e6);", "not in coalescent units. They may be in years"),
        ("((((A,B):1,C):1,D):1,E);", r"lacks 1 of the model's species \(F\)"),
    ],
)
def test_a_coalescent_tree_that_does_not_fit_is_refused(coalescent, message):
    with pytest.raises(InputError, match=message):
        thetas(coalescent)


def test_a_dated_tree_draws_a_warning(caplog):
    thetas("((((A:5,B:5):25,C:30):10,D:40):20,(E:30,F:30):30);")
    assert "millions of years" in caplog.text


def test_thetas_come_back_from_a_coalescent_tree_that_was_made_with_them():
    tree, random, expected = random_tree(16, 1), np.random.default_rng(2), {}
    species = make_species(newick_of(tree))
    for node in tree.internal_nodes(exclude_seed_node=True):
        expected[node.label] = random.uniform(0.02, 0.1)
        node.edge_length, node.label = 2 * node.edge_length / expected[node.label], None
    expected[tree.seed_node.label] = np.mean(list(expected.values()))
    tree.ladderize()
    found = thetas_from_coalescent_tree(species, parse_newick(newick_of(tree), "test"), "test").values
    assert {name: found[species.names.index(name)] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_thetas_of_the_papers_tree(shared_data):
    folder = shared_data / "ratite16"
    species = species_tree(read_mod(folder / "neutral.mod")[1], [], "test")
    found = thetas_from_coalescent_tree(species, parse_newick((folder / "coalescent.tre").read_text(), "test"), "test")
    expected = dict(re.findall(r"\)([\w-]+):[\d.]+#([\d.]+)", (folder / "neutral-with-theta.mod").read_text()))
    assert len(expected) == 15
    for name, theta in expected.items():
        assert found.values[species.names.index(name)] == pytest.approx(float(theta), rel=1e-5)


def test_a_polytomy_in_the_model_agrees_with_any_resolution_in_the_coalescent_tree():
    species = make_species("(((A:1,B:1,C:1)p:0.01,D:1):1,E:1);")
    found = thetas_from_coalescent_tree(species, parse_newick("((((B,C):3,A):2,D),E);", "test"), "test")
    assert np.nanmin(found.values) == np.nanmax(found.values) == 0.01
