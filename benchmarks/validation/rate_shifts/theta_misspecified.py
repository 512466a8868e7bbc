"""The same loci, fitted with wrong thetas (the paper's table 2)."""

import numpy as np

from benchmarks.validation.rate_shifts._design import SCENARIOS, SPECIES
from benchmarks.validation.rate_shifts._fits import BF1, NULL, Sample, fitted, random_for, truth
from benchmarks.validation.rate_shifts._metrics import sampling_margin, true_positive_rate
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.model.hypotheses import M1

FIGURES = ("TPR at 1%", "TPR at 5%", "r1 bias", "r2 bias")
RANDOM = "Uniform(0, 2)"
PAPER = {
    "one": {
        "0.5": (0.98, 0.98, 0.019, 0.063),
        "0.8": (0.98, 0.99, 0.014, 0.027),
        "1.5": (0.97, 0.98, 0.001, -0.037),
        "2": (0.90, 0.98, -0.001, -0.047),
        RANDOM: (0.94, 0.97, 0.019, -0.015),
    },
    "two": {
        "0.5": (0.99, 1.0, 0.016, 0.075),
        "0.8": (0.98, 0.99, 0.008, 0.008),
        "1.5": (0.97, 1.0, -0.002, -0.040),
        "2": (0.97, 1.0, -0.008, -0.047),
        RANDOM: (0.99, 0.99, 0.001, 0.047),
    },
}


def _figures(plan: Plan, clades: str, factor: str, loci: int) -> dict[str, float]:
    random = random_for(plan, "theta errors")
    error = tuple(random.uniform(0, 2, len(SPECIES.names))) if factor == RANDOM else (float(factor),)
    fast, null = (fitted(plan, Sample(each), loci, clades, theta_error=error) for each in (clades, NULL))
    rates = [true_positive_rate(fast.log_bf[:, BF1], null.log_bf[:, BF1], level) for level in (0.01, 0.05)]
    biases = [np.mean(fast.parameter(M1, name) - truth(plan, Sample(clades), loci, name)) for name in ("r1", "r2")]
    return dict(zip(FIGURES, map(float, rates + biases), strict=True))


def study(plan: Plan) -> Outcome:
    cases = {"two": {factor: PAPER["two"][factor] for factor in ("0.5", "2")}} if plan.is_quick else PAPER
    loci = plan.size(quick=8, full=100)
    figure, grid = panels(len(cases), len(FIGURES))
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for (scenario, rows), row in zip(cases.items(), grid, strict=True):
        ours = {factor: _figures(plan, SCENARIOS[scenario], factor, loci) for factor in rows}
        paper = {factor: dict(zip(FIGURES, values, strict=True)) for factor, values in rows.items()}
        for factor in rows:
            table.append({"Scenario": scenario, "Theta times": factor})
            for name in FIGURES:
                table[-1] |= {name: ours[factor][name], f"{name}, paper": paper[factor][name]}
            lowest = paper[factor]["TPR at 5%"] - sampling_margin(paper[factor]["TPR at 5%"], loci)
            subject = f"TPR at 5% FPR, scenario {scenario}, theta times {factor}"
            thresholds.append(Threshold(subject, ours[factor]["TPR at 5%"], lowest))
        # Small thetas make gene trees too short, and so rates too high. The paper's gaps are 0.02 and 0.12.
        for name, highest in (("r1 bias", 0.06), ("r2 bias", 0.36)):
            gap = ours["0.5"][name] - ours["2"][name]
            thresholds.append(Threshold(f"{name} at 0.5 minus that at 2, scenario {scenario}", gap, 0, highest))
        for name, axes in zip(FIGURES, row, strict=True):
            labels = [factor.replace(RANDOM, "random") for factor in rows]
            for label, values in (("gt", ours), ("paper", paper)):
                axes.plot(labels, [each[name] for each in values.values()], "o", color=COLOURS[label], label=label)
            axes.set(title=f"{name}, scenario {scenario}", xlabel="Theta times")
    grid[0][0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
