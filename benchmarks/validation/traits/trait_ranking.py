"""The PhyloAcc-GT paper's scenarios: one run without targets and a trait for each, against a run for each."""

import numpy as np

from benchmarks.validation.rate_shifts._design import SITES, paper_problem, scenarios
from benchmarks.validation.rate_shifts._metrics import auprc, precision_recall
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from benchmarks.validation.traits._genomes import accelerated_in, fitted, yes_in
from phyloacc_gpu.model.hypotheses import M1

RATIO = 100
"""Null loci to each accelerated one."""


def study(plan: Plan) -> Outcome:
    random, problem = np.random.default_rng([plan.seed, 2]), paper_problem("")
    species, mode = problem.species, "st" if plan.is_quick else "gt"
    tips = {
        name: species.tips[paper_problem(clades).free[M1, species.tips]] for name, clades in scenarios(plan).items()
    }
    nulls, each = plan.size(quick=100, full=2000), plan.size(quick=30, full=200)
    null = [accelerated_in(problem, [], random, SITES) for _ in range(nulls)]
    origins = {
        name: np.flatnonzero(paper_problem(clades).free[M1]).tolist() for name, clades in scenarios(plan).items()
    }
    fast = {name: [accelerated_in(problem, origins[name], random, SITES) for _ in range(each)] for name in tips}

    figure, (row,) = panels(1, len(tips))
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    with fitted(plan, problem, [*null, *(locus for own in fast.values() for locus in own)], mode=mode) as shared:
        for number, (name, axes) in enumerate(zip(tips, row, strict=True)):
            targets = [species.names[tip] for tip in tips[name]]
            with fitted(plan, problem, null + fast[name], mode=mode, targets=targets) as dedicated:
                log_bf1 = dedicated.run.log_bf[:, 0]
            ranks = -shared.loci(yes_in(species, tips[name].tolist()))["p_value"]
            pairs = {
                "Dedicated run": (log_bf1[nulls:], log_bf1[:nulls]),
                "Trait": (ranks[nulls + number * each :][:each], ranks[:nulls]),
            }
            areas = {label: auprc(*pair, RATIO) for label, pair in pairs.items()}
            table.append({"Scenario": name, **areas})
            loss = areas["Dedicated run"] - areas["Trait"]
            thresholds.append(Threshold(f"Loss of AUPRC, {name}", loss, highest=0.15 if plan.is_quick else 0.03))
            for label, pair in pairs.items():
                axes.step(*precision_recall(*pair, RATIO)[::-1], label=label)
            axes.set(title=name, xlabel="Recall")
    row[0].set_ylabel("Precision")
    row[0].legend(frameon=False)
    return Outcome(table, thresholds, figure)
