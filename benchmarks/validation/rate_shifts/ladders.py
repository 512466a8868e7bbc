"""The ladder of powers and the paper's ladder of site blocks give the same evidence, within their standard errors.

Both give the Bayes factors of a default run, which has no ladder. Nor has `st` mode, so there only the seeds differ.
"""

import math

import numpy as np

from benchmarks.validation.rate_shifts._design import SCENARIOS, paper_problem
from benchmarks.validation.rate_shifts._fits import (
    MODES,
    NULL,
    Array,
    Fits,
    Sample,
    fit_loci,
    fitted,
    joined,
    simulated,
)
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

QUANTITIES = ("loglik_m0", "log_bf1", "log_bf2", "log_bf3")
LADDERS = {"powers": Settings(evidence_se=1.0), "blocks": Settings(evidence_se=1.0, site_blocks=10)}
COMPARISONS = (("blocks", "powers"), ("powers", "default"), ("blocks", "default"))


def _estimates(fits: Fits) -> Array:
    """Values and then their errors, each per quantity and locus."""
    found = fits.results
    values = [found.log_evidence[:, M0], *found.log_bf.T]
    errors = [found.log_evidence_se[:, M0], *found.log_bf_se.T]
    return np.array([values, errors])


def _fits(plan: Plan, mode: str) -> dict[str, Fits]:
    """Of the same loci. Their names differ from run to run, and so do their random numbers."""
    clades, count = SCENARIOS["two"], plan.size(quick=5, full=50)
    samples = Sample(NULL), Sample(clades)
    bases = [locus.bases for sample in samples for locus in simulated(plan, sample, count)]
    fits = {"default": joined([fitted(plan, sample, count, clades, mode).results for sample in samples])}
    for name, settings in LADDERS.items():
        loci = [Locus(f"{name}{index}", each) for index, each in enumerate(bases)]
        fits[name] = fit_loci(plan, Sampler(paper_problem(clades, mode), settings, plan.seed), loci)
    return fits


def study(plan: Plan) -> Outcome:
    figure, grid = panels(len(COMPARISONS), len(QUANTITIES))
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for mode in MODES:
        estimates = {name: _estimates(fits) for name, fits in _fits(plan, mode).items()}
        for (other, base), row in zip(COMPARISONS, grid, strict=True):
            (values, errors), (other_values, other_errors) = estimates[base], estimates[other]
            gaps, runs = other_values - values, f"{other} - {base}"
            scores = gaps / np.hypot(errors, other_errors)
            row[0].set_ylabel(f"({runs}) / error")
            for name, value, gap, score, axes in zip(QUANTITIES, values, gaps, scores, row, strict=True):
                if (mode, base, name) == ("gt", "default", "loglik_m0"):
                    continue
                mean, spread = float(score.mean()), float(np.sqrt(np.mean(score**2)))
                cells = {"Mean difference": float(gap.mean()), "Mean z": mean, "Root mean square z": spread}
                largest = float(max(score, key=abs))
                table.append({"Mode": mode, "Runs": runs, "Quantity": name, **cells, "Largest z": largest})
                limit = round(4 / math.sqrt(len(score)), 2)
                thresholds += [
                    Threshold(f"mean z of {name}, {runs}, {mode}", mean, -limit, limit),
                    Threshold(f"root mean square z of {name}, {runs}, {mode}", spread, highest=1 + limit),
                ]
                axes.plot(value, score, ".", markersize=4, color=COLOURS[mode], label=mode)
                axes.set(xlabel=name)
    grid[0][0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
