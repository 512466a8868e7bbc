"""The design of the rate-shift studies, read by DendroPy."""

import dendropy
import pytest

from benchmarks.validation.rate_shifts._design import SCENARIOS, paper_problem
from phyloacc_gpu.formats.newick import format_newick

KIWIS, RHEAS = {"aptHaa", "aptOwe", "aptRow"}, {"rheAme", "rhePen"}
EMU_AND_CASSOWARY = {"casCas", "droNov"}
TARGETS = {
    "one": KIWIS | EMU_AND_CASSOWARY,
    "two": KIWIS | RHEAS,
    "three": KIWIS | EMU_AND_CASSOWARY | RHEAS | {"anoDid", "strCam"},
}


@pytest.mark.parametrize(("scenario", "origins"), [("one", 1), ("two", 2), ("three", 3)])
def test_each_scenario_accelerates_its_birds_from_as_many_origins_as_its_name_says(scenario, origins):
    problem = paper_problem(SCENARIOS[scenario])
    tree = dendropy.Tree.get(data=format_newick(problem.species.as_tree()), schema="newick")
    fast = {node for node in tree if {leaf.taxon.label for leaf in node.leaf_nodes()} <= TARGETS[scenario]}
    free = {name for name, is_free in zip(problem.species.names, problem.free[1], strict=True) if is_free}
    assert {node.label or node.taxon.label for node in fast} == free
    assert (len(tree.leaf_nodes()), sum(node.parent_node not in fast for node in fast)) == (16, origins)
