"""Figures 10 and 11: searches that may use more reticulations than the true one.

In the paper's example, the spare ones are added to the true network. Often another network scores higher, so the check
is that the first network does no worse than every such addition.
"""

import itertools

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchmarks.network_recovery import Recovery
from benchmarks.network_truths import FIGURE_6
from benchmarks.validation.networks._accuracy import accuracy_table, draw_accuracy
from benchmarks.validation.networks._trials import (
    MODEL,
    NEARLY_ALWAYS,
    Cells,
    Design,
    pooled,
    search_thresholds,
    searches,
    share,
)
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.search.clock import ClockLandscape
from phyloacc_gpu.networks.search.moves import Add, Surroundings, apply
from phyloacc_gpu.networks.search.result import TIE
from phyloacc_gpu.networks.search.settings import SearchSettings

MOST = 3
PAPER = {(10_000, limit): "inside the first, in one example" for limit in ("2", "3")}


def _gains(recovery: Recovery) -> NDArray[np.float64]:
    """What each reticulation adds to the score, as in best_by_reticulations.tsv. One that goes unused adds nothing."""
    result, scores = recovery.result, np.full(MOST + 1, -np.inf)
    for solution in result.by_size:
        scores[solution.reticulations] = solution.loglik
    return np.diff(np.maximum.accumulate(scores)) / result.unit


def _is_inside_first(recovery: Recovery) -> bool:
    return recovery.holds_truth(recovery.result.best[0])


def _is_best_of_its_size(recovery: Recovery) -> bool:
    return any(map(recovery.is_true, recovery.result.by_size))


def _lead_over_additions(recovery: Recovery, markers: Markers) -> float:
    """Of the first network, over the true one with a new reticulation between any two edges."""
    truth, fitter = recovery.truth.dated, ClockLandscape(markers, MODEL, SearchSettings(), None).exact
    edges = Surroundings(truth).edges
    pairs = itertools.product(edges, [*edges, (len(truth.parents) - 1, 0)])
    starts = filter(None, (apply(Add(target, source, 0.5, 0.1), truth) for target, source in pairs if target != source))
    return (recovery.result.best[0].loglik - max(fit.loglik for fit in fitter.fit(list(starts)))) / fitter.unit


def _figure(cells: Cells) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    bars, curves = figure.subplots(ncols=2, width_ratios=(3, 2))
    draw_accuracy(bars, cells, "Reticulations allowed")
    for recovery in cells[10_000, str(MOST)]:
        curves.plot(np.cumsum([0, *_gains(recovery)]), "o-", color="#0072B2", alpha=0.6, markersize=3)
    curves.set(xticks=range(MOST + 1), xlabel="Reticulations", ylabel="Gain over the best tree", title="10,000 sites")
    return figure


def study(plan: Plan) -> Outcome:
    data_sets, limits = ({10_000: 1}, (MOST,)) if plan.is_quick else ({1000: 10, 10_000: 20, 100_000: 10}, (1, 2, MOST))
    cells = {
        (sites, str(limit)): searches(plan, Design(FIGURE_6, sites), count, extra_reticulations=limit - 1)
        for sites, count in data_sets.items()
        for limit in limits
    }
    table = accuracy_table(cells, "allowed", PAPER)
    for row, ((_, limit), cell) in zip(table, cells.items(), strict=True):
        row["inside the first"] = sum(map(_is_inside_first, cell))
        row["best of its size"] = sum(map(_is_best_of_its_size, cell))
        medians = np.median(list(map(_gains, cell)), axis=0)[: int(limit)]
        row["median gains"] = ", ".join(f"{gain:.2f}" for gain in medians)
        row["the paper"] = row.pop("the paper")

    generous = pooled(cells, 10_000, "2") + pooled(cells, 10_000, str(MOST))
    second_over_first = max(gains[1] / gains[0] for gains in map(_gains, generous))
    leads = [
        _lead_over_additions(recovery, Design(FIGURE_6, sites).markers(plan, number))
        for (sites, limit), cell in cells.items()
        if sites >= 10_000 and limit != "1"
        for number, recovery in enumerate(cell)
    ]
    thresholds = [
        Threshold(
            "first networks that an addition to the true one beats", sum(lead < -TIE for lead in leads), highest=0
        ),
        Threshold("true network the best of its size", share(map(_is_best_of_its_size, generous)), NEARLY_ALWAYS),
        Threshold("true network chosen", share(each.is_chosen for each in generous), NEARLY_ALWAYS),
        Threshold("largest gain of a second reticulation, over the first's", second_over_first, highest=0.25),
    ]
    thresholds = [each._replace(subject=f"too many allowed, from 10,000 sites: {each.subject}") for each in thresholds]
    return Outcome(table, thresholds + search_thresholds(cells), _figure(cells))
