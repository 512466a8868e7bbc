"""The move between cells, and the weights that keep the chains in all of them.

The cells lie on a line. A *model* has its states and rates summed out. A *rung* has fixed rates: between those of two
models, to carry gene trees from one posterior to the other, or with the likelihood raised to a power below 1, on the
ladder to the prior. A chain's target is a weighted mixture of the cells.

Given its gene tree G, a chain chooses cell k with probability p_k, in proportion to weight_k x likelihood_k(G). Every
cycle then lowers each log weight by gain x p_k / share_k, so that each cell comes to get its share of the time.

A model's likelihood needs a survey, and a rung's does not. So a survey chooses among the models and the rungs beside
them, and a *light* cycle among the rungs. Either choice leaves the target as it is.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.evidence import LIGHT_VISITS
from phyloacc_gpu.sampler.state import ABOVE, BAND, BELOW, GAP, MEASURING, RETURNING_RISE, RISE, RUNG, SQUARED_GAP
from phyloacc_gpu.sampler.step import power_of_block

UNLIKELY = 1e-120
"""No cell's probability is less, so that any two cells are linked."""

OUT_OF_REACH = -1e100
"""In place of the log-likelihood of a cell that a cycle cannot choose."""

FORGETTING = 2.0
"""The gain falls as this over the number of cycles. With 1, it is the quickest to settle (Tan 2017)."""
CYCLES_A_VISIT = 400
"""The gain waits for a cell that gets less than one visit in so many cycles, or no chain might ever get there."""

SLIGHT_GAP = 0.2
"""In log units. Gene trees that differ by less favour a model equally."""


@compiled
def weigh_cells(cells: NDArray[np.void], core: Record, models: Doubles, rungs: Doubles, is_free: bool) -> None:
    """`models` and `rungs` are the log-likelihoods of the chain's gene tree. `is_free` if it will choose its cell."""
    for cell in cells:
        cell.loglik = 0.0 if cell.model == RUNG else models[cell.model]
        if cell.model == RUNG and cell.power > 0:
            for block in range(core.blocks):
                cell.loglik += power_of_block(cell.power, block, core.blocks) * rungs[block * WIDTH + cell.lane]
        if cell.is_closed or (not cell.is_light if core.is_light else is_free and cell.is_inner):
            cell.loglik = OUT_OF_REACH
        core.not_finite += not abs(cell.loglik) < 1e200


@compiled
def count_visit(progress: Record, cells: NDArray[np.void], core: Record, flows: Doubles) -> float:
    """Leaves each cell's probability. Returns the log-likelihood of the guessed mixture."""
    _add_to_sums(cells, core.cell, core.is_returning)
    guessed_loglik = find_probabilities(cells, True)
    if progress.stage == MEASURING:
        flows[core.cell, LIGHT_VISITS if core.is_light else BAND] += 1
        _count_flows(cells, core, 1.0, flows)
        _count_passages(progress, cells, core)
        find_probabilities(cells, False)
        cycles = progress.cycles - progress.attempt_start
        for cell in cells:
            cycles = cycles if cell.is_closed else min(cycles, CYCLES_A_VISIT * cell.visits)
        gain = 1 / (len(cells) + cycles / FORGETTING)
        for cell in cells:
            kinds = 1 + (cell.is_light and not cell.is_inner)  # of cycle that reach it
            cell.log_weight -= gain * cell.probability / (kinds * cell.share)
    return guessed_loglik


@inlined
def _add_to_sums(cells: NDArray[np.void], index: int, is_returning: bool) -> None:
    here = cells[index]
    here.visits, here.returns = here.visits + 1, here.returns + is_returning
    for side, step in ((BELOW, -1), (ABOVE, 1)):
        other = index + step
        if 0 <= other < len(cells):
            rise = step * (cells[other].loglik - here.loglik)
            here.sums[RISE, side] += rise
            here.sums[RETURNING_RISE, side] += rise * is_returning
            gap = _gap_to_next_model(cells, index, step)
            here.sums[GAP, side] += gap
            here.sums[SQUARED_GAP, side] += gap * gap


@inlined
def _gap_to_next_model(cells: NDArray[np.void], index: int, step: int) -> float:
    other = index + step
    while cells[other].model == RUNG and other < len(cells) - 1:
        other += step
    return float(step * (cells[other].loglik - cells[index].loglik))


@inlined
def _count_passages(progress: Record, cells: NDArray[np.void], core: Record) -> None:
    """A chain reaches a model only with a gene tree that favours it over the next as much as its mean one does.

    Otherwise, quick passages to a model's weaker explanation would hide how seldom its stronger one is met.
    """
    here = cells[core.cell]
    if here.model == RUNG:
        return
    if here.model == M2 or _gap_to_next_model(cells, core.cell, 1) < mean_of(here, GAP, ABOVE) + SLIGHT_GAP:
        before, core.last_model = here.model if core.last_model == RUNG else core.last_model, here.model
        for gap in range(min(before, here.model), max(before, here.model)):
            progress.passages[gap, int(here.model < before)] += 1


@compiled
def fade_sums(cells: NDArray[np.void], kept: float) -> None:
    """Keep this part of the visits and of their sums. With 0, even what is not a number goes."""
    for cell in cells:
        cell.visits, cell.returns = kept * cell.visits, kept * cell.returns
        for row in range(len(cell.sums)):
            for side in (BELOW, ABOVE):
                cell.sums[row, side] = kept * cell.sums[row, side] if kept else 0.0


@inlined
def mean_of(cell: Record, row: int, side: int) -> float:
    """Of one of its sums. It is 0 without visits."""
    return float(cell.sums[row, side] / max(cell.visits, UNLIKELY))


@inlined
def squared_step(below: Record, above: Record) -> float:
    """How much two neighbours differ on the rise between them: about their squared distance in standard deviations."""
    return mean_of(above, RISE, BELOW) - mean_of(below, RISE, ABOVE)


@inlined
def count_jump(cells: NDArray[np.void], core: Record, flows: Doubles) -> None:
    """The flows that a choice between the two gene trees, and among their cells, would give."""
    log_odds = core.log_ratio + find_probabilities(cells, True) - core.guessed_loglik
    _count_flows(cells, core, 1 / (1 + math.exp(-log_odds)), flows)


@inlined
def _count_flows(cells: NDArray[np.void], core: Record, part: float, flows: Doubles) -> None:
    """Between two cells, only one kind of cycle counts."""
    for other in range(max(core.cell - BAND, 0), min(core.cell + BAND + 1, len(cells))):
        if other != core.cell and core.is_light == (cells[core.cell].is_light and cells[other].is_light):
            flows[core.cell, BAND + other - core.cell] += part * cells[other].probability


@inlined
def choose_cell(cells: NDArray[np.void], core: Record) -> None:
    threshold = random.uniform(core)
    for index in range(len(cells)):
        if threshold > 0 and cells[index].probability > 2 * UNLIKELY:
            core.cell = index
        threshold -= cells[index].probability


@compiled
def find_probabilities(cells: NDArray[np.void], by_the_guess: bool) -> float:
    """Returns the log-likelihood of the mixture."""
    largest, total = -math.inf, 0.0
    for cell in cells:
        cell.probability = cell.loglik + (-cell.guess if by_the_guess else cell.log_weight)
        largest = max(largest, cell.probability)
    for cell in cells:
        cell.probability = max(math.exp(cell.probability - largest), UNLIKELY)
        total += cell.probability
    for cell in cells:
        cell.probability /= total
    return largest + math.log(total)


@inlined
def guess_from_rises(cells: NDArray[np.void]) -> None:
    """Thermodynamic integration along the line."""
    cells[0].guess = 0.0
    for index in range(1, len(cells)):
        below, above = cells[index - 1], cells[index]
        rises = mean_of(below, RISE, ABOVE) + mean_of(above, RISE, BELOW)
        above.guess = below.guess + rises / max((below.visits > 0) + (above.visits > 0), 1)
    for cell in cells:
        cell.log_weight = math.log(cell.share) - cell.guess
