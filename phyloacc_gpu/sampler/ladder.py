"""Where the rungs stand, and how much of each move a sweep makes on them.

Both follow from a rough forecast of the variance of the log-likelihood: a parameter adds 1 / 2t^2 at power t, once
t is large enough for the data to inform it. A poor forecast costs time, and never accuracy.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler import chain
import os, json
T = json.loads(os.environ.get("TUNE", "{}"))

MAX_RUNGS = 256
RUNG_SPACING = T.get("spacing", 0.7)
"""In standard deviations of the log-likelihood."""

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
    changes_per_tree = sites * problem.species.lengths.sum()
    changes_per_wait = sites * typical_wait(problem) * 0.3
    from_rates = 2.0 * (changes_per_tree / 4 / (1 + _GRID * changes_per_tree / 4)) ** 2
    from_gene_tree = tips * (changes_per_wait / (1 + _GRID * changes_per_wait)) ** 2
    from_gene_tree += tips * changes_per_wait / (1 + changes_per_wait) * (5 / (1 + 5 * _GRID)) ** 2
    variance = from_rates + from_gene_tree
    distance = np.concatenate([[0], np.cumsum(np.sqrt(variance[1:]) * np.diff(_GRID))])

    # Every block ends on a rung.
    ends = np.interp(np.arange(blocks + 1) / blocks, _GRID, distance)
    spacing = max(T.get("spacing", 0.7), distance[-1] / (MAX_RUNGS - 2 * blocks))
    rungs_at_ends = np.concatenate([[0], np.cumsum(np.ceil(np.diff(ends) / spacing))])
    positions = np.interp(np.interp(np.arange(rungs_at_ends[-1] + 1), rungs_at_ends, ends), distance, _GRID)
    positions[rungs_at_ends.astype(int)] = np.arange(blocks + 1) / blocks

    repeats = np.zeros((len(positions), chain.MOVES))
    repeats[:, chain.REDRAW_TREE] = T.get("tree", 1)
    repeats[:, chain.LEAP] = T.get("leap", 0) * (problem.thetas is None)
    repeats[:, chain.REDRAW_CLADE] = T.get("clade", 1)
    repeats[:, chain.FLIP] = tips * T.get("flip", 0.1)
    repeats[:, chain.SCALE_R1] = T.get("r1", 1)
    repeats[:, chain.SCALE_R2] = 1
    if problem.thetas is not None:
        nodes = tips * np.sqrt(np.interp(positions, _GRID, from_gene_tree / variance))
        informed = np.minimum(1, T.get('inf', 10) * positions)
        repeats[:, chain.RECOALESCE] = nodes * T.get("rec", 1.0)
        repeats[:, chain.REGRAFT] = nodes * informed * T.get("reg", 0.08)
        repeats[:, chain.SLIDE] = nodes * informed * T.get("slide", 0.15)
        repeats[:, chain.SHIFT_PI] = T.get("pi", 1)
    return Ladder(positions, np.ceil(repeats).astype(int), float(distance[-1]))
