"""Figure 9: sites that share gene trees, though the likelihood takes them to be independent."""

from benchmarks.network_truths import FIGURE_6
from benchmarks.validation.networks._accuracy import accuracy_figure, accuracy_table
from benchmarks.validation.networks._trials import Design, pooled, search_thresholds, searches, share_first
from benchmarks.validation.study import Outcome, Plan, Threshold

PAPER = {
    **{(1000, linked): "slightly worse" for linked in ("10", "100")},
    **{(sites, linked): "very robust" for sites in (5000, 10_000) for linked in ("10", "100")},
}


def study(plan: Plan) -> Outcome:
    sizes, blocks = ((10_000,), (100,)) if plan.is_quick else ((1000, 5000, 10_000), (1, 10, 100))
    cells = {
        (sites, str(block)): searches(plan, Design(FIGURE_6, sites, sites_per_tree=block), plan.size(3, 20))
        for sites in sizes
        for block in blocks
    }
    most_linked = share_first(pooled(cells, 5000, "100"))
    thresholds = [Threshold("100 sites to a tree: true network first, from 5,000 sites", most_linked, 0.9)]
    if not plan.is_quick:
        loss = share_first(cells[1000, "1"]) - share_first(cells[1000, "100"])
        # Two standard errors of a difference between two shares of 20, at the paper's rate of 0.7.
        thresholds.append(Threshold("unlinked less 100 sites to a tree, at 1,000 sites", loss, highest=0.3))
    thresholds += search_thresholds(cells)
    figure = accuracy_figure(cells, "Sites to a gene tree")
    return Outcome(accuracy_table(cells, "sites to a tree", PAPER), thresholds, figure)
