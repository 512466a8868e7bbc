"""A median and an interval without sorting. Bisection counts sixteen values at a time, and so beats a partial sort."""

import math

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes

QUANTILES = (0.5, 0.025, 0.975)
TOLERANCE = 1e-6
"""The values are logarithms, so this is a relative one in what they stand for."""

Bracket = tuple[float, float]


@compiled
def find_quantiles(values: Floats, count: int) -> tuple[float, float, float]:
    """Of the first so many values, which must be finite. It overwrites the next WIDTH."""
    first = second = third = extremes(values, count)
    for index in range(count, count + WIDTH):
        values[index] = math.inf
    while first[1] - first[0] > TOLERANCE:  # the three searches share each pass, so that none waits for its own sums
        one = two = three = lanes.splat(0.0)
        for at in range(0, count, WIDTH):
            own = lanes.load(values, at)
            one, two, three = one + _up_to(first, own), two + _up_to(second, own), three + _up_to(third, own)
        first = _half(first, lanes.total(one) > QUANTILES[0] * count)
        second = _half(second, lanes.total(two) > QUANTILES[1] * count)
        third = _half(third, lanes.total(three) > QUANTILES[2] * count)
    return first[1], second[1], third[1]


@compiled
def extremes(values: Floats, count: int) -> Bracket:
    """Of the first so many values. It overwrites the next WIDTH."""
    for index in range(count, count + WIDTH):
        values[index] = values[0]
    lows = highs = lanes.splat(values[0])
    for at in range(0, count, WIDTH):
        lows, highs = lanes.minimum(lows, lanes.load(values, at)), lanes.maximum(highs, lanes.load(values, at))
    low, high = math.inf, -math.inf
    for lane in range(WIDTH):
        low, high = min(low, lanes.element(lows, lane)), max(high, lanes.element(highs, lane))
    return low, high


@inlined
def _up_to(bracket: Bracket, values: Lanes) -> Lanes:
    """1 for those that do not lie above its middle."""
    return lanes.where_less((bracket[0] + bracket[1]) / 2, values, 0.0, 1.0)


@inlined
def _half(bracket: Bracket, is_lower: bool) -> Bracket:
    middle = (bracket[0] + bracket[1]) / 2
    return (bracket[0], middle) if is_lower else (middle, bracket[1])
