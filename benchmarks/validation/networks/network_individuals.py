"""Figure 8: more individuals of the hybrid species make up for fewer sites."""

from benchmarks.network_truths import FIGURE_6
from benchmarks.validation.networks._accuracy import accuracy_figure, accuracy_table
from benchmarks.validation.networks._trials import Design, pooled, search_thresholds, searches, share_first
from benchmarks.validation.study import Outcome, Plan, Threshold

HYBRID = "Q"
PAPER = {
    **{(100, str(count)): "not very good" for count in range(1, 5)},
    (500, "1"): "first in 6 of 10",
    (500, "4"): "first in 10 of 10",
}


def _design(sites: int, hybrids: int) -> Design:
    return Design(FIGURE_6, sites, tuple(hybrids if name == HYBRID else 1 for name in FIGURE_6.names))


def study(plan: Plan) -> Outcome:
    sizes, counts = ((2000,), (4,)) if plan.is_quick else ((100, 500, 1000, 2000), (1, 2, 3, 4))
    cells = {
        (sites, str(count)): searches(plan, _design(sites, count), plan.size(2, 10))
        for sites in sizes
        for count in counts
    }
    # The paper's 10 successes of 10 show a rate over 0.74, with 95% confidence.
    thresholds = [
        Threshold("4 individuals: true network first, from 500 sites", share_first(pooled(cells, 500, "4")), 0.74)
    ]
    if not plan.is_quick:
        gain = share_first(pooled(cells, setting="4")) - share_first(pooled(cells, setting="1"))
        thresholds.append(Threshold("4 individuals less 1, over all sizes", gain, 0.05))
    thresholds += search_thresholds(cells)
    figure = accuracy_figure(cells, "Individuals of the hybrid species")
    return Outcome(accuracy_table(cells, "individuals", PAPER), thresholds, figure)
