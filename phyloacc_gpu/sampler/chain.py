"""A chain's gene tree as flat records, which compiled code can use on the host or on a device."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import Record, compiled, expanded
from phyloacc_gpu.sampler.settings import MAX_BLOCKS

RECOALESCE, SLIDE, LEAP, VAULT, SHIFT_PI, SCORE_AFRESH = range(6)
FOR_DEPTH, FOR_A_PATH = 1, 2
"""What a chain may scout for."""

PLACE = np.dtype([("height", "f8"), ("branch", "i8"), ("edge", "i8")], align=True)
"""A point on a gene-tree edge, inside a species branch."""

CORE = np.dtype(
    [
        # Fixed for a locus.
        ("random_key", "u8"),
        ("blocks", "i8"),
        ("sites", "f8"),
        ("typical_wait", "f8"),  # for two lineages to coalesce
        ("composition_prior_sites", "f8"),  # how many sites the prior on pi is worth
        # Set between rounds.
        ("extra_moves", "i8"),  # of suspects, in each cycle
        ("scouting", "u1"),  # the explanation that it is held to, or 0
        ("stays_shallow", "?"),  # while exploring, so that a model finds the accelerations that it allows
        ("is_resting", "?"),  # it makes no cycles, while others walk
        ("is_returning", "?"),  # it walks towards M0
        # The sample.
        ("random_counter", "u8"),
        ("cell", "i8"),
        ("goal", "i8"),  # the cell that it is led to, while it is not free to choose
        ("last_model", "i1"),  # in which it last had a typical gene tree, or -1
        ("is_light", "?"),  # its next cycle scores the rungs alone, and has no survey
        ("power", "f8"),  # of the likelihood: 0 is the prior, and 1 the posterior
        ("holds_draw", "?"),  # of states and rates, as it does in a model's cell
        ("log_rates", "f4", 2),
        ("loglik", "f8", MAX_BLOCKS),
        ("not_finite", "i8"),
        # The move in progress, and how to undo it.
        ("tours_left", "i8"),
        ("extras_left", "i8"),
        ("cursor", "i8"),  # the lineage that the tour moved last
        ("jump_stage", "i8"),  # in which it made a jump that awaits its survey, or 0
        ("move", "i8"),
        ("node", "i8"),
        ("log_ratio", "f8"),  # all of the acceptance ratio but the likelihood
        ("suspect", "i8"),  # the branch whose lineage it is
        ("guessed_loglik", "f8"),  # of the mixture of cells before a jump, by the guess at their evidence
        ("jump_log_ratio", "f8"),  # all of its acceptance ratio but the new survey
        ("old_place", PLACE),
        # The last step of pi that it tried, and the gain in log-likelihood.
        ("old_composition", "i4"),
        ("tried_composition", "i4"),
        ("composition_gain", "f8"),
    ],
    align=True,
)
GENE = np.dtype(
    [
        ("height", "f8"),
        ("old_length", "f4"),
        ("branch", "u2"),
        ("next_event", "u2"),  # the next coalescence up in the same branch
        ("is_changed", "?"),
    ],
    align=True,
)
BRANCH = np.dtype(
    [
        ("bottom", "f8"),
        ("top", "f8"),
        ("coalescence_rate", "f8"),
        ("level", "f8"),  # the height of its bottom, with every branch stretched by its rate
        ("rate", "f4"),
        ("suspicion", "f4"),  # a running sum, by which the suspects are drawn
        ("jumps", "f4"),  # the same, for those that were found deep
        # These three are for its lineage's hazard below the gate, and beyond it.
        ("usual_hazards", "f4", 2),  # 0 if unknown
        ("hazard_shapes", "f4", 2),
        ("hazard_sums", "f4", (2, 3)),  # of the powers of its logarithm
        ("gate", "u2"),  # the first ancestor in which a coalescence of its lineage counts as deep
        ("parent", "u2"),
        ("clade_start", "u2"),
        ("tip", "u2"),
        ("entering", "u2"),  # lineages at its bottom
        ("first_event", "u2"),
    ],
    align=True,
)


class Chain(NamedTuple):
    """One chain. As a pool of chains, the same tuple has one more axis on every field."""

    core: Record
    request: Record
    edges: NDArray[np.void]
    genes: NDArray[np.void]
    branches: NDArray[np.void]
    steps: NDArray[np.uint8]  # by branch: its state and its parent's, in a model's cell


@expanded
def chain_in(pool: Chain, index: int) -> Chain:
    return Chain(
        pool.core[index],
        pool.request[index],
        pool.edges[index],
        pool.genes[index],
        pool.branches[index],
        pool.steps[index],
    )


@compiled
def copy_chain(sources: Chain, source: int, pool: Chain, target: int) -> None:
    """From one pool of chains to another, or within one. The copy keeps its own random numbers."""
    core = pool.core[target]
    key, counter = core.random_key, core.random_counter
    pool.core[target], pool.request[target] = sources.core[source], sources.request[source]
    core.random_key, core.random_counter = key, counter
    for node in range(pool.edges.shape[1]):
        pool.edges[target, node], pool.genes[target, node] = sources.edges[source, node], sources.genes[source, node]
        pool.branches[target, node], pool.steps[target, node] = (
            sources.branches[source, node],
            sources.steps[source, node],
        )
