"""Loci that are accelerated in a trait's four lineages, with and without an acceleration in a bystander."""

import numpy as np

from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from benchmarks.validation.traits._genomes import accelerated_in, fitted, radiation, small_clades, yes_in

ALONE, WITH_BYSTANDER, BYSTANDER, NULL = "The trait's lineages", "Those and a bystander", "A bystander", "Nothing"


def study(plan: Plan) -> Outcome:
    problem, random = radiation(plan), np.random.default_rng([plan.seed, 3])
    lineages, each = small_clades(problem, 4, random), plan.size(quick=15, full=200)
    kinds = np.repeat([ALONE, WITH_BYSTANDER, BYSTANDER, NULL], [each, each, each, 4 * each])
    loci = []
    for kind in kinds:
        bystander = small_clades(problem, kind in (WITH_BYSTANDER, BYSTANDER), random, beside=lineages)
        loci.append(accelerated_in(problem, lineages * (kind in (ALONE, WITH_BYSTANDER)) + bystander, random))
    trait = yes_in(problem.species, lineages)
    with fitted(plan, problem, loci, targets=[problem.species.names[branch] for branch in lineages]) as fit:
        findings, log_bf = fit.test(trait), fit.run.log_bf
    is_found, is_m1 = findings.is_found("loci"), (log_bf[:, 0] > 5) & (log_bf[:, 1] > 0)

    figure, ((axes,),) = panels(1, 1)
    found = {kind: float(is_found[kinds == kind].mean()) for kind in (ALONE, WITH_BYSTANDER, BYSTANDER, NULL)}
    for kind in found:
        axes.ecdf(findings.tables["loci"]["score"][kinds == kind], label=kind)
    axes.set(xlabel="Score", ylabel="Share of loci at or below it")
    axes.legend(frameon=False, fontsize=6)
    table: list[dict[str, str | int | float]] = [
        {"Accelerated in": kind, "q_value <= 0.05": share, "Called M1": float(is_m1[kinds == kind].mean())}
        for kind, share in found.items()
    ]
    is_false = is_found & np.isin(kinds, [BYSTANDER, NULL])
    thresholds = [
        Threshold("Found without a bystander", found[ALONE], 0.7 if plan.is_quick else 0.9),
        Threshold("Lost to a bystander", found[ALONE] - found[WITH_BYSTANDER], highest=0.2 if plan.is_quick else 0.03),
        Threshold("False discoveries", is_false.sum() / max(is_found.sum(), 1), highest=0.05),
    ]
    return Outcome(table, thresholds, figure)
