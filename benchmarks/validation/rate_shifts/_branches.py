"""Probabilities of acceleration, per locus and branch, against the truth."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from benchmarks.validation.rate_shifts._design import SPECIES, paper_problem
from benchmarks.validation.rate_shifts._fits import Array
from benchmarks.validation.rate_shifts._plots import COLOURS
from phyloacc_gpu.model.hypotheses import M1, M2


def _kinds(clades: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The accelerated branches, and the others that could be."""
    free = paper_problem(clades).free
    return free[M1], free[M2] & ~free[M1]


def branch_figures(chances: Array, clades: str) -> dict[str, float]:
    is_fast, is_other = _kinds(clades)
    is_tip = np.isin(np.arange(len(is_fast)), SPECIES.tips)
    return {
        "P, accelerated tips": float(chances[:, is_fast & is_tip].mean()),
        "P, accelerated inner": float(chances[:, is_fast & ~is_tip].mean()),
        "P, other branches": float(chances[:, is_other].mean()),
        "Missed": float(np.mean(chances[:, is_fast] < 0.5)),
        "False": float(np.mean(chances[:, is_other] >= 0.5)),
    }


def plot_branches(axes: Axes, chances: dict[str, Array], clades: str) -> None:
    """Medians and quartiles over loci. The accelerated branches are shaded."""
    fast, others = map(np.flatnonzero, _kinds(clades))
    branches = np.concatenate([fast, others])
    places = np.arange(len(branches))
    axes.axvspan(-0.5, len(fast) - 0.5, color="0.92")
    for shift, (mode, values) in zip((-0.17, 0.17), chances.items(), strict=True):
        lower, median, upper = np.quantile(values[:, branches], (0.25, 0.5, 0.75), axis=0)
        axes.errorbar(places + shift, median, (median - lower, upper - median), fmt=".", c=COLOURS[mode], label=mode)
    axes.set_xticks(places, np.array(SPECIES.names)[branches], rotation=90, fontsize=7)
    axes.set(ylabel="P(accelerated)", ylim=(-0.03, 1.03))
