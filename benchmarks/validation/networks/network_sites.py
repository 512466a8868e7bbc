"""Figure 5: how many sites it takes to find a network of 16 taxa and 3 reticulations."""

from benchmarks.network_truths import FIGURE_4
from benchmarks.validation.networks._accuracy import accuracy_figure, accuracy_table
from benchmarks.validation.networks._trials import (
    NEARLY_ALWAYS,
    Design,
    pooled,
    search_thresholds,
    searches,
    share_first,
)
from benchmarks.validation.study import Outcome, Plan, Threshold

LIKELIHOODS = ("pseudo", "distances")
PAPER = {
    (100, "pseudo"): "not found",
    (1000, "pseudo"): "first in 0 of 20, top five in 4",
    **{(sites, "pseudo"): "first in 20 of 20" for sites in (10_000, 100_000, 1_000_000)},
}


def study(plan: Plan) -> Outcome:
    data_sets = {10_000: 1} if plan.is_quick else {100: 5, 1000: 20, 10_000: 20, 100_000: 5, 1_000_000: 5}
    cells = {
        (sites, likelihood): searches(plan, Design(FIGURE_4, sites), count, likelihood)
        for sites, count in data_sets.items()
        for likelihood in LIKELIHOODS
    }
    thresholds = [
        Threshold(
            f"{each}: true network first, from 10,000 sites", share_first(pooled(cells, 10_000, each)), NEARLY_ALWAYS
        )
        for each in LIKELIHOODS
    ]
    thresholds += search_thresholds(cells)
    return Outcome(accuracy_table(cells, "likelihood", PAPER), thresholds, accuracy_figure(cells, "Likelihood"))
