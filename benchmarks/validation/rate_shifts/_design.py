"""The simulation design of the PhyloAcc-GT paper (Yan et al. 2022, doi:10.1101/2022.12.23.521765), rounded."""

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.validation.study import Plan
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.substitution import SubstitutionModel

SITES = 100
PAPER_LOCI = 100
"""The accelerated loci behind each of the paper's figures."""

SCENARIOS = {"one": "AB", "two": "AC", "three": "ABCDF"}
"""The clades that are accelerated. A branch is too if all its tips are."""

# Each branch, in post-order: its parent, its length and its theta.
_BRANCHES = {
    "halLeu": ("neoaves", 0.0537, np.nan),
    "nipNip": ("neoaves", 0.0518, np.nan),
    "neoaves": ("outgroup", 0.0416, 0.0458),
    "galGal": ("outgroup", 0.166, np.nan),
    "outgroup": ("root", 0.0407, 0.0458),
    "aptHaa": ("A12", 0.00139, np.nan),
    "aptOwe": ("A12", 0.00163, np.nan),
    "A12": ("A", 0.00305, 0.00632),
    "aptRow": ("A", 0.0041, np.nan),
    "A": ("AB", 0.0277, 0.0199),
    "casCas": ("B", 0.0115, np.nan),
    "droNov": ("B", 0.0137, np.nan),
    "B": ("AB", 0.0274, 0.0297),
    "AB": ("ABC", 0.00286, 0.0864),
    "rheAme": ("C", 0.0047, np.nan),
    "rhePen": ("C", 0.00534, np.nan),
    "C": ("ABC", 0.0566, 0.0278),
    "ABC": ("ABCDE", 0.00186, 0.0587),
    "cryCin": ("E12", 0.0471, np.nan),
    "tinGut": ("E12", 0.0389, np.nan),
    "E12": ("E", 0.0172, 0.037),
    "eudEle": ("E34", 0.0655, np.nan),
    "notPer": ("E34", 0.0731, np.nan),
    "E34": ("E", 0.00799, 0.0579),
    "E": ("DE", 0.0672, 0.0956),
    "anoDid": ("DE", 0.0493, np.nan),
    "DE": ("ABCDE", 0.0254, 0.0535),
    "ABCDE": ("ingroup", 0.0119, 0.0649),
    "strCam": ("ingroup", 0.0514, np.nan),
    "ingroup": ("root", 0.0407, 0.0116),
    "root": ("", 0.0, 0.0458),
}
_LONE_TIPS = {"D": "anoDid", "F": "strCam"}
_parents, _lengths, _thetas = zip(*_BRANCHES.values(), strict=True)

SPECIES = SpeciesTree(list(_BRANCHES), np.array([*map(list(_BRANCHES).index, _parents[:-1]), -1]), np.array(_lengths))
SUBSTITUTION = SubstitutionModel(
    np.array([0.29, 0.21, 0.21, 0.29]),
    np.array([[0, 0.516, 3.0, 0.521], [0.516, 0, 0.619, 3.0], [3.0, 0.619, 0, 0.516], [0.521, 3.0, 0.516, 0]]),
)


def paper_problem(targets: str, mode: str = "gt", theta_scale: ArrayLike = 1.0) -> Problem:
    """`targets` are letters of clades. `theta_scale` is one factor, or one for each branch."""
    thetas = np.array(_thetas) * np.array(theta_scale) if mode == "gt" else None
    free = free_branches(SPECIES, [_LONE_TIPS.get(clade, clade) for clade in targets], ["outgroup"])
    return Problem(SPECIES, SUBSTITUTION, thetas, free)


def scenarios(plan: Plan) -> dict[str, str]:
    return {"two": SCENARIOS["two"]} if plan.is_quick else SCENARIOS


def accelerated_loci(plan: Plan) -> int:
    """In each scenario, at the paper's thetas."""
    return plan.size(quick=20, full=200)


def wrong_targets(plan: Plan) -> dict[str, tuple[str, str]]:
    """For each kind of mistake, a scenario and the clades that are given as its targets."""
    cases = {"overlap": ("two", "AB"), "subset": ("three", "ABC"), "disjoint": ("one", "C")}
    return {"overlap": cases["overlap"]} if plan.is_quick else cases


def wrong_target_loci(plan: Plan) -> int:
    return plan.size(quick=10, full=100)
