"""The network paper's studies at their quick size, and the judging that they rest on."""

import importlib
import io

import pytest

from benchmarks.network_recovery import Recovery
from benchmarks.network_truths import FIGURE_6
from benchmarks.validation.__main__ import STUDIES, as_markdown
from benchmarks.validation.networks._trials import Design, searches
from benchmarks.validation.study import Plan
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.result import TIE, SearchResult, Solution

TRUE = "(((A,(B)#H1),(#H1,C)),D);"
TREE = "(((A,B),C),D);"
OTHER = "(((B,(A)#H1),(#H1,C)),D);"


@pytest.mark.parametrize("name", [name for name, module in STUDIES.items() if ".networks." in module])
def test_quick_study_meets_its_thresholds(name):
    outcome = importlib.import_module(STUDIES[name]).study(Plan(is_quick=True, threads=1))
    assert outcome.thresholds and all(each.passed for each in outcome.thresholds), as_markdown(outcome)
    assert as_markdown(outcome).startswith("| sites |")
    outcome.figure.savefig(io.BytesIO(), dpi=30)


def test_the_full_likelihood_leaves_a_local_maximum_in_theta():
    (judged,) = searches(Plan(is_quick=True, threads=1), Design(FIGURE_6, 1000), 1, "full")
    assert judged.is_first and judged.lead > -TIE


def solution(text, loglik=0.0):
    network = parse_network(text).with_theta(0.01).with_leaf_order("ABCD")
    return Solution(dated_from(network, 0.01).network, loglik)


def recovery(true_score, *listed):
    best = [solution(*each) for each in listed]
    result = SearchResult(best, [solution(TREE, -10.0)], [], 2.0, 0, False)
    return Recovery(result, FittedNetwork(dated_from(solution(TRUE).network, 0.01), true_score, true_score), 0.0)


def test_a_beaten_network_is_told_from_a_missed_one():
    def verdict(judged):
        return judged.is_first, judged.is_listed, judged.is_missed, judged.lead

    assert verdict(recovery(-1, ("(D,((C,(B)#H7),(A,#H7)));", -1), (OTHER, -2))) == (True, True, False, 0)
    assert verdict(recovery(-3, (OTHER, -1), (TRUE, -3))) == (False, True, False, 1)
    assert verdict(recovery(-5, (OTHER, -1))) == (False, False, False, 2)
    assert verdict(recovery(-1, (OTHER, -5))) == (False, False, True, -2)
    assert verdict(recovery(-3, (OTHER, -1), (TREE, -10))) == (False, False, True, 1)
    # A network that only ties with a smaller one is never listed.
    assert not recovery(-10, (TREE, -10), (OTHER, -12)).is_missed


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        (TRUE, True),
        ("((((A)#H2,(B)#H1),(#H1,C)),(#H2,D));", True),
        ("(((A,((B)#H2)#H1),(#H1,C)),(#H2,D));", True),
        ("(((((A)#H2,(B)#H1),(#H1,(C)#H3)),(#H2,D)),#H3);", True),
        (TREE, False),
        (OTHER, False),
        ("((((B)#H2,(A)#H1),(#H1,C)),(#H2,D));", False),
    ],
)
def test_the_true_network_inside_a_larger_one(text, holds):
    assert recovery(0).holds_truth(solution(text)) == holds
