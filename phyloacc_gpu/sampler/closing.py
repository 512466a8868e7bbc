"""What a walk says of its bridges, and *closing* one: taking the guess as final, so that no free chain has to pass it.

Gene trees lag behind the rates. So the way out of M0 understates the evidence at the far end, and the way back
overstates it (Grosse, Ghahramani and Adams 2015). Slower walks narrow the gap. Where the Bayes factor is large, so is
the allowed error, and walks reach it long before free chains would have passed to and fro.
"""

import math

from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler.chain import copy_chain
from phyloacc_gpu.sampler.state import ABOVE, BELOW, KEEPERS, NO_GAP, RETURNING_RISE, RISE, State
from phyloacc_gpu.sampler.wang_landau import squared_step

LEAST_ALLOWED = 3.0
"""A smaller error needs free chains, which go on finding explanations."""

MARGIN = 1.4
"""More than the stopping rule asks for, since a closed bridge's error cannot fall later."""

LONG_STEP = 5.0
"""Squared. A first walk that finds one is repeated, on rungs that are better spaced."""

SLOWING = 4
"""The most by which a walk is slower than the last."""


@compiled
def judge_walk(rules: Record, progress: Record, cells: Record) -> tuple[float, float, int]:
    """Sets each bridge's error, and chooses whether to close the longer one.

    Returns the bound on the last model's log Bayes factor, its noise, and the pace of a next walk or else 0.
    """
    pace, longer = progress.paces[KEEPERS], int(progress.bridges[1] > progress.bridges[0])
    end, total_lag, total_variance, rise, longest = 0, 0.0, 0.0, 0.0, 0.0
    for gap in range(1 + rules.has_targets):
        start, end = end, end + progress.bridges[gap] + 1
        if progress.bridges[gap]:
            lag, step = _lag_and_longest_step(cells[start : end + 1])
            variance = progress.distances[gap] ** 2 / (2 * pace * progress.bridges[gap])
            progress.walk_errors[gap] = math.sqrt(lag**2 + variance + _misplacing(step) ** 2)
            total_lag, total_variance = total_lag + lag, total_variance + variance
            if gap == longer:
                rise, longest = cells[end].guess - cells[start].guess, step
    allowed = rules.relative_se * min(abs(rise), abs(cells[end].guess))
    progress.closed_gap, slower = NO_GAP, SLOWING * (pace == 1 and longest > LONG_STEP and progress.bridges[longer] > 2)
    if allowed > LEAST_ALLOWED and not rules.wants_evidence:
        excess = MARGIN * progress.walk_errors[longer] / allowed
        if excess <= 1 and progress.cycles >= rules.min_effort * progress.unit:
            progress.closed_gap, total_lag, slower = longer, 0.0, 0
        elif pace < SLOWING or MARGIN * _misplacing(longest) < allowed:
            slower = math.ceil(pace * min(max(excess**2, 2), SLOWING))
    return cells[end].guess - total_lag, math.sqrt(total_variance), slower


@inlined
def _misplacing(step: float) -> float:
    """The error of taking the middle of a step. If the explanation changes within it, any part of it is as likely."""
    return step / math.sqrt(12)


@inlined
def _lag_and_longest_step(cells: Record) -> tuple[float, float]:
    """The lag is half the difference between the two ways."""
    lag = longest = 0.0
    for index in range(1, len(cells)):
        below, above = cells[index - 1], cells[index]
        lag += (_excess_on_the_way_back(below, ABOVE) + _excess_on_the_way_back(above, BELOW)) / 4
        longest = max(longest, squared_step(below, above))
    return lag, longest


@inlined
def _excess_on_the_way_back(cell: Record, side: int) -> float:
    if not 0 < cell.returns < cell.visits:
        return 0.0
    returning = cell.sums[RETURNING_RISE, side]
    return float(returning / cell.returns - (cell.sums[RISE, side] - returning) / (cell.visits - cell.returns))


@inlined
def close_bridge(state: State) -> None:
    """The side with two models needs two chains, so the one that returned goes there."""
    progress, chains = state.progress[0], state.chains
    first = 1 + progress.closed_gap * (progress.bridges[0] + 1)
    for cell in state.cells[first : first + progress.bridges[progress.closed_gap]]:
        cell.is_closed = True
    for chain, core in enumerate(chains.core):
        if core.is_returning:
            copy_chain(chains, progress.keeper if progress.closed_gap else progress.walker, chains, chain)
