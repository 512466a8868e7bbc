"""Simulation-based calibration of what a run reports: probabilities of states and of models, and 95% intervals."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from benchmarks.validation.rate_shifts._fits import Array, Fits
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.rate_shifts._prior_draws import (
    MODEL_PRIOR,
    PriorDraws,
    prior_draws,
    prior_fits,
    settings,
    true_values,
)
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.sampler.posterior import EFFORT_CAP, PARAMETERS, STATES

EDGES = (0.05, 0.25, 0.5, 0.75, 0.95)
LARGEST_Z = 4.0
LEAST_PLOTTED = 10
"""Loci in a bin. All bins are tested."""


def reliability(chances: Array, happened: NDArray[np.bool_]) -> Array:
    """For each bin in use: the mean probability, the frequency, the z-score of their difference, and the loci.

    The first axis is the locus. Its events are not independent, so those in one bin count as one between them. The
    variance is then an upper bound.
    """
    chances, happened = chances.reshape(len(chances), -1), happened.reshape(len(chances), -1)
    bins, rows = np.digitize(chances, EDGES), []
    for inside in (bins == each for each in np.unique(bins)):
        weights = inside / np.maximum(inside.sum(axis=1, keepdims=True), 1)
        expected, found = (float(np.sum(weights * each)) for each in (chances, happened))
        variance = max(np.sum(weights * chances * (1 - chances)), 1)  # counts are whole, however rare the event
        loci = weights.sum()
        rows.append((expected / loci, found / loci, (found - expected) / math.sqrt(variance), loci))
    return np.array(rows)


def _coverage(draws: PriorDraws, fits: Fits) -> dict[str, NDArray[np.bool_]]:
    """For each parameter, whether the interval holds the truth, in the loci whose model has that parameter."""
    covered = {}
    for name in PARAMETERS[: None if draws.sampler.problem.mode == "gt" else -1]:
        true = np.array([true_values(draws, index)[name] for index in range(len(draws.loci))])
        lower, upper = (fits.parameter(draws.models, name, end) for end in ("lower", "upper"))
        covered[name] = ((lower <= true) & (true <= upper))[~np.isnan(lower)]
    return {name: each for name, each in covered.items() if len(each)}


def study(plan: Plan) -> Outcome:
    figure, (row,) = panels(1, len(STATES) + 1)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for setting in settings(plan):
        draws, fits = prior_draws(plan, setting), prior_fits(plan, setting)
        chances, true = fits.state_probability(draws.models), np.array([each.of_branch for each in draws.states])
        curves = {name: reliability(chances[:, :, state], true == state) for state, name in enumerate(STATES)}
        models = special.softmax(fits.log_bf_against_m0 + np.log(MODEL_PRIOR), axis=1)
        curves["model"] = reliability(models, draws.models[:, None] == np.arange(len(MODEL_PRIOR)))
        scores = {f"z, {name}": float(max(curve[:, 2], key=abs)) for name, curve in curves.items()}
        covered = _coverage(draws, fits)
        p_value = min(stats.binomtest(int(each.sum()), len(each), 0.95).pvalue for each in covered.values())
        table.append(
            {
                **setting.cells,
                "Loci": len(true),
                "At the cap": int(np.sum(fits.results.status == EFFORT_CAP)),
                **scores,
                "In 95% interval": float(np.concatenate(list(covered.values())).mean()),
            }
        )
        thresholds += [
            Threshold(f"largest z of a bin, {setting}", max(scores.values(), key=abs), -LARGEST_Z, LARGEST_Z),
            Threshold(f"least p of coverage times the number of tests, {setting}", p_value * len(covered), 0.001),
        ]
        for (name, curve), axes in zip(curves.items(), row, strict=True):
            axes.plot(*curve[curve[:, 3] >= LEAST_PLOTTED, :2].T, ".-", linewidth=0.8, label=str(setting))
            axes.set(title=name, xlabel="Posterior probability")
    for axes in row:
        axes.plot((0, 1), (0, 1), "--", color="0.3", linewidth=0.8)
    row[0].set_ylabel("Frequency")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=8)
    return Outcome(table, thresholds, figure)
