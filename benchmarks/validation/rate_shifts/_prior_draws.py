"""Loci drawn from the whole prior, the model included, on a small tree. Their posteriors must be calibrated."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.validation.rate_shifts._design import SUBSTITUTION
from benchmarks.validation.rate_shifts._fits import MODES, Fits, fit_loci, random_for
from benchmarks.validation.study import Plan
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.model.problem import Problem, uniform_thetas
from phyloacc_gpu.model.simulation import SimulatedLocus, States, draw_states, simulate_locus
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

TREE = "((((A:0.02,B:0.03):0.02,C:0.05):0.005,(D:0.01,E:0.015):0.04):0.02,O:0.08);"
THETA = 0.02
MODEL_PRIOR = np.array([0.2, 0.3, 0.5])
SHORT, LONG = 100, 2000
LOCI = {("gt", SHORT): 400, ("gt", LONG): 40, ("st", SHORT): 400, ("st", LONG): 100}


class Setting(NamedTuple):
    mode: str
    reversal: bool
    sites: int

    @property
    def cells(self) -> dict[str, str | int]:
        return {"Mode": self.mode, "Reversal": "yes" if self.reversal else "no", "Sites": self.sites}

    def __str__(self) -> str:
        return f"{self.mode}, {self.sites} sites" + ", reversal" * self.reversal


class PriorDraws(NamedTuple):
    sampler: Sampler
    models: NDArray[np.int64]
    states: list[States]
    truths: list[SimulatedLocus]
    loci: list[Locus]


def settings(plan: Plan) -> list[Setting]:
    if plan.is_quick:
        return [Setting("gt", True, SHORT), Setting("st", False, LONG)]
    return [Setting(*each) for each in itertools.product(MODES, (False, True), (SHORT, LONG))]


@functools.cache
def prior_draws(plan: Plan, setting: Setting) -> PriorDraws:
    species = species_tree(parse_newick(TREE, "TREE"), [], "TREE")
    thetas = uniform_thetas(species, THETA) if setting.mode == "gt" else None
    free = free_branches(species, targets=["A", "B", "D"], outgroup=["O"])
    problem = Problem(species, SUBSTITUTION, thetas, free, Priors(reversal=setting.reversal))
    random = random_for(plan, *setting)
    count = plan.size(quick=50 if setting.sites == SHORT else 20, full=LOCI[setting.mode, setting.sites])
    models = random.choice(len(MODEL_PRIOR), count, p=MODEL_PRIOR)
    states = [draw_states(problem, model, random) for model in models]
    truths = [simulate_locus(problem, each, setting.sites, random) for each in states]
    loci = [Locus(f"L{index}", each.bases) for index, each in enumerate(truths)]
    return PriorDraws(Sampler(problem, Settings(), plan.seed), models, states, truths, loci)


@functools.cache
def prior_fits(plan: Plan, setting: Setting) -> Fits:
    draws = prior_draws(plan, setting)
    return fit_loci(plan, draws.sampler, draws.loci)


def true_values(draws: PriorDraws, index: int) -> dict[str, float]:
    states, locus = draws.states[index], draws.truths[index]
    length = sum(each or 0.0 for each in locus.gene_tree.lengths)
    switches = {"alpha": states.alpha, "beta": states.beta, "beta2": states.beta2}
    return {"r1": locus.r1, "r2": locus.r2, **switches, "pi_a": locus.pi_a, "gene_tree_length": length}
