"""Where the rungs stand, and how much of each move a sweep makes on them.

Both follow from a rough forecast of the variance of the log-likelihood: a parameter adds about 1 / t^2 at power t, once
t is large enough for the data to inform it. A poor forecast costs time, and never accuracy.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler import chain

MAX_RUNGS = 256
RUNG_SPACING = 0.7
"""In standard deviations of the log-likelihood."""

EXTRA_CHANGE = 5.0
"""The log-likelihood lost to each extra substitution that a wrong topology needs."""

_GRID = np.concatenate([[0], np.geomspace(1e-8, 1, 200)])


@dataclass(frozen=True)
class Ladder:
    """`length` is the thermodynamic length: crossing the ladder takes about its square in sweeps."""

    positions: NDArray[np.float64]
    repeats: NDArray[np.int64]
    length: float


def typical_wait(problem: Problem) -> float:
    return 0.0 if problem.thetas is None else float(np.nanmean(problem.thetas)) / 2


def build_ladder(problem: Problem, sites: int, blocks: int) -> Ladder:
    tips = len(problem.species.tips)
    changes_per_wait = 0.3 * sites * typical_wait(problem)
    from_rates = 2 * _informed_variance(sites * problem.species.lengths.sum() / 4)
    from_heights = tips * _informed_variance(changes_per_wait)
    from_topology = tips * changes_per_wait / (1 + changes_per_wait) * _informed_variance(EXTRA_CHANGE)
    variance = from_rates + from_heights + from_topology
    distance = np.concatenate([[0], np.cumsum(np.sqrt(variance[1:]) * np.diff(_GRID))])
    positions = _positions(distance, blocks)

    repeats = np.ones((len(positions), chain.MOVES))
    repeats[:, chain.REDRAW_CLADE] = 2
    repeats[:, chain.FLIP] = tips / 16
    # The gene tree gets moves in so far as the likelihood depends on it, and guided ones once there is a guide.
    nodes = tips * np.sqrt(np.interp(positions, _GRID, 1 - from_rates / variance))
    repeats[:, chain.RECOALESCE] = 0.8 * nodes
    repeats[:, chain.REGRAFT] = 0.1 * nodes * np.minimum(1, 10 * positions)
    repeats[:, chain.SLIDE] = 0.15 * nodes * np.minimum(1, 10 * positions)
    repeats[:, chain.SHIFT_PI] = problem.mode == "gt"
    return Ladder(positions, np.ceil(repeats).astype(int), float(distance[-1]))


def _informed_variance(information: float) -> NDArray[np.float64]:
    """At each power on the grid, for a parameter that costs `information` log units when drawn from its prior."""
    return (information / (1 + _GRID * information)) ** 2


def _positions(distance: NDArray[np.float64], blocks: int) -> NDArray[np.float64]:
    """Evenly spaced in `distance`, with a rung at the end of every block."""
    ends = np.interp(np.arange(blocks + 1) / blocks, _GRID, distance)
    spacing = max(RUNG_SPACING, distance[-1] / (MAX_RUNGS - 2 * blocks))
    rungs_at_ends = np.concatenate([[0], np.cumsum(np.ceil(np.diff(ends) / spacing))]).astype(int)
    positions = np.interp(np.interp(np.arange(rungs_at_ends[-1] + 1), rungs_at_ends, ends), distance, _GRID)
    positions[rungs_at_ends] = np.arange(blocks + 1) / blocks
    return positions
