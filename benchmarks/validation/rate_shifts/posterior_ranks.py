"""Simulation-based calibration: the rank of each true value among its posterior draws is uniform."""

import math
from collections import defaultdict

import numpy as np
from scipy import stats

from benchmarks.validation.rate_shifts._fits import random_for
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.rate_shifts._prior_draws import Setting, prior_draws, settings, true_values
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.drivers.traces import trace_locus

VARIABLES = ("r1", "r2", "alpha", "beta", "beta2", "pi_a", "gene_tree_length")
DRAWS = 50
"""From each chain. They are not thinned, which widens the ranks by far less than these tests can see."""

FALSE_ALARM = 0.001
"""The chance that a right sampler fails a setting."""


def _ranks(plan: Plan, setting: Setting, loci: int) -> dict[str, list[float]]:
    """From 0 to 1, under each locus's true model. A locus whose fit fails has none."""
    draws, random = prior_draws(plan, setting), random_for(plan, "ranks")
    ranks: dict[str, list[float]] = defaultdict(list)
    for index in range(loci):
        try:
            trace = trace_locus(draws.sampler, draws.loci[index], int(draws.models[index]), DRAWS)
        except InputError:
            continue
        for name, value in true_values(draws, index).items():
            if name in trace:
                ranks[name].append(float(np.sum(trace[name] < value) + random.random()) / (trace[name].size + 1))
    return ranks


def study(plan: Plan) -> Outcome:
    figure, grid = panels(2, len(settings(plan)) // 2)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for setting, axes in zip(settings(plan), figure.axes, strict=True):
        loci = len(prior_draws(plan, setting).loci) * 3 // 4
        ranks = _ranks(plan, setting, loci)
        p_values = {name: float(stats.kstest(values, "uniform").pvalue) for name, values in ranks.items()}
        # Kolmogorov-Smirnov is nearly blind to a posterior that is too narrow or too wide. The spread is not.
        spread = {
            name: (np.mean((np.array(values) - 0.5) ** 2) - 1 / 12) * math.sqrt(180 * len(values))
            for name, values in ranks.items()
        }
        worst = float(max(spread.values(), key=abs))
        cells = {f"p, {name}": p_values.get(name, math.nan) for name in VARIABLES}
        table.append({**setting.cells, "Loci": len(ranks["r1"]), **cells, "Largest z of spread": worst})
        thresholds += [
            Threshold(
                f"least p times the number of tests, {setting}", min(p_values.values()) * len(ranks), FALSE_ALARM
            ),
            Threshold(f"largest z of the ranks' spread, {setting}", worst, -4, 4),
            Threshold(f"share of loci with ranks, {setting}", len(ranks["r1"]) / loci, 0.99),
        ]
        for name, values in ranks.items():
            excess = np.arange(1, len(values) + 1) / len(values) - np.sort(values)
            colour = f"C{VARIABLES.index(name)}"
            axes.plot(np.sort(values), math.sqrt(len(values)) * excess, color=colour, linewidth=0.8, label=name)
        axes.axhspan(-stats.kstwobign.isf(0.05), stats.kstwobign.isf(0.05), color="0.92")
        axes.set(title=str(setting), xlabel="Rank", ylim=(-2.5, 2.5))
    for row in grid:
        row[0].set_ylabel("(ECDF - uniform) x sqrt(loci)")
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=plan.size(3, 7), frameon=False)
    return Outcome(table, thresholds, figure)
