"""Figure 7: the pseudo-likelihood against the full one, and our default, on the same data sets of 5 taxa."""

from benchmarks.network_truths import FIGURE_6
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

LIKELIHOODS = ("pseudo", "full")
PAPER = {
    **{(100, likelihood): "poor" for likelihood in LIKELIHOODS},
    (1000, "pseudo"): "first in 14 of 20, top five in 20",
    (1000, "full"): "comparable",
    **{(sites, each): "very accurate, both alike" for sites in (10_000, 100_000, 1_000_000) for each in LIKELIHOODS},
}


def study(plan: Plan) -> Outcome:
    data_sets = {10_000: 2} if plan.is_quick else {100: 20, 1000: 20, 10_000: 20, 100_000: 5, 1_000_000: 5}
    cells = {
        (sites, likelihood): searches(plan, Design(FIGURE_6, sites), count, likelihood)
        for sites, count in data_sets.items()
        for likelihood in (*LIKELIHOODS, "distances")
    }
    thresholds = [
        Threshold(
            f"{each}: true network first, from 10,000 sites", share_first(pooled(cells, 10_000, each)), NEARLY_ALWAYS
        )
        for each in (*LIKELIHOODS, "distances")
    ]
    if not plan.is_quick:
        pseudo, full = (share_first(cells[1000, likelihood]) for likelihood in LIKELIHOODS)
        thresholds += [
            # At the paper's rate of 14 in 20, fewer than 9 has a chance under 1%.
            Threshold("pseudo: true network first, at 1,000 sites", pseudo, 9 / 20),
            Threshold("full less pseudo, at 1,000 sites", full - pseudo, -0.25, 0.25),
        ]
    thresholds += search_thresholds(cells)
    return Outcome(accuracy_table(cells, "likelihood", PAPER), thresholds, accuracy_figure(cells, "Likelihood"))
