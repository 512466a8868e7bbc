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
from phyloacc_gpu.sampler.constants import STEPS, TURNS_BACK, TURNS_FAST, Constants
from phyloacc_gpu.sampler.surrogate.grid import GRID, MAX_SWITCH_POINTS
from phyloacc_gpu.sampler.surrogate.potentials import TOPS, table_rows

NEVER = -1e20
ROOM = 6 * WIDTH
"""For each state of its parent, a branch's room has its clade's log weight, and the log odds of its faster step."""
_ODDS = 3 * WIDTH
POINTS = MAX_SWITCH_POINTS * GRID


def scratch_size(branches: int) -> int:
    """The branches' rooms, the tops' log weights, the switches' logs, the chosen points, and a table of them."""
    return branches * ROOM + (TOPS + STEPS + 2 + table_rows(branches)) * WIDTH


@compiled
def sum_states(constants: Constants, surrogate: Record, table: Floats, scratch: Floats, cumulative: Floats) -> float:
    """Returns the log of the sum. `cumulative` gets the distribution over the points of both grids."""
    logs, count = scratch[len(constants.species) * ROOM + TOPS * WIDTH :], surrogate.switch_points * GRID
    for point in range(surrogate.switch_points):
        for step in range(STEPS):
            lanes.store(logs, step * WIDTH, lanes.splat(surrogate.switch_logs[step * MAX_SWITCH_POINTS + point]))
        for first in range(0, GRID, WIDTH):
            total = _upward(constants, surrogate.model, table[first:], GRID, logs, scratch)
            weight = lanes.load(surrogate.log_weights, first) + surrogate.switch_logs[STEPS * MAX_SWITCH_POINTS + point]
            lanes.store(cumulative, point * GRID + first, total + weight)
    largest = cumulative[0]
    for value in cumulative[:count]:
        largest = max(largest, value)
    for at in range(0, count, WIDTH):
        lanes.store(cumulative, at, lanes.exp(lanes.load(cumulative, at) - largest))
    running = 0.0
    for at in range(count):
        cumulative[at] = running = running + cumulative[at]
    return float(largest + math.log(running))


@compiled
def draw_states(
    constants: Constants,
    surrogate: Record,
    table: Floats,
    cumulative: Floats,
    key: np.uint32,
    scratch: Floats,
    steps: NDArray[np.uint8],
) -> None:
    """Each lane draws a point of the grids, and then the states from the root down."""
    species, root = constants.species, len(constants.species) - 1
    tops = scratch[len(species) * ROOM :]
    logs = tops[TOPS * WIDTH :]
    picks = logs[STEPS * WIDTH :]
    own_table, count = picks[2 * WIDTH :], surrogate.switch_points * GRID
    lanes.store(picks, 0, lanes.uniform(key, len(species)) * cumulative[count - 1])
    for lane in range(WIDTH):
        point, span = 0, count // 2
        while span:
            point += span * (cumulative[point + span - 1] < picks[lane])
            span //= 2
        picks[lane], picks[WIDTH + lane] = point % GRID, point // GRID
    for step in range(STEPS):
        lanes.store(
            logs, step * WIDTH, lanes.gather(surrogate.switch_logs, step * MAX_SWITCH_POINTS, lanes.load(picks, WIDTH))
        )
    points = lanes.load(picks, 0)
    for branch in range(len(species)):
        first = branch * STEPS
        lanes.store(own_table, first * WIDTH, lanes.splat(table[first * GRID]))  # no rate of the grid is in it
        for row in range(first + 1, first + (STEPS if species[branch].may_be_fast[surrogate.model] else TURNS_FAST)):
            if row != first + TURNS_BACK or constants.rules[0].reversal:
                lanes.store(own_table, row * WIDTH, lanes.gather(table, row * GRID, points))
    for row in range(len(species) * STEPS, len(species) * STEPS + TOPS):
        lanes.store(own_table, row * WIDTH, lanes.gather(table, row * GRID, points))
    total = _upward(constants, surrogate.model, own_table, WIDTH, logs, scratch)

    threshold, state = lanes.uniform(key, root), lanes.splat(0.0)
    left = right = state
    for top in range(1, TOPS):  # the first is never forbidden, so it takes what rounding leaves
        chance = lanes.exp(lanes.minimum(lanes.load(tops, top * WIDTH) - total, 0.0))
        is_chosen = lanes.where_less(threshold, 0.0, 0.0, lanes.where_less(threshold, chance, 1.0, 0.0))
        state, left, right = (
            state + is_chosen * (top & 1),
            left + is_chosen * (top >> 1 & 1),
            right + is_chosen * (top >> 2),
        )
        threshold = threshold - chance
    lanes.store(scratch, root * ROOM, state)  # from here on, a room starts with its branch's state
    lanes.store_bytes(steps, root * WIDTH, state * 2.0)
    for branch in range(root - 1, -1, -1):
        above, room = lanes.load(scratch, species[branch].parent * ROOM), branch * ROOM
        if species[branch].parent == root:
            is_faster = left if branch == species[root].left else right
        else:
            odds = lanes.where_less(
                above, 1.5, lanes.load(scratch, room + _ODDS + WIDTH), lanes.load(scratch, room + _ODDS + 2 * WIDTH)
            )
            odds = lanes.where_less(above, 0.5, lanes.load(scratch, room + _ODDS), odds)
            is_faster = lanes.where_less(lanes.uniform(key, branch), lanes.logistic(odds), 1.0, 0.0)
        lanes.store(scratch, room, lanes.minimum(above, 1.0) + is_faster)
        lanes.store_bytes(steps, branch * WIDTH, above * 2.0 + is_faster)


@compiled
def _upward(constants: Constants, model: int, table: Floats, stride: int, logs: Floats, scratch: Floats) -> Lanes:
    """The log sum over the states, for sixteen points. The rows of `table` lie `stride` apart."""
    species, root, reversal = constants.species, len(constants.species) - 1, constants.rules[0].reversal
    for index in range(root):  # what is not set for a branch that cannot be fast is never used
        branch = signed(species[index].by_height)
        own, room, row = species[branch], branch * ROOM, branch * STEPS * stride
        background = conserved = fast = lanes.splat(0.0)
        if own.left != NONE:
            left, right = own.left * ROOM, own.right * ROOM
            background = lanes.load(scratch, left) + lanes.load(scratch, right)
            conserved = lanes.load(scratch, left + WIDTH) + lanes.load(scratch, right + WIDTH)
            fast = lanes.load(scratch, left + 2 * WIDTH) + lanes.load(scratch, right + 2 * WIDTH)

        slower = background + lanes.load(table, row) + lanes.load(logs, 0)
        _choose(scratch, room, slower, conserved + lanes.load(table, row + stride) + lanes.load(logs, WIDTH))
        slower = conserved + lanes.load(table, row + 2 * stride)
        if own.is_free[model]:
            faster = fast + lanes.load(table, row + 3 * stride) + lanes.load(logs, 3 * WIDTH)
            _choose(scratch, room + WIDTH, slower + lanes.load(logs, 2 * WIDTH), faster)
        else:
            _force(scratch, room + WIDTH, slower, NEVER)
        if not own.may_be_fast[model]:
            continue
        faster = fast + lanes.load(table, row + 5 * stride)
        if reversal:
            slower = conserved + lanes.load(table, row + 4 * stride) + lanes.load(logs, 4 * WIDTH)
            _choose(scratch, room + 2 * WIDTH, slower, faster + lanes.load(logs, 5 * WIDTH))
        else:
            _force(scratch, room + 2 * WIDTH, faster, -NEVER)

    largest, tops = lanes.splat(NEVER), len(species) * ROOM
    for top in range(TOPS):
        state = top & 1
        weight = lanes.load(table, (len(species) * STEPS + top) * stride) + lanes.load(
            table, (root * STEPS + 2 * state) * stride
        )
        for child, is_faster in ((species[root].left, top >> 1 & 1), (species[root].right, top >> 2)):
            odds = lanes.load(scratch, child * ROOM + _ODDS + state * WIDTH)
            weight = weight + lanes.load(scratch, child * ROOM + state * WIDTH)
            weight = weight - lanes.log_add(lanes.splat(0.0), odds * (1 - 2 * is_faster))
        lanes.store(scratch, tops + top * WIDTH, weight)
        largest = lanes.maximum(largest, weight)
    total = lanes.splat(0.0)
    for top in range(TOPS):
        total = total + lanes.exp(lanes.load(scratch, tops + top * WIDTH) - largest)
    return largest + lanes.log(total)


@inlined
def _choose(scratch: Floats, at: int, slower: Lanes, faster: Lanes) -> None:
    lanes.store(scratch, at, lanes.log_add(slower, faster))
    lanes.store(scratch, at + _ODDS, faster - slower)


@inlined
def _force(scratch: Floats, at: int, weight: Lanes, log_odds: float) -> None:
    lanes.store(scratch, at, weight)
    lanes.store(scratch, at + _ODDS, lanes.splat(log_odds))
