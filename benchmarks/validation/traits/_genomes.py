"""Simulated genomes, their fits, and traits on them."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import phyloacc_gpu
from benchmarks.dataset import write_dataset
from benchmarks.validation.study import Plan
from phyloacc_gpu.common.tree import tree_from_parents
from phyloacc_gpu.model.hypotheses import M2, free_branches
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import ACCELERATED, CONSERVED
from phyloacc_gpu.model.problem import Problem, uniform_thetas
from phyloacc_gpu.model.simulation import States, simulate_locus
from phyloacc_gpu.model.species_tree import SpeciesTree, species_tree
from phyloacc_gpu.model.synthetic import synthetic_problem
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.results.targets import signals
from phyloacc_gpu.results.trait_findings import TraitFindings, find_trait
from phyloacc_gpu.traits.history import find_history
from phyloacc_gpu.traits.options import TraitOptions
from phyloacc_gpu.traits.trait import NO, NUMBER, YES, YES_OR_NO, Trait

Array = NDArray[np.float64]
Bases = NDArray[np.uint8]
Random = np.random.Generator

SITES, DEPTH, THETA = 150, 0.15, 0.01
"""The tree's depth, in substitutions per site, is about that of placental mammals."""


def radiation(plan: Plan) -> Problem:
    """Species that split at random, mostly early, with rates that vary by branch. The last is the outgroup."""
    tips, random = plan.size(quick=30, full=60), np.random.default_rng([plan.seed, 0])
    names, parents = [f"s{tip}" for tip in range(tips)], [-1] * (2 * tips - 1)
    ages = np.concatenate([np.zeros(tips), np.sort(random.beta(2, 1.5, tips - 2)), [1.5]]) * DEPTH
    lineages = list(range(tips - 1))
    for node in range(tips, 2 * tips - 2):
        for _ in range(2):
            parents[lineages.pop(random.integers(len(lineages)))] = node
        lineages.append(node)
    parents[lineages[0]] = parents[tips - 1] = 2 * tips - 2
    lengths = (ages[parents] - ages) * random.lognormal(0, 0.3, len(ages))
    species = species_tree(tree_from_parents(parents, names, lengths.tolist()), [], "radiation")
    substitution, free = synthetic_problem(3, "st").substitution, free_branches(species, [], names[-1:])
    return Problem(species, substitution, uniform_thetas(species, THETA), free)


def accelerated_in(problem: Problem, origins: Sequence[int], random: Random, sites: int = SITES) -> Bases:
    species = problem.species
    is_fast = species.clades([species.names[branch] for branch in origins], "origins")
    return simulate_locus(problem, States(np.where(is_fast, ACCELERATED, CONSERVED)), sites, random).bases


def small_clades(problem: Problem, count: int, random: Random, beside: Sequence[int] = ()) -> list[int]:
    """Of up to three species each. None holds another or its sister, and likewise with those `beside` them."""
    species, chosen = problem.species, list(beside)
    sizes = species.tips_below(np.ones(len(species.names), bool))
    for branch in random.permutation(np.flatnonzero(problem.free[M2] & (sizes <= 3))).tolist():
        if len(chosen) < len(beside) + count and not any(_touch(species, branch, other) for other in chosen):
            chosen.append(branch)
    return chosen[len(beside) :]


def _touch(species: SpeciesTree, one: int, other: int) -> bool:
    return bool(
        species.clade_starts[max(one, other)] <= min(one, other) or species.parents[one] == species.parents[other]
    )


def brownian_steps(species: SpeciesTree, random: Random) -> Array:
    return random.standard_normal(len(species.names)) * np.sqrt(species.lengths)


def summed_from_root(species: SpeciesTree, steps: Array) -> Array:
    values = steps.copy()
    for branch in reversed(range(species.root)):
        values[branch] += values[species.parents[branch]]
    return values


def yes_in(species: SpeciesTree, clades: Sequence[int]) -> Trait:
    has_it = species.clades([species.names[branch] for branch in clades], "clades")
    return Trait("trait", YES_OR_NO, {tip: YES if has_it[tip] else NO for tip in species.tips.tolist()})


def number(species: SpeciesTree, values: Array) -> Trait:
    return Trait("trait", NUMBER, {tip: float(values[tip]) for tip in species.tips.tolist()})


class Fitted:
    def __init__(self, run: StoredRun) -> None:
        self.run, self._signals = run, list(signals(run))

    def test(self, trait: Trait) -> TraitFindings:
        """As `traits` does, but without the files, which would take most of the time."""
        free = self.run.problems[0].free[M2]
        history = find_history(trait, self.run.species, free, TraitOptions.controls, TraitOptions.seed)
        return find_trait(self.run, history, self._signals, TraitOptions.q_value, None, None, None)

    def loci(self, trait: Trait) -> Mapping[str, NDArray[Any]]:
        return self.test(trait).tables["loci"]


@contextlib.contextmanager
def fitted(plan: Plan, problem: Problem, loci: Sequence[Bases], **options: Any) -> Iterator[Fitted]:
    """In st mode and without targets, unless the `options` of the run say otherwise."""
    species = problem.species
    outgroup = [species.names[tip] for tip in species.tips if not problem.free[M2, tip]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_dataset(folder, problem, [Locus(f"L{index}", bases) for index, bases in enumerate(loci)])
        settings = {"bed": folder / "loci.bed", "outgroup": outgroup, "mode": "st", "seed": plan.seed}
        settings |= {"coalescent_tree": folder / "coalescent.tre"}
        settings |= {"backend": "cpu", "threads": plan.threads, "out": folder / "out"}
        phyloacc_gpu.run(folder / "loci.fa", folder / "neutral.mod", **settings | options).close()
        with StoredRun(folder / "out") as run:
            yield Fitted(run)
