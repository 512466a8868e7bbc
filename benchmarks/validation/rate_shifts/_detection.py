"""Each method's scores for null and accelerated loci."""

import functools
from collections.abc import Sequence

from matplotlib.axes import Axes

from benchmarks.validation.rate_shifts._fits import BF1, MODES, NULL, Array, Sample, fitted
from benchmarks.validation.rate_shifts._metrics import auprc, standard_error
from benchmarks.validation.rate_shifts._plots import COLOURS
from benchmarks.validation.study import Plan

Scores = dict[str, tuple[Array, Array]]
"""For each method, those of the accelerated loci and those of the null ones."""


def log_bayes_factors(plan: Plan, sample: Sample, counts: tuple[int, int], targets: str, which: int = BF1) -> Scores:
    samples = sample, Sample(NULL, sample.theta_scale)
    return {
        mode: (
            fitted(plan, samples[0], counts[0], targets, mode).log_bf[:, which],
            fitted(plan, samples[1], counts[1], targets, mode).log_bf[:, which],
        )
        for mode in MODES
    }


def areas(scores: Scores, ratio: float) -> dict[str, float]:
    """Each method's area under the precision-recall curve, and its standard error."""
    area = functools.partial(auprc, ratio=ratio)
    cells: dict[str, float] = {}
    for method, pair in scores.items():
        cells |= {method: area(*pair), f"{method} error": standard_error(area, *pair)}
    return cells


def plot_areas(axes: Axes, scores: Scores, ratios: Sequence[int]) -> None:
    for method, pair in scores.items():
        axes.plot(ratios, [auprc(*pair, ratio) for ratio in ratios], color=COLOURS[method], label=method)
    axes.set(xscale="log", xlabel="Null loci to one accelerated")
