"""Many draws from beta distributions at once, by rejection from a log-logistic one (algorithm BA of Cheng 1978)."""

import math

import numpy as np

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes

FAR = 40.0
"""Beyond this, log(1 + p expm1(x)) rises as x does."""


@compiled
def draw_log_odds(key: np.uint32, a: Floats, b: Floats, count: int, log_odds: Floats) -> None:
    """A draw for each of the first so many pairs of shapes, in no order. It uses the shapes up.

    The arrays need WIDTH more elements. Rejected pairs close ranks, so that no lane waits for the unluckiest.
    """
    done, waiting, serial = np.uint64(0), np.uint64(count), 0
    while waiting:
        trials = log_odds[done:]
        for at in range(0, waiting, WIDTH):
            lanes.store(trials, at, _trial(key, serial, lanes.load(a, at), lanes.load(b, at)))
            serial += 2
        tried, waiting = waiting, np.uint64(0)
        for index in range(tried):
            is_rejected = trials[index] == math.inf
            log_odds[done], a[waiting], b[waiting] = trials[index], a[index], b[index]
            done, waiting = done + np.uint64(not is_rejected), waiting + np.uint64(is_rejected)


@inlined
def _trial(key: np.uint32, serial: int, a: Lanes, b: Lanes) -> Lanes:
    """Infinite if rejected. The smaller shape goes first, which keeps the bound's terms within single precision."""
    small, large, both = lanes.minimum(a, b), lanes.maximum(a, b), a + b
    scale = lanes.where_less(small, 1.001, 1.0 / lanes.minimum(small, 1.0), _scale_above_one(small, large))
    first, second = lanes.uniform(key, serial), lanes.uniform(key, serial + 1)
    step = scale * lanes.log(first / (1.0 - first))
    near = lanes.minimum(step, FAR)
    falling = lanes.minimum(near, 0.0 - near)
    growth = lanes.expm1(falling) * lanes.where_less(near, 0.0, 1.0, -1.0 / lanes.exp(falling))
    bound = (small + 1.0 / scale) * step - both * (lanes.log1p(small / both * growth) + (step - near))
    log_odds = step + lanes.log(small / large)
    log_odds = lanes.where_less(b, a, 0.0 - log_odds, log_odds)
    return lanes.where_less(bound - math.log(4), lanes.log(first * first * second), math.inf, log_odds)


@inlined
def _scale_above_one(a: Lanes, b: Lanes) -> Lanes:
    return lanes.square_root(((a - 1.0) + (b - 1.0)) / ((a - 1.0) * b + (b - 1.0) * a))
