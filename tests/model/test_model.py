"""The species tree, and the three models' free branches."""

import dendropy
import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.model.hypotheses import free_branches
from tests.support.problems import make_species

TREE = "((((A:1,B:1)AB:0.01,C:1)ABC:0.02,D:1)ABCD:0.03,(E:1,F:1)EF:0.04)root;"


def test_nodes_without_a_usable_label_are_named_by_their_tips():
    assert make_species("(((A:1,B:1)100:1,C:1)kept:1,D:1);").names == ["A", "B", "A-B", "C", "kept", "D", "A-D"]


@pytest.mark.parametrize(("outgroup", "half"), [(["E"], 2.5), (["A"], 0.5), (["A", "B"], 3), (["C", "D", "E"], 3)])
def test_three_children_at_the_root_are_rooted_midway_along_the_outgroups_edge(outgroup, half):
    newick = "(((A:1,B:2):6,C:3):7,D:4,E:5);"
    species = make_species(newick, outgroup)
    assert species.lengths[species.children[-1]].tolist() == [half, half]
    sides = [set(np.array(species.names)[species.clades([species.names[child]], "")]) for child in species.children[-1]]
    assert set(outgroup) in [side & set("ABCDE") for side in sides]

    taxa = dendropy.TaxonNamespace()
    texts = newick, format_newick(species.as_tree())
    old, new = (dendropy.Tree.get(data=text, schema="newick", taxon_namespace=taxa) for text in texts)
    old, new = old.phylogenetic_distance_matrix(), new.phylogenetic_distance_matrix()
    assert [new(*pair) for pair in old.distinct_taxon_pair_iter()] == [
        old(*pair) for pair in old.distinct_taxon_pair_iter()
    ]


@pytest.mark.parametrize(
    ("newick", "message"),
    [
        ("(A:1,B:1,C:1);", "species.outgroup"),
        ("(((A:1,B:1),C:1):1,D:1);", r"clade A\.\.B has the length None"),
        ("(A:1,B);", "tip B has the length None"),
        ("(A:1,B:-1);", "tip B has the length -1"),
        ("(A:0,B:0);", "every branch"),
        ("A;", "two species"),
    ],
)
def test_a_tree_that_the_model_cannot_use_is_refused(newick, message):
    with pytest.raises(InputError, match=message):
        make_species(newick)


def clades_of(species):
    tips = [frozenset(np.compress(species.clades([name], ""), species.names)) & set("ABCDEF") for name in species.names]
    return {"".join(sorted(clade)): length for clade, length in zip(tips, species.lengths, strict=True)}


def test_a_polytomy_is_resolved_alike_in_any_order_and_no_acceleration_begins_inside_it():
    species = make_species("((D:4,B:2,A:1,C:3)p:5,E:6);")
    assert clades_of(species) == clades_of(make_species("(E:6,(A:1,C:3,D:4,B:2)p:5);"))
    assert clades_of(species) == {"A": 1, "B": 2, "C": 3, "D": 4, "E": 6, "AB": 0, "ABC": 0, "ABCD": 5, "ABCDE": 0}
    free = free_branches(species, ["A", "B"], ["E"])
    assert [set(np.compress(flags, species.names)) for flags in free[1:]] == [{"A", "B"}, {"A", "B", "C", "D", "p"}]


def test_resolving_a_polytomy_leaves_the_names_of_real_nodes_alone():
    species = make_species("(((A:1,B:1,C:1):2,D:1):3,E:1);")
    assert [species.lengths[species.names.index(name)] for name in ("A-B", "A-D", "A-B_")] == [2, 3, 0]


def test_an_outgroup_may_be_some_children_of_a_bushy_root():
    clades = clades_of(make_species("(A:1,B:2,C:3,D:4);", ["A", "C"]))
    assert clades == {"A": 1, "B": 2, "C": 3, "D": 4, "AC": 0, "BD": 0, "ABCD": 0}
    with pytest.raises(InputError, match=r"no 'd'\. The nearest names are D"):
        make_species("(A:1,B:2,C:3,D:4);", ["d"])


def test_a_node_with_one_child_joins_its_childs_branch():
    assert clades_of(make_species("(((((A:1):2):4,B:1):1,C:1));")) == {"A": 7, "B": 1, "C": 1, "AB": 1, "ABC": 0}


def test_a_target_branch_is_free_without_those_below_it():
    species = make_species(TREE)
    assert list(np.compress(free_branches(species, ["D"], ["F"], ["AB"])[1], species.names)) == ["AB", "D"]
    for name in ("root", "EF"):
        with pytest.raises(InputError, match=f"no acceleration may begin on {name}"):
            free_branches(species, [], ["F"], [name])


def test_free_branches():
    species = make_species(TREE)
    free = free_branches(species, ["A", "B", "D"], ["F"])
    names = [[name for name, flag in zip(species.names, flags, strict=True) if flag] for flags in free]
    assert names == [[], ["A", "B", "AB", "D"], ["A", "B", "AB", "C", "ABC", "D", "ABCD", "E"]]
    assert (free_branches(species, ["AB", "D"], ["F"]) == free).all()
    assert free_branches(species, [], [])[2].tolist() == [True] * 10 + [False]


@pytest.mark.parametrize(
    ("targets", "outgroup", "message"),
    [(["abc"], [], "no 'abc'. The nearest names are ABC"), (["AB"], ["B"], "both hold B"), ([], ["root"], "every")],
)
def test_impossible_groups_are_refused(targets, outgroup, message):
    with pytest.raises(InputError, match=message):
        free_branches(make_species(TREE), targets, outgroup)
