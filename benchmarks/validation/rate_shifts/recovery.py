"""Estimates of the two rates and of the base composition, under M1 with right targets (the paper's appendix E)."""

import math

import numpy as np

from benchmarks.validation.rate_shifts._design import accelerated_loci, scenarios
from benchmarks.validation.rate_shifts._fits import MODES, Sample, fitted, truth
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.model.hypotheses import M1

PAPER_PI = {"one": (0.927, 0.989), "two": (0.9, 1.001), "three": (0.935, 0.986)}
"""The correlation of pi_A with its estimate, and the slope through the origin."""

PI_CORRELATION = math.sqrt(100 / 120)
"""From the root's 100 bases alone, under a Beta(10, 10) prior."""


def study(plan: Plan) -> Outcome:
    loci = accelerated_loci(plan)
    figure, grid = panels(len(scenarios(plan)), 3)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for (scenario, clades), row in zip(scenarios(plan).items(), grid, strict=True):
        for name, axes in zip(("r1", "r2", "pi_a"), row, strict=True):
            true, cells = truth(plan, Sample(clades), loci, name), {}
            for mode in MODES[:1] if name == "pi_a" else MODES:
                fits = fitted(plan, Sample(clades), loci, clades, mode)
                mean, lower, upper = (fits.parameter(M1, name, each) for each in ("mean", "lower", "upper"))
                published = PAPER_PI[scenario] if name == "pi_a" else (math.nan, math.nan)
                cells[mode] = {
                    "Correlation": float(np.corrcoef(true, mean)[0, 1]),
                    "Paper's correlation": published[0],
                    "Slope": float(true @ mean / (true @ true)),
                    "Paper's slope": published[1],
                    "Bias": float(np.mean(mean - true)),
                    "Bias error": float(np.std(mean - true) / math.sqrt(loci)),
                    "In 95% interval": float(np.mean((lower <= true) & (true <= upper))),
                }
                table.append({"Scenario": scenario, "Parameter": name, "Mode": mode, **cells[mode]})
                axes.plot(true, mean, ".", markersize=3, color=COLOURS[mode], label=mode)
            axes.axline((true.mean(), true.mean()), slope=1, color="0.3", linewidth=0.8)
            axes.set(title=f"{name}, scenario {scenario}", xlabel="True", ylabel="Posterior mean")
            thresholds += _thresholds(f"{name}, scenario {scenario}", cells, loci, plan)
    grid[0][0].legend(frameon=False)
    return Outcome(table, thresholds, figure)


def _thresholds(subject: str, cells: dict[str, dict[str, float]], loci: int, plan: Plan) -> list[Threshold]:
    ours = cells["gt"]
    # The states are fixed rather than drawn from their prior, so a little bias is due: a tenth of the estimates' error.
    bias_limit = ours["Bias error"] * (3 + 0.1 * math.sqrt(loci))
    coverage = round(0.95 - 3 * math.sqrt(0.95 * 0.05 / loci), 3)
    thresholds = [
        Threshold(f"bias of {subject}", ours["Bias"], -round(bias_limit, 4), round(bias_limit, 4)),
        Threshold(f"coverage of {subject}", ours["In 95% interval"], lowest=coverage),
    ]
    if "st" not in cells:
        lowest = round(math.tanh(math.atanh(PI_CORRELATION) - 3 / math.sqrt(loci - 3)), 3)
        return [*thresholds, Threshold(f"correlation of {subject}", ours["Correlation"], lowest)]
    thresholds.append(Threshold(f"bias of {subject}, st minus gt", cells["st"]["Bias"] - ours["Bias"], lowest=0))
    if not plan.is_quick:
        gain = ours["Correlation"] - cells["st"]["Correlation"]
        thresholds.append(Threshold(f"correlation of {subject}, gt minus st", gain, lowest=0))
    return thresholds
