"""Traits that have nothing to do with the loci, in a genome with lineage sorting and every hazard mixed in."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold
from benchmarks.validation.traits import _genomes
from benchmarks.validation.traits._hazards import Hazards
from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.traits.trait import CATEGORIES, Trait

LEVELS = (0.001, 0.01, 0.05)
RATE = 0.05
MARGIN = 1.25
"""A level is kept if the share of p-values under it is at most so many times as large, within three standard errors."""


def random_traits(problem: Problem, random: np.random.Generator) -> dict[str, Callable[[], Trait]]:
    species = problem.species
    tips = species.tips[problem.free[M2, species.tips]]

    def walk() -> _genomes.Array:
        return _genomes.summed_from_root(species, _genomes.brownian_steps(species, random))

    def highest(values: _genomes.Array) -> Trait:
        return _genomes.yes_in(species, tips[values[tips].argsort()[: random.integers(3, 11)]].tolist())

    def categories() -> Trait:
        ranks = walk()[tips].argsort().argsort() / len(tips)
        names = np.select([ranks < 0.15, ranks > 0.85], ["low", "high"], "middle").tolist()
        return Trait("trait", CATEGORIES, dict(zip(tips.tolist(), names, strict=True)))

    return {
        "random species": lambda: highest(random.random(len(species.names))),
        "random clades": lambda: _genomes.yes_in(
            species, _genomes.small_clades(problem, int(random.integers(2, 7)), random)
        ),
        "Brownian threshold": lambda: highest(walk()),
        "three categories": categories,
        "Brownian number": lambda: _genomes.number(species, walk()),
        "unrelated numbers": lambda: _genomes.number(species, random.lognormal(size=len(species.names))),
    }


def study(plan: Plan) -> Outcome:
    problem, random = _genomes.radiation(plan), np.random.default_rng([plan.seed, 1])
    loci = [make() for make in Hazards(problem, random).kinds() for _ in range(plan.size(quick=8, full=100))]
    count = plan.size(quick=20, full=400)
    figure, ((axes,),) = panels(1, 1)
    table: list[dict[str, str | int | float]] = []
    thresholds, grid = [], np.geomspace(0.001, 0.5, 40)
    with _genomes.fitted(plan, problem, loci) as fit:
        for kind, draw in random_traits(problem, random).items():
            rows: list[list[float]] = []
            for found in (fit.test(draw()) for _ in range(count)):
                p_values, genome = found.tables["loci"]["p_value"], found.summary()["genome"].values()
                is_excess = [(test["p_value"] or 1) <= RATE for test in genome]
                rows.append(
                    [bool(found.is_found("loci").any()), *is_excess, *np.mean(p_values[:, None] <= [*LEVELS, *grid], 0)]
                )
            means, errors = np.mean(rows, axis=0), stats.sem(rows)
            names = ["Any discovery", "More accelerations", "More convergence", *(f"p <= {level}" for level in LEVELS)]
            table.append({"Traits": kind, **dict(zip(names, means.tolist(), strict=False))})
            by_chance = stats.binom.ppf(0.999, count, RATE) / count
            thresholds.append(
                Threshold(f"Any discovery, {kind}", means[0], highest=by_chance if plan.is_quick else RATE)
            )
            thresholds += [Threshold(f"{names[at]}, {kind}", means[at], highest=by_chance) for at in (1, 2)]
            thresholds += [
                Threshold(f"{names[at]}, {kind}", means[at], highest=MARGIN * level + 3 * errors[at])
                for at, level in enumerate(LEVELS, 3)
            ]
            axes.loglog(grid, means[len(names) :], label=kind)
    axes.loglog(grid, grid, ":", color="black")
    axes.set(xlabel="p-value", ylabel="Share of loci at or below it")
    axes.legend(frameon=False, fontsize=6)
    return Outcome(table, thresholds, figure)
