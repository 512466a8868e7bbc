"""Summing a surrogate over all patterns of states, and drawing sixteen of them.

All is in logarithms, since the odds between two explanations of a long locus can pass any floating-point range.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.sampler.constants import STAYS_CONSERVED, STEPS, Constants
from phyloacc_gpu.sampler.surrogate.grid import GRID
from phyloacc_gpu.sampler.surrogate.potentials import TOPS

NEVER = -1e20
ROOM = 3 * WIDTH
"""A branch's scratch space: its clade's log weight, for each state of its parent."""


def odds_rows(branches: int) -> int:
    """What a draw needs, with a value for each point of the grid.

    For each branch and state of its parent, the log odds of its faster step. Then the log probability of each top, and
    last the running sum of the points' probabilities.
    """
    return 3 * branches + TOPS + 1


@compiled
def sum_states(constants: Constants, surrogate: Record, table: Floats, scratch: Floats, odds: Floats) -> float:
    """Returns the log of the sum."""
    cumulative = odds[(3 * len(constants.species) + TOPS) * GRID :]
    for first in range(0, GRID, WIDTH):
        total = _upward(constants, surrogate, first, table[first:], scratch, odds[first:])
        weight = lanes.load(surrogate.log_weights, first) + lanes.load(surrogate.switch_logs, STEPS * GRID + first)
        lanes.store(cumulative, first, total + weight)
    largest = cumulative[0]
    for value in cumulative[:GRID]:
        largest = max(largest, value)
    for at in range(0, GRID, WIDTH):
        lanes.store(cumulative, at, lanes.exp(lanes.load(cumulative, at) - largest))
    running = 0.0
    for at in range(GRID):
        cumulative[at] = running = running + cumulative[at]
    return float(largest + math.log(running))


@compiled
def draw_states(
    species: NDArray[np.void], model: int, odds: Floats, key: np.uint32, scratch: Floats, steps: NDArray[np.uint8]
) -> None:
    """Each lane draws a point of the grid, and then the states from the root down."""
    root, tops = len(species) - 1, 3 * len(species) * GRID
    cumulative, points = odds[tops + TOPS * GRID :], lanes.splat(0.0)
    threshold = lanes.uniform(key, len(species)) * cumulative[GRID - 1]
    for point in range(GRID - 1):
        points = points + lanes.where_less(cumulative[point], threshold, 1.0, 0.0)

    threshold, state = lanes.uniform(key, root), lanes.splat(0.0)
    left = right = state
    for top in range(1, TOPS):  # the first is never forbidden, so it takes what rounding leaves
        chance = lanes.exp(lanes.minimum(lanes.gather(odds, tops + top * GRID, points), 0.0))
        is_chosen = lanes.where_less(threshold, 0.0, 0.0, lanes.where_less(threshold, chance, 1.0, 0.0))
        state, left, right = (
            state + is_chosen * (top & 1),
            left + is_chosen * (top >> 1 & 1),
            right + is_chosen * (top >> 2),
        )
        threshold = threshold - chance
    lanes.store(scratch, root * WIDTH, state)
    lanes.store_bytes(steps, root * WIDTH, state * 2.0)
    for branch in range(root - 1, -1, -1):
        parent = species[branch].parent * WIDTH
        above = lanes.load(scratch, parent)
        if species[branch].parent == root:
            is_faster = left if branch == species[root].left else right
        elif (
            steps[parent] == STAYS_CONSERVED
            and lanes.are_all_same(steps, parent)
            and not species[branch].is_free[model]
        ):
            is_faster = lanes.splat(0.0)
        else:
            chance = lanes.logistic(lanes.gather(odds, 3 * branch * GRID, above * GRID + points))
            is_faster = lanes.where_less(lanes.uniform(key, branch), chance, 1.0, 0.0)
        lanes.store(scratch, branch * WIDTH, lanes.minimum(above, 1.0) + is_faster)
        lanes.store_bytes(steps, branch * WIDTH, above * 2.0 + is_faster)


@inlined
def _upward(constants: Constants, surrogate: Record, first: int, table: Floats, scratch: Floats, odds: Floats) -> Lanes:
    """The log sum over the states, for sixteen points from the first. `table` and `odds` start at that point."""
    species, root, reversal = constants.species, len(constants.species) - 1, constants.rules[0].reversal
    logs, model = surrogate.switch_logs[first:], surrogate.model
    for index in range(root):  # what is not set for a branch that cannot be fast is never used
        branch = signed(species[index].by_height)
        own, rows = species[branch], table[branch * STEPS * GRID :]
        background = conserved = fast = lanes.splat(0.0)
        if own.left != NONE:
            left, right = own.left * ROOM, own.right * ROOM
            background = lanes.load(scratch, left) + lanes.load(scratch, right)
            conserved = lanes.load(scratch, left + WIDTH) + lanes.load(scratch, right + WIDTH)
            fast = lanes.load(scratch, left + 2 * WIDTH) + lanes.load(scratch, right + 2 * WIDTH)

        slower = background + lanes.load(rows, 0) + lanes.load(logs, 0)
        _choose(scratch, odds, 3 * branch, slower, conserved + lanes.load(rows, GRID) + lanes.load(logs, GRID))
        slower = conserved + lanes.load(rows, 2 * GRID)
        if own.is_free[model]:
            faster = fast + lanes.load(rows, 3 * GRID) + lanes.load(logs, 3 * GRID)
            _choose(scratch, odds, 3 * branch + 1, slower + lanes.load(logs, 2 * GRID), faster)
        else:
            _force(scratch, odds, 3 * branch + 1, slower, NEVER)
        if not own.may_be_fast[model]:
            continue
        faster = fast + lanes.load(rows, 5 * GRID)
        if reversal:
            slower = conserved + lanes.load(rows, 4 * GRID) + lanes.load(logs, 4 * GRID)
            _choose(scratch, odds, 3 * branch + 2, slower, faster + lanes.load(logs, 5 * GRID))
        else:
            _force(scratch, odds, 3 * branch + 2, faster, -NEVER)

    largest, tops = lanes.splat(NEVER), odds[3 * len(species) * GRID :]
    for top in range(TOPS):
        state = top & 1
        weight = lanes.load(table, (len(species) * STEPS + top) * GRID)
        weight = weight + lanes.load(table, (root * STEPS + 2 * state) * GRID)
        for child, is_faster in ((species[root].left, top >> 1 & 1), (species[root].right, top >> 2)):
            row = 3 * child + state
            weight = weight + lanes.load(scratch, row * WIDTH)
            weight = weight - lanes.log_add(lanes.splat(0.0), lanes.load(odds, row * GRID) * (1 - 2 * is_faster))
        lanes.store(tops, top * GRID, weight)
        largest = lanes.maximum(largest, weight)
    total = lanes.splat(0.0)
    for top in range(TOPS):
        total = total + lanes.exp(lanes.load(tops, top * GRID) - largest)
    total = largest + lanes.log(total)
    for top in range(TOPS):
        lanes.store(tops, top * GRID, lanes.load(tops, top * GRID) - total)
    return total


@inlined
def _choose(weights: Floats, odds: Floats, row: int, slower: Lanes, faster: Lanes) -> None:
    lanes.store(weights, row * WIDTH, lanes.log_add(slower, faster))
    lanes.store(odds, row * GRID, faster - slower)


@inlined
def _force(weights: Floats, odds: Floats, row: int, weight: Lanes, log_odds: float) -> None:
    lanes.store(weights, row * WIDTH, weight)
    lanes.store(odds, row * GRID, lanes.splat(log_odds))
