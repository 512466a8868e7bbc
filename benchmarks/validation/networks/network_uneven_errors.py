"""Default searches on trees in which only half of the species have genotype errors."""

import dataclasses

import joblib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.network_snps import draw_snps
from benchmarks.validation.networks._trials import share
from benchmarks.validation.networks.network_gene_flow import MODEL, scenario_of
from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings

USUAL, GROSS = 0.01, 0.05


def _has_reticulation(plan: Plan, errors: float, number: int) -> bool:
    random = np.random.default_rng([plan.seed, number])
    scenario = dataclasses.replace(scenario_of(None, random, plan.is_quick), errors=errors, has_uneven_errors=True)
    snps = draw_snps(scenario, int(random.integers(2**31)))
    return search_networks(snps.markers, MODEL, SearchSettings()).chosen_size > 0


def study(plan: Plan) -> Outcome:
    numbers, trial = range(plan.size(1, 40)), joblib.delayed(_has_reticulation)
    cells = {
        errors: joblib.Parallel(plan.threads)(trial(plan, errors, number) for number in numbers)
        for errors in ((GROSS,) if plan.is_quick else (USUAL, GROSS))
    }
    table: list[dict[str, str | int | float]] = [
        {"sites": "10,000 or more", "wrong calls": errors, "data sets": len(cell), "given a reticulation": sum(cell)}
        for errors, cell in cells.items()
    ]
    figure = Figure((4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar([f"{errors:.0%}" for errors in cells], list(map(share, cells.values())))
    axes.set(xlabel="Wrong calls, in half of the species", ylabel="Share of trees given a reticulation")
    thresholds = [
        Threshold(f"trees given a reticulation, at {errors:.0%}", share(cell), highest=0.05)
        for errors, cell in cells.items()
    ]
    return Outcome(table, thresholds, figure)
