"""Made-up problems of any size, for checks and benchmarks."""

import numpy as np
from numpy.typing import ArrayLike

from phyloacc_gpu.common.tree import tree_from_parents
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem, uniform_thetas
from phyloacc_gpu.model.simulation import scenario_states, simulate_locus
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.model.substitution import SubstitutionModel

MEAN_BRANCH, THETA = 0.04, 0.03
"""About those of a class of vertebrates."""

SHAPES = ("random", "balanced", "ladder")

_SUBSTITUTION = SubstitutionModel(
    np.array([0.3, 0.19, 0.22, 0.29]),
    np.array([[0, 0.55, 3.1, 0.45], [0.55, 0, 0.7, 2.8], [3.1, 0.7, 0, 0.5], [0.45, 2.8, 0.5, 0]]),
)


def synthetic_problem(tips: int, mode: str, seed: int = 0, shape: str = "random") -> Problem:
    """The last tip is the outgroup and every fifth of the others is a target."""
    random = np.random.default_rng(seed)
    names = [f"s{tip}" for tip in range(tips)]
    parents, lineages, left = [-1] * (2 * tips - 1), list(range(tips)), -1
    for node in range(tips, len(parents)):
        pairs = max(len(lineages) - 2, 1)  # of neighbours that may be joined
        left = {"random": int(random.integers(pairs)), "balanced": (left + 1) * (left + 1 < pairs), "ladder": 0}[shape]
        parents[lineages[left]] = parents[lineages.pop(left + 1)] = node
        lineages[left] = node
    tree = tree_from_parents(parents, names, random.exponential(MEAN_BRANCH, len(parents)).tolist())
    species = species_tree(tree, [], "synthetic")
    thetas = uniform_thetas(species, THETA) if mode == "gt" else None
    return Problem(species, _SUBSTITUTION, thetas, free_branches(species, names[:-1:5], names[-1:]))


def synthetic_loci(problem: Problem, count: int, sites: ArrayLike, seed: int = 0) -> list[Locus]:
    """One locus in twenty is accelerated in the targets. `sites` is one length, or one for each."""
    random = np.random.default_rng(seed)
    return [
        Locus(f"L{index}", simulate_locus(problem, scenario_states(problem, index % 20 == 10), length, random).bases)
        for index, length in enumerate(np.broadcast_to(sites, count).tolist())
    ]
