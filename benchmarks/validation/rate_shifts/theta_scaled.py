"""More lineage sorting: thetas 3, 6 and 10 times the ratites', and right targets (the paper's figures 9 and 10).

These loci are slow to fit, and too few to measure a ratio of 100:1.
"""

from benchmarks.validation.rate_shifts._branches import branch_figures
from benchmarks.validation.rate_shifts._design import scenarios
from benchmarks.validation.rate_shifts._detection import areas, log_bayes_factors, plot_areas
from benchmarks.validation.rate_shifts._fits import MODES, Sample, fitted
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold

RATIOS = (1, 2, 5, 10)


def study(plan: Plan) -> Outcome:
    scales, ratio = ((3,), 1) if plan.is_quick else ((3, 6, 10), RATIOS[-1])
    counts = plan.size(quick=8, full=30), plan.size(quick=10, full=70)
    figure, grid = panels(len(scales), len(scenarios(plan)), width=3.3)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for scale, row in zip(scales, grid, strict=True):
        gains = []
        for (scenario, clades), axes in zip(scenarios(plan).items(), row, strict=True):
            sample = Sample(clades, scale)
            scores = log_bayes_factors(plan, sample, counts, clades)
            cells = areas(scores, ratio)
            for mode in MODES:
                branches = branch_figures(fitted(plan, sample, counts[0], clades, mode).acceleration(), clades)
                cells |= {f"{name}, {mode}": value for name, value in branches.items() if name.startswith("P")}
            table.append({"Theta times": scale, "Scenario": scenario, **cells})
            subject = f"scenario {scenario}, theta times {scale}"
            inner = cells["P, accelerated inner, gt"]
            thresholds.append(Threshold(f"P on accelerated inner branches, {subject}", inner, lowest=0.5))
            gains.append(cells["gt"] - cells["st"])
            if plan.is_quick:
                thresholds.append(Threshold(f"AUPRC at {ratio}:1, {subject}", cells["gt"], lowest=0.8))
            plot_areas(axes, scores, RATIOS)
            axes.set(title=subject, ylabel="AUPRC", ylim=(0, 1.02))
        if not plan.is_quick:
            subject = f"AUPRC at {ratio}:1, gt minus st, mean of the scenarios, theta times {scale}"
            thresholds.append(Threshold(subject, sum(gains) / len(gains), lowest=0.001))
    grid[0][0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
