"""A chain's state as flat records, which compiled code can use on the host or on a device."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import Record, expanded
from phyloacc_gpu.sampler.settings import MAX_BLOCKS

MOVE_NAMES = ("recoalesce", "regraft", "slide", "redraw_tree", "redraw_clade", "flip", "r1", "r2", "pi")
RECOALESCE, REGRAFT, SLIDE, REDRAW_TREE, REDRAW_CLADE, FLIP, SCALE_R1, SCALE_R2, SHIFT_PI = range(len(MOVE_NAMES))
MOVES = len(MOVE_NAMES)
MODELS = 3
ALPHA, BETA, BETA2 = 0, 1, 2
"""The probabilities of a switch of state: 0 to 1, 1 to 2, and 2 to 1."""

PLACE = np.dtype([("height", "f8"), ("branch", "i8"), ("edge", "i8")], align=True)
"""A point on a gene-tree edge, inside a species branch."""

CORE = np.dtype(
    [
        # Fixed for a locus.
        ("random_key", "u8"),
        ("words", "i8"),
        ("blocks", "i8"),
        ("rungs", "i8"),
        ("sites", "f8"),
        ("has_gene_tree", "?"),
        ("reversal", "?"),
        ("switch_prior", "f8", (3, 2)),
        ("rate_prior", "f8", (3, 4)),  # per state: shape, 1 / scale, lower and upper bound
        ("typical_rates", "f8", 3),
        ("typical_wait", "f8"),  # for two lineages to coalesce
        ("composition_prior_sites", "f8"),  # how many sites the prior on pi is worth
        # The sample.
        ("random_counter", "u8"),
        ("rung", "i8"),
        ("rates", "f8", 3),
        ("transitions", "i4", (4, 3, 3)),  # branches by freedom, parent's state and own state
        ("state_log_prior", "f8", MODELS),
        ("loglik", "f8", MAX_BLOCKS),
        ("deletion_loglik", "f8"),  # the sum of `deletion` over the conserved branches
        # The move in progress, and how to undo it.
        ("needs_full_score", "?"),  # the next request is the sample itself, with every edge listed as changed
        ("move", "i8"),
        ("repeats_left", "i8"),
        ("log_ratio", "f8"),  # all of the acceptance ratio but the likelihood
        ("node", "i8"),
        ("old_place", PLACE),
        ("old_rates", "f8", 3),
        ("old_deletion_loglik", "f8"),
        ("old_composition", "i4"),
        ("next_to_recoalesce", "i8"),
        ("regraft_serial", "i8"),
        ("guide_is_stale", "?"),  # the gene tree has changed
        ("deal_is_stale", "?"),  # it has, or the states have
        ("state_changes", "f8", 3),  # the guide's counts, summed over the branches in each state
        ("state_exposure", "f8", 3),
        ("root_edge_times", "f8", 3),  # in the root's branch and in its two children's
        ("root_edge_changes", "f8", 3),
        ("root_odds", "f8", 8),  # of each choice of states for those three branches
        # Set and read between rounds.
        ("sweeps_left", "i8"),
        ("dwell", "i8"),  # if not 0, climb the ladder with this many sweeps on each rung
        ("gain", "f8"),
        ("is_recording", "?"),
        ("draws_seen", "i8"),
        ("left_the_prior", "u1", MODELS),
        ("ascents", "i8", MODELS),  # journeys from the prior to each model's posterior
        ("accepted", "i8", MOVES),
        ("not_finite", "i8"),
    ],
    align=True,
)
RUNG = np.dtype(
    [
        ("position", "f8"),  # from 0, the prior, to 1, the posterior
        ("log_weight", "f8", MODELS),
        ("share", "f8", MODELS),  # the part of its time that the chain should spend here
        ("probability", "f8", MODELS),  # given the present sample
        ("occupancy", "f8", MODELS),
        ("rise_below", "f8"),  # sums of log-likelihood differences to the neighbours, while climbing
        ("rise_above", "f8"),
        ("repeats", "i4", MOVES),
    ],
    align=True,
)
GENE = np.dtype(
    [
        ("height", "f8"),
        ("above_serial", "i8"),  # the regraft for which the bases above this node were found
        ("old_length", "f4"),
        ("changes", "f4"),  # substitutions on the edge, by parsimony
        ("branch", "u2"),
        ("next_event", "u2"),  # the next coalescence up in the same branch
        ("visit", "u2"),  # this column is scratch space for traversals
        ("first_tip", "u2"),
        ("is_changed", "?"),
        ("bases_are_stale", "?"),
    ],
    align=True,
)
BRANCH = np.dtype(
    [
        ("bottom", "f8"),
        ("top", "f8"),
        ("coalescence_rate", "f8"),
        ("level", "f8"),  # the height of its bottom, with every branch stretched by its rate
        ("parent", "u2"),
        ("clade_start", "u2"),
        ("tip", "u2"),
        ("entering", "u2"),  # lineages at its bottom
        ("first_event", "u2"),
        ("freedom", "u1"),  # bit 0: free in M1; bit 1: free in M2
        ("state", "u1"),
        ("old_state", "u1"),
        ("sites", "f4"),  # with data both below and outside it
        ("deletion", "f8"),  # the log-likelihood of being conserved, where all its tips have lost the element
        ("changes", "f8"),
        ("exposure", "f8"),  # the changes expected at rate 1
        ("message", "f8", 3),
    ],
    align=True,
)
COMPOSITION = np.dtype([("log_prior", "f8"), ("substitution_rate", "f8")])
DRAW = np.dtype(
    [
        ("weight", "f8", MODELS),
        ("pattern_hash", "u8"),
        ("topology_hash", "u8"),
        ("rates", "f4", 3),
        ("switches", "f4", (MODELS, 3)),
        ("composition", "i4"),
    ],
    align=True,
)
DRAWN_NODE = np.dtype([("length", "f4"), ("parent", "u2"), ("state", "u1")], align=True)
"""The edge above a gene node, and the state of the species branch with the same number."""


class Chain(NamedTuple):
    """One chain. As a pool of chains, the same tuple has one more axis on all but the last two fields."""

    core: Record
    request: Record
    edges: NDArray[np.void]
    genes: NDArray[np.void]
    branches: NDArray[np.void]
    rungs: NDArray[np.void]
    bases: NDArray[np.uint64]  # node, below or above, word, base: a bit per variable site
    draws: NDArray[np.void]
    drawn_nodes: NDArray[np.void]
    compositions: NDArray[np.void]
    log_gammas: NDArray[np.float64]  # switch, (a, b, a + b), count


OWN_FIELDS = Chain._fields[:-2]
"""Those that chains do not share."""


@expanded
def chain_in(pool: Chain, index: int) -> Chain:
    return Chain(
        pool.core[index],
        pool.request[index],
        pool.edges[index],
        pool.genes[index],
        pool.branches[index],
        pool.rungs[index],
        pool.bases[index],
        pool.draws[index],
        pool.drawn_nodes[index],
        pool.compositions,
        pool.log_gammas,
    )


def part_of(pool: Chain, chains: slice) -> Chain:
    """A smaller pool that shares its memory with `pool`."""
    return Chain._make([*(field[chains] for field in pool[:-2]), *pool[-2:]])


def as_bytes(records: NDArray[Any]) -> NDArray[np.uint8]:
    """A view. NumPy copies records field by field, which is slow."""
    return records[..., None].view(np.uint8)
