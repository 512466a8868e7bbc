"""M0, M1 and M2: the branches on which an acceleration may begin."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.model.species_tree import SpeciesTree

MODEL_NAMES = ("M0", "M1", "M2")
M0, M1, M2 = 0, 1, 2
BAYES_FACTORS = ((M1, M0), (M1, M2), (M2, M0))
"""The models that log_bf1, log_bf2 and log_bf3 compare."""


def free_branches(
    species: SpeciesTree, targets: Sequence[str], outgroup: Sequence[str], target_branches: Sequence[str] = ()
) -> NDArray[np.bool_]:
    """A flag per model and branch. A named clade stands for its tips, and a target branch for itself alone."""
    is_target = species.clades(targets, "species.targets")
    is_outgroup = species.clades(outgroup, "species.outgroup")
    both = [species.names[tip] for tip in species.tips if is_target[tip] and is_outgroup[tip]]
    if both:
        raise InputError(f"species.targets and species.outgroup both hold {', '.join(both)}. Remove it from one.")
    free = np.zeros((len(MODEL_NAMES), len(species.names)), dtype=bool)
    free[M1] = species.tips_below(~is_target) == 0
    free[M2] = species.tips_below(is_outgroup) == 0
    free[:, [species.root, *species.added]] = False
    for name in target_branches:
        branch = species.branch(name, "species.target_branches")
        if not free[M2, branch]:
            raise InputError(
                f"species.target_branches: no acceleration may begin on {name}, which is the root, lies above an "
                "outgroup species, or only stands for a polytomy. Name another branch, or change species.outgroup."
            )
        free[M1, branch] = True
    if not free[M2].any():
        raise InputError("species.outgroup holds every species, so nothing can accelerate. Name fewer species.")
    return free
