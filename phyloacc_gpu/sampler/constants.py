"""A problem and the sampler's settings as flat records: all that is the same for every locus of a run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.likelihood.lanes import WIDTH

MODELS = 3
ALPHA, BETA, BETA2 = range(3)
"""The switches of state: background to conserved, conserved to accelerated, and back."""

STEPS = 6
STAYS_BACKGROUND, TURNS_CONSERVED, STAYS_CONSERVED, TURNS_FAST, TURNS_BACK, STAYS_FAST = range(STEPS)
STATE_AFTER = (0, 1, 1, 2, 1, 2)
"""A branch's *step* is twice its parent's state, plus 1 if it takes the faster of the two states open to it."""
STATE_AFTER_BITS = sum(state << 2 * step for step, state in enumerate(STATE_AFTER))
"""The same in two bits for each step, which compiled code reads without a branch."""

RATE_PRIOR = np.dtype(
    [(name, "f8") for name in ("shape", "rate", "log_constant", "lowest", "highest", "centre", "spread")]
)
"""A cut gamma. The last four describe the logarithm of the rate."""

RULES = np.dtype(
    [
        ("has_gene_tree", "?"),
        ("has_targets", "?"),
        ("reversal", "?"),
        ("wants_evidence", "?"),  # as well as the Bayes factors
        ("root_log_prior", "f8", 2),
        ("switch_prior", "f8", (3, 2)),
        ("free_branches", "i8", MODELS),
        ("log_deleted_weight", "f8"),
        ("bayes_factor_se", "f8"),
        ("evidence_se", "f8"),
        ("relative_se", "f8"),
        ("min_effort", "f8"),
        ("max_effort", "f8"),
        ("trial_rates", "f4", WIDTH),
    ],
    align=True,
)
SPECIES = np.dtype(
    [
        ("left", "u2"),
        ("right", "u2"),
        ("parent", "u2"),
        ("by_height", "u2"),  # lists the branches from the tips up, so that neighbours do not wait for each other
        ("is_free", "u1", MODELS),
        ("may_be_fast", "u1", MODELS),
    ],
    align=True,
)


@inlined
def state_after(step: int) -> int:
    return STATE_AFTER_BITS >> 2 * step & 3


class Constants(NamedTuple):
    rules: NDArray[np.void]  # one record
    rate_priors: NDArray[np.void]  # r1 and r2
    species: NDArray[np.void]
    log_gammas: NDArray[np.float64]  # switch, (a, b, a + b), count
    spectra: NDArray[np.void]
    composition_log_prior: NDArray[np.float64]
