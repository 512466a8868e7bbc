"""The density with which a surrogate proposes sixteen sets of states and rates, and its draws of the rates.

Given the states, a gamma distribution is fitted to each rate's grid. The rate's logarithm is drawn from a logistic
distribution like it, cut to the prior's range.
"""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.sampler.constants import (
    MODELS,
    STAYS_CONSERVED,
    STEPS,
    TURNS_FAST,
    Constants,
)
from phyloacc_gpu.sampler.surrogate.grid import CENTRAL_POINT, GRID, LOGISTIC_SCALE
from phyloacc_gpu.sampler.surrogate.hidden_tree import NEVER

COUNTS = STEPS + 2 * MODELS
"""How many branches take each step. Then, for each model, how many of its free ones stay conserved, and turn fast."""

PROPOSAL = 9
"""The states' log probability. Then, for each rate, the centre, the scale, and the mass below and inside its range."""

SCRATCH = 2 * GRID * WIDTH
_LANE_STARTS = np.arange(WIDTH, dtype=np.float32) * GRID


@inlined
def is_step(steps: Lanes, step: int) -> Lanes:
    """1 in the lanes that have this step, and 0 in the others."""
    return lanes.where_less((steps - step) * (steps - step), 0.5, 1.0, 0.0)


@compiled
def count_steps(species: NDArray[np.void], steps: NDArray[np.uint8], counts: Floats) -> None:
    for row in range(COUNTS):
        lanes.store(counts, row * WIDTH, lanes.splat(0.0))
    for branch in range(len(species) - 1):
        taken = lanes.load_bytes(steps, branch * WIDTH)
        for step in range(STEPS):
            takes_it = is_step(taken, step)
            lanes.store(counts, step * WIDTH, lanes.load(counts, step * WIDTH) + takes_it)
            if step in (STAYS_CONSERVED, TURNS_FAST):
                for model in range(1, MODELS):
                    at = (STEPS + 2 * model + step - STAYS_CONSERVED) * WIDTH
                    if species[branch].is_free[model]:
                        lanes.store(counts, at, lanes.load(counts, at) + takes_it)


@compiled
def describe(
    constants: Constants,
    surrogate: Record,
    table: Floats,
    log_total: float,
    steps: NDArray[np.uint8],
    counts: Floats,
    scratch: Floats,
    proposal: Floats,
) -> None:
    """How the surrogate would propose these states, and rates for them."""
    by_point = scratch[GRID * WIDTH :]
    _add_up_steps(constants.species, surrogate, table, steps, scratch)
    for point in range(GRID):
        lanes.store(by_point, point * WIDTH, lanes.gather(scratch, point, lanes.load(_LANE_STARTS, 0)))
    central = lanes.load(by_point, CENTRAL_POINT * WIDTH)  # the fit's weights sum to 0, so this only keeps precision
    for rate in range(2):
        slope = curvature = lanes.splat(0.0)
        for point in range(GRID):
            value = lanes.load(by_point, point * WIDTH) - central
            slope = slope + value * surrogate.gamma_fit[point, 2 * rate]
            curvature = curvature + value * surrogate.gamma_fit[point, 2 * rate + 1]
        _fit_logistic(
            constants.rate_priors[rate], surrogate.middle[rate], slope, curvature, proposal[(1 + 4 * rate) * WIDTH :]
        )

    free = STEPS + 2 * surrogate.model - STAYS_CONSERVED
    for point in range(GRID):
        total = lanes.splat(surrogate.switch_logs[STEPS * GRID + point])
        for step in range(STEPS):
            count = lanes.load(counts, (step + free * (step in (STAYS_CONSERVED, TURNS_FAST))) * WIDTH)
            total = total + count * surrogate.switch_logs[step * GRID + point]
        lanes.store(by_point, point * WIDTH, lanes.load(by_point, point * WIDTH) + total)
    log_probability = _log_sum(by_point) - log_total
    allowed, origins = lanes.load(counts, (free + TURNS_FAST) * WIDTH), lanes.load(counts, TURNS_FAST * WIDTH)
    lanes.store(proposal, 0, lanes.where_less(allowed, origins, NEVER, log_probability))


@inlined
def _add_up_steps(
    species: NDArray[np.void], surrogate: Record, table: Floats, steps: NDArray[np.uint8], sums: Floats
) -> None:
    """The log weight of each lane's states, by point of the grid. On most branches all lanes take the same step.

    The other branches are listed after the sums, so that each lane can add them up in registers.
    """
    root, varied, count = len(species) - 1, sums[GRID * WIDTH :], 0
    low, high = lanes.load(surrogate.log_weights, 0), lanes.load(surrogate.log_weights, WIDTH)
    for branch in range(len(species)):
        if lanes.are_all_same(steps, branch * WIDTH):
            row = (branch * STEPS + steps[np.uint64(branch * WIDTH)]) * GRID
            low, high = low + lanes.load(table, row), high + lanes.load(table, row + WIDTH)
        else:
            varied[np.uint64(count)], count = branch, count + 1
    for lane in range(WIDTH):
        top = steps[root * WIDTH + lane] // 2 + steps[species[root].left * WIDTH + lane] % 2 * 2
        row = (len(species) * STEPS + top + steps[species[root].right * WIDTH + lane] % 2 * 4) * GRID
        own_low, own_high = lanes.load(table, row), lanes.load(table, row + WIDTH)
        for index in range(count):
            branch = signed(varied[np.uint64(index)])
            row = (branch * STEPS + steps[np.uint64(branch * WIDTH + lane)]) * GRID
            own_low, own_high = own_low + lanes.load(table, row), own_high + lanes.load(table, row + WIDTH)
        lanes.store(sums, lane * GRID, own_low + low)
        lanes.store(sums, lane * GRID + WIDTH, own_high + high)


@inlined
def _log_sum(rows: Floats) -> Lanes:
    largest, total = lanes.splat(NEVER), lanes.splat(0.0)
    for row in range(GRID):
        largest = lanes.maximum(largest, lanes.load(rows, row * WIDTH))
    for row in range(GRID):
        total = total + lanes.exp(lanes.load(rows, row * WIDTH) - largest)
    return largest + lanes.log(total)


@inlined
def _fit_logistic(prior: Record, middle: float, slope: Lanes, curvature: Lanes, fit: Floats) -> None:
    """The log of a gamma variable has about the mean log(shape / rate) - 1 / (2 shape), and the variance below.

    The data can only add to the prior's shape and rate, but for saturation and rounding.
    """
    curvature = lanes.maximum(curvature, prior.rate * np.exp(middle) / 2)
    shape = lanes.maximum(slope + curvature, prior.shape / 2)
    centre = lanes.log(shape / curvature) + middle - 0.5 / shape
    variance = (1.0 + 0.5 / shape) / shape
    scale = lanes.minimum(lanes.square_root(variance) * LOGISTIC_SCALE, prior.highest - prior.lowest)
    centre = lanes.minimum(lanes.maximum(centre, prior.lowest - 3.0 * scale), prior.highest + 3.0 * scale)
    below = lanes.logistic((prior.lowest - centre) / scale)
    lanes.store(fit, 0, centre)
    lanes.store(fit, WIDTH, scale)
    lanes.store(fit, 2 * WIDTH, below)
    lanes.store(fit, 3 * WIDTH, lanes.logistic((prior.highest - centre) / scale) - below)


@inlined
def _fit_of(proposal: Floats, rate: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    at = (1 + 4 * rate) * WIDTH
    centre, scale = lanes.load(proposal, at), lanes.load(proposal, at + WIDTH)
    return centre, scale, lanes.load(proposal, at + 2 * WIDTH), lanes.load(proposal, at + 3 * WIDTH)


@inlined
def draw_log_rate(prior: Record, proposal: Floats, rate: int, uniform: Lanes) -> Lanes:
    centre, scale, below, inside = _fit_of(proposal, rate)
    quantile = lanes.minimum(below + inside * uniform, 1 - 2.0**-24)
    drawn = centre + scale * lanes.log(quantile / (1.0 - quantile))
    return lanes.minimum(lanes.maximum(drawn, prior.lowest), prior.highest)


@inlined
def log_density(proposal: Floats, log_rates: Floats) -> Lanes:
    total = lanes.load(proposal, 0)
    for rate in range(2):
        centre, scale, _, inside = _fit_of(proposal, rate)
        z = (lanes.load(log_rates, rate * WIDTH) - centre) / scale
        total = total + z - 2.0 * lanes.log_add(lanes.splat(0.0), z) - lanes.log(scale * inside)
    return total
