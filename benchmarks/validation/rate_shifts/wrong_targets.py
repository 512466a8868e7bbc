"""Telling acceleration on the targets from acceleration elsewhere, by log_bf2 (the paper's table 1).

The paper's text gives the kind of each mistake. The clades are our choice.
"""

import functools

import numpy as np

from benchmarks.validation.rate_shifts._design import SCENARIOS, wrong_target_loci, wrong_targets
from benchmarks.validation.rate_shifts._fits import BF2, MODES, Sample, fitted
from benchmarks.validation.rate_shifts._metrics import auroc, sampling_margin, standard_error, true_positive_rate
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold

PAPER = {
    "overlap": {"gt": (0.89, 0.96), "st": (0.76, 0.84)},
    "subset": {"gt": (0.99, 1.0), "st": (0.92, 1.0)},
    "disjoint": {"gt": (0.97, 0.98), "st": (0.94, 0.97)},
}
"""The true positive rates at 1% and at 5% false positives."""


def study(plan: Plan) -> Outcome:
    cases, loci = wrong_targets(plan), wrong_target_loci(plan)
    figure, (row,) = panels(1, len(cases))
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for (name, (scenario, targets)), axes in zip(cases.items(), row, strict=True):
        for mode in MODES:
            pair = [
                fitted(plan, Sample(clades), loci, targets, mode).log_bf[:, BF2]
                for clades in (targets, SCENARIOS[scenario])
            ]
            cells: dict[str, float] = {"AUROC": auroc(*pair)}
            for level, published in zip((0.01, 0.05), PAPER[name][mode], strict=True):
                rate = functools.partial(true_positive_rate, false_positive_rate=level)
                cells[f"TPR at {level:.0%}"] = rate(*pair)
                cells |= {f"Error at {level:.0%}": standard_error(rate, *pair), f"Paper at {level:.0%}": published}
            table.append({"Mistake": name, "Scenario": scenario, "Targets": targets, "Mode": mode, **cells})
            if mode == "gt":
                lowest = cells["Paper at 5%"] - sampling_margin(cells["Paper at 5%"], loci)
                thresholds.append(Threshold(f"TPR at 5% FPR, {name}", cells["TPR at 5%"], lowest))
                thresholds.append(Threshold(f"AUROC, {name}", cells["AUROC"], 0.9 if plan.is_quick else 0.97))
            levels = np.linspace(0, 0.2, 81)
            rates = [true_positive_rate(pair[0], pair[1], level) for level in levels]
            axes.step(levels, rates, where="post", color=COLOURS[mode], label=mode)
            axes.plot((0.01, 0.05), PAPER[name][mode], "o", color=COLOURS[mode], label=f"{mode}, paper")
        axes.set(title=name, xlabel="False positive rate", ylim=(0.5, 1.02))
    row[0].set_ylabel("True positive rate")
    row[0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
