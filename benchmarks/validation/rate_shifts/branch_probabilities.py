"""Finding the accelerated branches, with right, wrong and no targets (the paper's figures 4, 6 and 8)."""

import math

from benchmarks.validation.rate_shifts import _design
from benchmarks.validation.rate_shifts._branches import branch_figures, plot_branches
from benchmarks.validation.rate_shifts._design import SCENARIOS
from benchmarks.validation.rate_shifts._fits import MODES, Sample, fitted
from benchmarks.validation.rate_shifts._metrics import sampling_margin
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.model.hypotheses import M2

PAPER = {("right", "one", "gt"): (0.03, 0.0), ("none", "one", "gt"): (0.09, 0.04)}
"""The shares of branches that are missed, and that are falsely called, at a probability of 1/2."""


def study(plan: Plan) -> Outcome:
    loci, scenarios = _design.accelerated_loci(plan), _design.scenarios(plan)
    cases = [(kind, name, clades, loci) for kind in ("right", "none") for name, clades in scenarios.items()]
    cases += [("wrong", *case, _design.wrong_target_loci(plan)) for case in _design.wrong_targets(plan).values()]
    figure, grid = panels(3, len(scenarios), width=4.4)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for (kind, scenario, targets, count), axes in zip(cases, figure.axes, strict=True):
        clades, model = SCENARIOS[scenario], M2 if kind == "none" else None
        chances = {mode: fitted(plan, Sample(clades), count, targets, mode).acceleration(model) for mode in MODES}
        cells = {mode: branch_figures(chances[mode], clades) for mode in MODES}
        subject, ours = f"scenario {scenario}, targets {kind}", cells["gt"]
        for mode in MODES:
            published = PAPER.get((kind, scenario, mode), (math.nan, math.nan))
            row = dict(zip(("Paper, missed", "Paper, false"), published, strict=True))
            table.append({"Targets": kind, "Scenario": scenario, "Mode": mode, **cells[mode], **row})
        for name, share in zip(("Missed", "False"), PAPER.get((kind, scenario, "gt"), ()), strict=False):
            thresholds.append(
                Threshold(f"{name}, {subject}", ours[name], highest=share + sampling_margin(share, count))
            )
        # The paper finds most accelerated branches above 0.75, and few others above 0.5.
        thresholds += [
            Threshold(f"P on accelerated tips, {subject}", ours["P, accelerated tips"], lowest=0.75),
            Threshold(f"P on other branches, {subject}", ours["P, other branches"], highest=0.15),
        ]
        if not plan.is_quick:
            gain = ours["P, accelerated inner"] - cells["st"]["P, accelerated inner"]
            thresholds.append(Threshold(f"P on accelerated inner branches, gt minus st, {subject}", gain, lowest=0))
        plot_branches(axes, chances, clades)
        axes.set_title(subject)
    grid[0][0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
