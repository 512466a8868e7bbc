"""The ladder of powers and the paper's ladder of site blocks give the same evidence, within their standard errors."""

import math

import numpy as np

from benchmarks.validation.rate_shifts._design import SCENARIOS, paper_problem
from benchmarks.validation.rate_shifts._fits import MODES, NULL, Array, Fits, Sample, fit_loci, fitted, simulated
from benchmarks.validation.rate_shifts._plots import COLOURS, panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

QUANTITIES = ("loglik_m0", "log_bf1", "log_bf2", "log_bf3")


def _estimates(fits: Fits) -> Array:
    """Values and then their errors, each per quantity and locus."""
    evidences = [result.evidence for result in fits.results]
    values = [(each.log_evidence[M0], *each.log_bf) for each in evidences]
    errors = [(each.log_evidence_se[M0], *each.log_bf_se) for each in evidences]
    return np.array([values, errors]).transpose(0, 2, 1)


def study(plan: Plan) -> Outcome:
    clades, count = SCENARIOS["two"], plan.size(quick=5, full=50)
    samples = Sample(NULL), Sample(clades)
    bases = [locus.bases for sample in samples for locus in simulated(plan, sample, count)]
    loci = [Locus(f"blocks{index}", each) for index, each in enumerate(bases)]
    figure, (row,) = panels(1, len(QUANTITIES))
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for mode in MODES:
        powers = Fits([result for sample in samples for result in fitted(plan, sample, count, clades, mode).results])
        blocks = fit_loci(plan, ChainFactory(paper_problem(clades, mode), Settings(site_blocks=10), plan.seed), loci)
        (values, errors), (other_values, other_errors) = _estimates(powers), _estimates(blocks)
        gaps = other_values - values
        scores = gaps / np.hypot(errors, other_errors)
        for name, value, gap, score, axes in zip(QUANTITIES, values, gaps, scores, row, strict=True):
            mean, spread = float(score.mean()), float(np.sqrt(np.mean(score**2)))
            cells = {"Mean difference": float(gap.mean()), "Mean z": mean, "Root mean square z": spread}
            table.append({"Mode": mode, "Quantity": name, **cells, "Largest z": float(max(score, key=abs))})
            limit = round(4 / math.sqrt(len(loci)), 2)
            thresholds += [
                Threshold(f"mean z of {name}, {mode}", mean, -limit, limit),
                Threshold(f"root mean square z of {name}, {mode}", spread, highest=1 + limit),
            ]
            axes.plot(value, score, ".", markersize=4, color=COLOURS[mode], label=mode)
            axes.set(xlabel=name)
    row[0].set_ylabel("(blocks - powers) / error")
    row[0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
