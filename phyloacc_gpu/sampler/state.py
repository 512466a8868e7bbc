"""All that a locus's fit remembers between two rounds, as flat arrays. Their bytes are its checkpoint."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import MODELS
from phyloacc_gpu.sampler.survey import Plan

STAGES = 4
DONE, EXPLORING, WALKING, MEASURING = range(STAGES)
RUNG = -1
"""The model of a cell that has none. Its rates are fixed."""

KEEPERS, RIVALS = range(2)
"""The two explanations of walks.py."""
NO_GAP = -1

BAND = 6
"""Flows are counted between cells that lie at most so far apart."""
ERAS = 8
QUANTITIES = 2 * MODELS
"""The three log evidences, and then the three log Bayes factors."""

PROGRESS = np.dtype(
    [
        ("stage", "i8"),
        ("rounds_left", "i8"),  # of the walk. In a round, each chain makes one cycle
        ("cycles", "f8"),
        ("unit", "f8"),  # the cycles of a typical null locus
        ("attempt", "i8"),
        ("attempt_start", "f8"),
        ("wasted", "f8"),  # the cycles that the attempt measured under its last wrong guess
        ("explored", "i8"),  # rounds
        ("era", "i8"),
        ("era_cycles", "f8"),
        ("era_end", "f8"),
        ("sets", "i8"),  # of draws: one for each surrogate
        ("cells", "i8"),
        ("has_rungs", "?"),
        ("is_prepared", "?"),  # the surrogates' tables still hold
        ("is_precise", "?"),
        ("distances", "f8", MODELS - 1),  # between neighbouring models, in standard deviations
        ("bridges", "i8", MODELS - 1),  # their rungs
        ("keeper", "i8"),  # the chain that holds M0's strongest explanation, as far as is known
        ("keeps_a_path", "?"),  # of background branches, from the attempt before
        ("rival", "i8"),  # one that holds another, or else the keeper again
        ("walker", "i8"),  # the one that is led away from M0
        ("paces", "i8", 2),  # for the keeper's and the rival's walks: the rounds in each cell
        ("bounds", "f8", 2),  # on the log Bayes factor against each one's explanation
        ("walk_errors", "f8", MODELS - 1),  # of the guess across each bridge
        ("closed_gap", "i8"),  # between two models, or NO_GAP. See closing.py
        ("passages", "f8", (MODELS - 1, 2)),  # of free chains between neighbouring models, in each direction
        ("values", "f8", QUANTITIES),
        ("errors", "f8", QUANTITIES),
        ("mass", "f8", MODELS),  # the time spent in each model's posterior
        ("heaviest", "f8", MODELS),  # the part of that which the heaviest draw of each cycle took
        ("squares", "f8", MODELS),  # the sum of the squares of the draws' parts of it
        ("draws", "i8", MODELS),
        ("spacing", "f8", MODELS),  # the mass that each kept draw stands for
        ("until_draw", "f8", MODELS),
        ("topologies", "i8"),
    ],
    align=True,
)
RISE, RETURNING_RISE, GAP, SQUARED_GAP = range(4)
BELOW, ABOVE = range(2)
"""A cell's sums. A *rise* in log-likelihood is between it and its neighbour, and a *gap* between it and the next model.
Both are taken up the line, for the same gene tree."""
CELL = np.dtype(
    [
        ("model", "i8"),
        ("lane", "i8"),  # of a rung's rates
        ("power", "f8"),
        ("place", "f8"),  # of a rung on its bridge, from 0 to 1
        ("next_place", "f8"),
        ("is_inner", "?"),  # a rung with no model beside it, which only light cycles reach
        ("is_light", "?"),  # light cycles reach it: it is an inner rung, or beside one
        ("is_closed", "?"),  # a rung of a closed bridge
        ("share", "f8"),  # the part of their time that the chains should spend here
        ("log_weight", "f8"),  # Wang-Landau's
        ("guess", "f8"),  # at the log evidence, fixed while measuring
        ("correction", "f8"),  # what the flows add to the guess
        ("loglik", "f8"),  # given the present gene tree
        ("probability", "f8"),
        ("visits", "f8"),
        ("returns", "f8"),  # the visits of a chain that walks towards M0
        ("sums", "f8", (4, 2)),  # over the visits
    ],
    align=True,
)
DRAW = np.dtype([("log_rates", "f4", 2), ("counts", "u2", (3, 2)), ("row", "u4")], align=True)
"""`counts` says how often each switch was taken, and passed. Its steps are in the `row` of the first of its copies."""
LINEAGE = np.dtype([(name, "f8") for name in ("cycles", "length", "time", "times_deep")])
"""Sums over the cycles, for the lineage that leaves a species branch."""
STEP_SUMS = np.dtype([(name, "f8") for name in ("ww", "ws", "ss", "wg", "sg")])
"""Sums of products of the steps in log(pi_A) (w), in log(pi_C) (s), and in the log-likelihood (g, the gain)."""
TOPOLOGY = np.dtype([("hash", "u8"), ("priority", "f8"), ("mass", "f8", MODELS)], align=True)


class Sample(NamedTuple):
    """What is kept of each model's posterior."""

    draws: NDArray[np.void]  # by model
    steps: NDArray[np.uint32]  # by model, row and word, as a digest packs them
    composition_sums: NDArray[np.void]  # by model
    topologies: NDArray[np.void]
    parents: NDArray[np.uint16]  # by topology and node
    lengths: Floats  # sums, by topology, model and node


class Anchors(NamedTuple):
    """See anchors.py."""

    rates: Floats  # by chain, model and branch. One more row pools the chains
    weights: NDArray[np.float64]  # by model
    stays: NDArray[np.int64]  # by chain: its cycles since it last changed cells
    leads: NDArray[np.float64]  # by chain: the log-likelihood of its gene tree under M0, less that under M2


class State(NamedTuple):
    progress: NDArray[np.void]  # one record
    chains: Chain
    plan: Plan
    reference_sums: Floats
    lineages: NDArray[np.void]
    anchors: Anchors
    cells: NDArray[np.void]
    flows: NDArray[np.float64]  # by era, chain, cell, and the columns of evidence.py
    sample: Sample
