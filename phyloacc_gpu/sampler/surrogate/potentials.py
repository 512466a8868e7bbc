"""From the profiles of a gene tree's edges to a table of what each step of each species branch adds to the likelihood.

An edge's length is a sum over the branches that it crosses. Each of them gets the edge's profile given its own state
and its parent's, with the rest at the surrogate's reference rates. The data know only the sum of the two edges at the
gene tree's root, so the root's branch and its two children get a joint table.
"""

import math

import numpy as np

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import KNOTS, NONE, SHORTEST_EDGE
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import (
    STATE_AFTER,
    STAYS_CONSERVED,
    STAYS_FAST,
    STEPS,
    TURNS_BACK,
    TURNS_CONSERVED,
    TURNS_FAST,
    Constants,
)
from phyloacc_gpu.sampler.lengths import time_in
from phyloacc_gpu.sampler.surrogate.grid import GRID, R1_POINTS, R2_POINTS

TOPS = 8
"""The root's state, plus 2 if its left child takes its faster state, plus 4 if its right child does."""

_NODES = np.cos(np.pi * (np.arange(KNOTS) + 0.5) / KNOTS)
"""Chebyshev's. A profile is kept as the polynomial in the log length that passes through them."""
_TO_POLYNOMIAL = np.linalg.inv(np.vander(_NODES))

_LANES = np.arange(WIDTH, dtype=np.float32)
_BACKGROUND, _USUAL = [0], [-1]
_R1, _R2 = [*range(GRID, 2 * GRID, R2_POINTS)], [*range(2 * GRID, 2 * GRID + R2_POINTS)]
_SLOW_PAIRS = np.array([*_BACKGROUND * 8, *_R1 * 2, *_BACKGROUND, *_USUAL * 3, *_R1 * 2, *_USUAL * 4], np.float32)
_FAST_PAIRS = np.array([*_R2 * 3, *_USUAL * 8], np.float32)
"""Most steps have only one of the grid's two rates, and so take few values. One vector holds all those without r2, and
another those with r2 alone. These list where a surrogate has the parent's rate for each lane, and then the branch's."""


def table_rows(branches: int) -> int:
    """A row has a value for each point of the grid. The root's own steps are those in which it would stay."""
    return branches * STEPS + TOPS


@inlined
def _range_of_rates(surrogate: Record, reference: Floats) -> tuple[float, float]:
    """The middle and the half width of the log rates that the polynomials cover."""
    slowest, fastest = surrogate.slowest, surrogate.fastest
    for rate in reference:
        slowest, fastest = min(slowest, rate), max(fastest, rate)
    low, high = math.log(max(slowest, 1e-4)), math.log(fastest)
    return (low + high) / 2, (high - low) / 2 + 0.01


@compiled
def place_knots(
    chain: Chain, surrogate: Record, reference: Floats, times: Floats, lengths: Floats, knots: Floats
) -> None:
    """The edges' durations, their lengths at the reference rates, and the lengths at which to profile them."""
    edges, genes, root = chain.edges, chain.genes, chain.edges[chain.request.root]
    for node in range(len(edges)):
        time = length = 0.0
        if edges[node].parent != NONE:
            index, end = genes[node].branch, genes[edges[node].parent]
            time = end.height - genes[node].height
            while index <= end.branch:
                length += time_in(chain.branches[index], genes[node].height, end.height) * reference[index]
                index = chain.branches[index].parent
        times[node], lengths[node] = max(time, SHORTEST_EDGE), max(length, SHORTEST_EDGE)
    times[root.left] += times[root.right]
    lengths[root.left], lengths[root.right] = lengths[root.left] + lengths[root.right], SHORTEST_EDGE
    middle, half = _range_of_rates(surrogate, reference)
    for knot in range(KNOTS):
        rate = math.exp(middle + half * _NODES[knot])
        for node in range(len(edges)):
            knots[node * KNOTS + knot] = times[node] * rate


@compiled
def fit_polynomials(profiles: Floats, polynomials: Floats) -> None:
    for first in range(0, len(profiles), KNOTS):
        for term in range(KNOTS):
            total = 0.0
            for knot in range(KNOTS):
                total += _TO_POLYNOMIAL[term, knot] * profiles[np.uint64(first + knot)]
            polynomials[np.uint64(first + term)] = total


@compiled
def tabulate(
    chain: Chain,
    constants: Constants,
    deletions: Floats,
    surrogate: Record,
    reference: Floats,
    times: Floats,
    lengths: Floats,
    polynomials: Floats,
    table: Floats,
) -> None:
    species, genes, root = constants.species, chain.genes, len(constants.species) - 1
    rules = constants.rules[0]
    for at in range(0, len(species) * STEPS * GRID, WIDTH):
        lanes.store(table, at, lanes.splat(0.0))
    slow, fast = _packed(surrogate.rates, _SLOW_PAIRS), _packed(surrogate.rates, _FAST_PAIRS)

    middle, half = _range_of_rates(surrogate, reference)
    root_edge = chain.edges[chain.request.root].left
    in_root = in_left = in_right = 0.0
    for node in range(len(genes)):
        if chain.edges[node].parent == NONE:
            continue
        is_at_root, end = chain.edges[node].parent == chain.request.root, genes[chain.edges[node].parent]
        edge = root_edge if is_at_root else node
        curve = _curve(polynomials, edge, math.log(times[edge]) + middle, half)
        branch = genes[node].branch
        while branch <= end.branch:
            parent = species[branch].parent
            own = time_in(chain.branches[branch], genes[node].height, end.height)
            if is_at_root and (branch == root or parent == root):
                in_root += own * (branch == root)
                in_left += own * (branch == species[root].left)
                in_right += own * (branch == species[root].right)
            elif own > 0:
                above = 0.0 if branch == end.branch else time_in(chain.branches[parent], genes[node].height, end.height)
                rest = lengths[edge] - own * reference[branch] - (above * reference[parent] if above > 0 else 0.0)
                rows, usual = branch * STEPS * GRID, own * reference[branch]
                _add_packed(table, rows, slow, curve, rest, own, usual, above)
                if species[branch].may_be_fast[surrogate.model]:
                    _add_packed(table, rows + STAYS_FAST * GRID, fast, curve, rest, own, usual, above)
                    _add_switch(table, rows, TURNS_FAST, surrogate.rates, curve, rest, own, above)
                    if rules.reversal:
                        _add_switch(table, rows, TURNS_BACK, surrogate.rates, curve, rest, own, above)
            branch = parent
    for branch in range(len(species)):
        priors = (rules.root_log_prior[0], rules.root_log_prior[1]) if branch == root else (0.0, 0.0)
        _unpack(table[branch * STEPS * GRID :], species[branch].may_be_fast[surrogate.model], deletions[branch], priors)

    curve = _curve(polynomials, root_edge, math.log(times[root_edge]) + middle, half)
    rest = lengths[root_edge] - in_root * reference[root]
    rest -= in_left * reference[species[root].left] + in_right * reference[species[root].right]
    for top in range(TOPS):
        state, left, right = top & 1, (top & 1) + (top >> 1 & 1), (top & 1) + (top >> 2)
        for point in range(0, GRID, WIDTH):
            length = lanes.load(surrogate.rates, state * GRID + point) * in_root + rest
            length = length + lanes.load(surrogate.rates, left * GRID + point) * in_left
            length = length + lanes.load(surrogate.rates, right * GRID + point) * in_right
            lanes.store(table, (len(species) * STEPS + top) * GRID + point, _at(curve, length))


Curve = tuple[tuple[np.float32, ...], np.float32, np.float32]
"""A polynomial, and the factor and the shift that take a log length to its argument."""


@inlined
def _curve(polynomials: Floats, edge: int, middle: float, half: float) -> Curve:
    c = polynomials[edge * KNOTS :]
    return (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]), np.float32(1 / half), np.float32(-middle / half)


@inlined
def _at(curve: Curve, length: Lanes) -> Lanes:
    x = lanes.log(lanes.maximum(length, 1e-20)) * curve[1] + curve[2]
    return lanes.polynomial(lanes.minimum(lanes.maximum(x, -1.0), 1.0), curve[0])


Packed = tuple[Lanes, Lanes, Lanes]
"""The parent's rate, the branch's own, and 1 where it keeps its reference rate instead."""


@inlined
def _packed(rates: Floats, pairs: Floats) -> Packed:
    is_usual = lanes.where_less(lanes.load(pairs, WIDTH), 0.0, 1.0, 0.0)
    own = lanes.gather(rates, 0, lanes.load(pairs, WIDTH) + is_usual)
    return lanes.gather(rates, 0, lanes.load(pairs, 0)), own * (1.0 - is_usual), is_usual


@inlined
def _add_packed(
    table: Floats, at: int, rates: Packed, curve: Curve, rest: float, own: float, usual: float, above: float
) -> None:
    """An edge spends the time `own` in the branch, where its reference length is `usual`, and `above` in its parent."""
    gain = _at(curve, rates[0] * above + rest + rates[1] * own + rates[2] * usual)
    lanes.store(table, at, lanes.load(table, at) + (gain if above > 0 else gain * (1.0 - rates[2])))


@inlined
def _add_switch(
    table: Floats, rows: int, step: int, rates: Floats, curve: Curve, rest: float, own: float, above: float
) -> None:
    for point in range(0, GRID, WIDTH):
        length = lanes.load(rates, step // 2 * GRID + point) * above + rest
        length, at = length + lanes.load(rates, STATE_AFTER[step] * GRID + point) * own, rows + step * GRID + point
        lanes.store(table, at, lanes.load(table, at) + _at(curve, length))


@inlined
def _unpack(rows: Floats, may_be_fast: int, deletion: float, priors: tuple[float, float]) -> None:
    """A step's gain is what it adds to that of its parent's state alone. The packed sums are overwritten last."""
    for point in range(GRID - WIDTH, -1, -WIDTH):
        r1 = point // R2_POINTS
        after_background = rows[1] - priors[0]
        after_conserved = _by_r1(rows, 3 * R1_POINTS + r1) - priors[1]
        if may_be_fast:
            turning, returning, staying = TURNS_FAST * GRID + point, TURNS_BACK * GRID + point, STAYS_FAST * GRID
            after_fast = _by_r2(rows, staying + R2_POINTS)
            lanes.store(rows, turning, lanes.load(rows, turning) - after_conserved)
            lanes.store(rows, returning, lanes.load(rows, returning) - after_fast + deletion)
            lanes.store(rows, staying + point, _by_r2(rows, staying) - after_fast)
        turned, stayed = _by_r1(rows, R1_POINTS + r1), _by_r1(rows, 2 * R1_POINTS + r1)
        lanes.store(rows, TURNS_CONSERVED * GRID + point, turned - after_background + deletion)
        lanes.store(rows, STAYS_CONSERVED * GRID + point, stayed - after_conserved + deletion)
        lanes.store(rows, point, lanes.splat(rows[0] - after_background))


@inlined
def _by_r1(values: Floats, at: int) -> Lanes:
    """Sixteen points of the grid have two values of r1, each with all those of r2."""
    return lanes.where_less(lanes.load(_LANES, 0), R2_POINTS, values[np.uint64(at)], values[np.uint64(at + 1)])


@inlined
def _by_r2(values: Floats, at: int) -> Lanes:
    return lanes.where_less(
        lanes.load(_LANES, 0), R2_POINTS, lanes.load(values, at), lanes.load(values, at - R2_POINTS)
    )
