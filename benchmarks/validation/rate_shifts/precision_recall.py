"""Finding accelerated loci among null ones, with right, extra and no targets (the paper's figures 3 and 7)."""

import math
from typing import NamedTuple

from benchmarks.validation.rate_shifts import _metrics
from benchmarks.validation.rate_shifts._design import SCENARIOS, accelerated_loci, scenarios
from benchmarks.validation.rate_shifts._detection import Scores, areas, log_bayes_factors, plot_areas
from benchmarks.validation.rate_shifts._fits import BF1, BF3, NULL, Sample
from benchmarks.validation.rate_shifts._phylop import has_phylop, phylop_scores
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold

RATIOS = (1, 2, 5, 10, 20, 50, 100)
RATITES = SCENARIOS["three"]
PAPER = {"right": "gt 0.95 or more; st lower", "extra": "gt 0.95 or more; st 0.75", "none": "gt above st"}
LEAST_AREA = {"right": 0.95, "extra": 0.9}
"""The paper gives no figure without targets. With extra ones it does not say which, so there is some room."""


class Case(NamedTuple):
    kind: str
    scenario: str
    targets: str


def _scores(plan: Plan, case: Case) -> Scores:
    sample, counts = Sample(SCENARIOS[case.scenario]), (accelerated_loci(plan), plan.size(quick=40, full=2000))
    # log_bf3 does not depend on the targets, so the fits with right targets serve for none as well.
    scores = log_bayes_factors(plan, sample, counts, case.targets, BF3 if case.kind == "none" else BF1)
    if has_phylop() and case.kind != "none":  # it has to be told the branches
        scores["phyloP"] = (
            phylop_scores(plan, sample, counts[0], case.targets),
            phylop_scores(plan, Sample(NULL), counts[1], case.targets),
        )
    return scores


def study(plan: Plan) -> Outcome:
    if not has_phylop():
        print("phyloP was not found, so that baseline is skipped. It is in the package phast.")
    cases = [Case("right", name, clades) for name, clades in scenarios(plan).items()]
    cases += [] if plan.is_quick else [Case("extra", "two", RATITES)]
    cases += [Case("none", name, clades) for name, clades in scenarios(plan).items()]
    ratio = plan.size(quick=1, full=100)
    figure, (top, bottom) = panels(2, len(cases), width=2.0)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for case, upper, lower in zip(cases, top, bottom, strict=True):
        scores = _scores(plan, case)
        cells = dict.fromkeys(("gt", "gt error", "st", "st error", "phyloP", "phyloP error"), math.nan)
        cells |= areas(scores, ratio)
        table.append({"Targets": case.kind, "Scenario": case.scenario, **cells, "Paper": PAPER[case.kind]})
        subject = f"AUPRC at {ratio}:1, scenario {case.scenario}, targets {case.kind}"
        if plan.is_quick:
            thresholds.append(Threshold(subject, cells["gt"], lowest=0.9))
        else:
            thresholds.append(Threshold(f"{subject}, gt minus st", cells["gt"] - cells["st"], lowest=0.001))
            if case.kind in LEAST_AREA:
                thresholds.append(Threshold(subject, cells["gt"], lowest=LEAST_AREA[case.kind]))

        plot_areas(upper, scores, RATIOS)
        upper.set(title=f"{case.scenario}, targets: {case.kind}", xlabel="Null : accelerated", ylim=(0.5, 1.01))
        for method, pair in scores.items():
            precision, recall = _metrics.precision_recall(*pair, 50)
            lower.step(recall, precision, color=COLOURS[method])
        lower.set(xlabel="Recall", xlim=(0.5, 1.01), ylim=(0, 1.02))
    top[0].set_ylabel("AUPRC")
    top[0].legend(frameon=False)
    bottom[0].set_ylabel("Precision at 50:1")
    return Outcome(table, thresholds, figure)
