"""Figure 14: the frequencies of every triple's patterns converge to their expectations.

The simulator draws gene trees, and the expectations come from moments, so each checks the other. Each pattern is pooled
with its complement.
"""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchmarks.network_truths import FIGURE_4
from benchmarks.validation.networks._trials import MODEL, Design
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.networks.adequacy import Comparison, triple_patterns

PAPER = {100_000: "negligible", 1_000_000: "negligible"}
LARGEST_Z = 5.5
"""By the union bound, chance passes it less than once in 200 studies."""


def _rms(values: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _figure(errors: dict[int, NDArray[np.float64]]) -> Figure:
    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="grey", linewidth=0.5)
    axes.violinplot([each.ravel() for each in errors.values()], range(len(errors)))
    axes.set_xticks(range(len(errors)), [f"{sites:,}" for sites in errors])
    axes.set(xlabel="Sites", ylabel="Observed less expected frequency")
    return figure


def study(plan: Plan) -> Outcome:
    sizes = [10**power for power in range(2, plan.size(6, 7))]
    comparisons = {}
    for sites in sizes:
        data_sets = [Design(FIGURE_4, sites).markers(plan, number) for number in range(plan.size(5, 10))]
        each = [triple_patterns(FIGURE_4, markers, MODEL)[1] for markers in data_sets]
        comparisons[sites] = Comparison(*np.concatenate(each, axis=2))
    errors = {sites: (each.observed - each.expected) / sites for sites, each in comparisons.items()}
    table: list[dict[str, str | int | float]] = [
        {
            "sites": f"{sites:,}",
            "RMS error": _rms(errors[sites]),
            "largest error": float(np.abs(errors[sites]).max()),
            "RMS z": _rms(each.z),
            "largest z": float(np.abs(each.z).max()),
            "the paper": PAPER.get(sites, ""),
        }
        for sites, each in comparisons.items()
    ]

    z = np.array([each.z for each in comparisons.values()])
    slope = np.polyfit(np.log(sizes), np.log(list(map(_rms, errors.values()))), 1)[0]
    wrong = triple_patterns(FIGURE_4.with_theta(2 * FIGURE_4.root_theta), data_sets[0], MODEL)[1]
    thresholds = [
        Threshold("power of the sites at which errors shrink", float(slope), -0.6, -0.4),
        Threshold("RMS z", _rms(z), 0.8, 1.2),
        Threshold("largest z", float(np.abs(z).max()), highest=LARGEST_Z),
        Threshold("largest z against a doubled theta", float(np.abs(wrong.z).max()), LARGEST_Z),
    ]
    return Outcome(table, thresholds, _figure(errors))
