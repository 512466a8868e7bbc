"""Networks in rich and extended Newick."""

import dataclasses

import numpy as np
import phylozoo
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phylox.newick_parser import extended_newick_to_dinetwork

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.rich_newick import extended_newick, parse_network, rich_newick
from tests.support.networks import HYBRID, HYBRID_TEXT, STACKED, paths, paths_of, random_network


@pytest.mark.parametrize("seed", range(20))
def test_rich_newick_keeps_everything(seed):
    network = random_network(2 + seed % 5, seed % 4, seed)
    network = dataclasses.replace(
        network, names=("it's #1", "a b", "O.(sp):1", "[é]", "7", "x_y")[: len(network.names)]
    )
    again = parse_network(rich_newick(network))
    assert (paths(again), again.root_theta) == (paths(network), network.root_theta)


@pytest.mark.parametrize("network", [HYBRID, STACKED])
def test_other_programs_read_our_extended_newick(network):
    expected, support = paths(network, ("lengths", "gammas")), np.full(network.parents.shape, 0.9)
    zoo = phylozoo.DirectedPhyNetwork.from_string(extended_newick(network, support))
    edges = [(low, top, data["branch_length"], data.get("gamma", 1)) for top, low, data in zoo.edges(data=True)]
    assert paths_of(edges, {leaf: zoo.get_label(leaf) for leaf in zoo.leaves}) == expected
    assert {data["bootstrap"] for *_, data in zoo.edges(data=True)} == {0.9}
    assert paths(parse_network(zoo.to_string()), ("lengths", "gammas")) == expected

    for with_gammas in (True, False):
        lox = extended_newick_to_dinetwork(extended_newick(network, None, with_gammas))
        edges = [(low, top, data["length"], data.get("probability", 1)) for top, low, data in lox.edges(data=True)]
        found = paths_of([edge[: 3 + with_gammas] for edge in edges], {n: lox.nodes[n]["label"] for n in lox.leaves})
        assert found == paths(network, ("lengths", "gammas")[: 1 + with_gammas])


@pytest.mark.parametrize(
    "text",
    [
        HYBRID_TEXT.replace(",", " ,\r\n  ").removesuffix(";"),
        f'"{HYBRID_TEXT}"',
        "[&R]" + HYBRID_TEXT.replace("A:", "'A'[a note; (really)]:").replace("0.025", "2.5E-2"),
        HYBRID_TEXT.replace("#H1", "I5#LGT12").replace("):0.015);", ")I2:0.015)I0:0.0;"),
        HYBRID_TEXT.replace("::0.7", ""),
        HYBRID_TEXT.replace("::0.3", ":0.03:0.3003").replace("::0.7", "::0.7007"),
        HYBRID_TEXT.replace("D:0.03", "((D:0.01):0.015):0.005"),
    ],
)
def test_a_network_may_be_spelt_in_many_ways(text):
    assert paths(parse_network(text)) == paths(HYBRID)


@pytest.mark.parametrize(
    ("crowded", "binary"),
    [
        ("((A:1,B:2,C:3):1,D:1)", "((A:1,(B:2,C:3):0):1,D:1)"),
        ("((A:1,B#H1:1::.4):1,(#H1:2,C:1):1)", "((A:1,(B:0)#H1:1::.4):1,(#H1:2,C:1):1)"),
        ("((A:1,B:2)#H1:1::.4,(#H1:2,C:1):1)", "(((A:1,B:2):0)#H1:1::.4,(#H1:2,C:1):1)"),
    ],
)
def test_crowded_nodes_gain_edges_of_no_length(crowded, binary):
    assert paths(parse_network("[1]" + crowded)) == paths(parse_network("[1]" + binary))


def test_without_a_root_theta_the_second_field_is_support():
    assert np.isnan(parse_network("((A:1,B:1):1:95,C:2);").thetas).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with"),
        ("((A,B),C", "never closed"),
        ("(A,B));", r"unexpected '\)' at character 6"),
        ("(A,B);(A,B);", "exactly one"),
        ("(Homo sapiens,B);", "single quotes"),
        ("(A#0.01:1,B);", "unexpected '#0.01'"),
        ("(A:-1,B);", "0 or more"),
        ("(A:nan,B);", "0 or more"),
        ("(A,A);", "'A' stands 2 times"),
        ("(A,);", "no name"),
        ("(A,B,C);", "unrooted"),
        ("((A)#H1,B);", "exactly twice"),
        ("((A,#H1)#H1,B);", "its own ancestor"),
        ("((A)#H1:1::0.3,(#H1:1::0.3,B));", "0.3 and 0.3"),
        ("((A)#H1:1::30,(#H1,B));", "30 and -29"),
        ("(A:1::0.3,B);", "no tag"),
        ("[1](A:1:0,B:1);", "theta of A is 0"),
        ("[1]((A:1:2):1:3,B:1);", "theta changes"),
    ],
)
def test_a_faulty_network_is_named(text, message):
    with pytest.raises(InputError, match=f"net.txt: .*{message}"):
        parse_network(text, "net.txt")


@given(st.lists(st.tuples(st.integers(0, 90), st.sampled_from(["", *"(),:;#'[]", "#H1", "#H2", "(A)"])), max_size=3))
def test_a_damaged_network_is_read_or_refused(edits):
    text = HYBRID_TEXT
    for place, piece in edits:
        text = text[:place] + piece + text[place + 1 :]
    try:
        network = parse_network(text)
    except InputError:
        return
    below, leaves = network.edges_below(), len(network.names)
    assert all(len(below[node]) + (network.parents[node, 1] >= 0) == 2 for node in range(leaves, len(below)))
