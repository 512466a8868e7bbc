"""Keeping a bounded sample of each model's posterior, as the cycles go by."""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.likelihood.messages import list_top_down
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import MODELS
from phyloacc_gpu.sampler.digest import Digest
from phyloacc_gpu.sampler.lengths import time_in
from phyloacc_gpu.sampler.state import Sample
from phyloacc_gpu.sampler.weights import switch_counts

FIRST_MASS = 6.0
"""The cycles' worth of a posterior that first fills its sample. The shortest runs give about so many."""


@inlined
def clear(progress: Record, sample: Sample) -> None:
    progress.topologies = 0
    for model in range(MODELS):
        progress.draws[model] = 0
        progress.mass[model] = progress.heaviest[model] = progress.squares[model] = 0.0
        sums = sample.composition_sums[model]
        sums.ww = sums.ws = sums.ss = sums.wg = sums.sg = 0.0
        progress.spacing[model] = FIRST_MASS / sample.draws.shape[1]
        progress.until_draw[model] = progress.spacing[model] / 2


@inlined
def effective_draws(progress: Record, model: int) -> float:
    """(sum of weights)^2 / (sum of squared weights), over all the draws that were weighed for a model."""
    return float(progress.mass[model] ** 2 / progress.squares[model])


@compiled
def keep_draws(progress: Record, sample: Sample, chain: Chain, digest: Digest, chances: Doubles) -> None:
    """Systematic resampling, so that the kept draws have equal weights.

    The cycles share the sample out by their chances. A cycle's draws then share its part, from a random start.
    """
    for model in range(MODELS):
        draws, steps, chance = sample.draws[model], sample.steps[model], chances[model]
        wanted = _make_room(progress, model, chance, draws, steps)
        slot, ahead = progress.draws[model], random.uniform(chain.core)
        end, heaviest, squares = slot + wanted, 0.0, 0.0
        for index in range(progress.sets):
            sheet, words = digest.sheets[index], digest.steps[index]
            for lane in range(WIDTH):
                weight = np.float64(sheet.weights[model * WIDTH + lane])
                heaviest, squares, ahead = max(heaviest, weight), squares + weight * weight, ahead - wanted * weight
                first = slot
                while ahead < 0 and slot < end:
                    if slot == first:
                        _copy_draw(sheet, words, lane, model, draws[np.uint64(slot)], steps[np.uint64(slot)])
                        draws[np.uint64(slot)].row = slot
                    else:
                        draws[np.uint64(slot)] = draws[np.uint64(first)]
                    slot, ahead = slot + 1, ahead + 1
        progress.draws[model] = slot
        progress.mass[model] += chance
        progress.squares[model] += chance * chance * squares
        progress.heaviest[model] += chance * heaviest


@inlined
def _make_room(progress: Record, model: int, chance: float, draws: NDArray[np.void], steps: NDArray[np.uint32]) -> int:
    """Returns how many draws a cycle with this chance adds. A sample that would overflow loses every second one."""
    count, spacing, until_draw = progress.draws[model], progress.spacing[model], progress.until_draw[model] - chance
    while until_draw + (len(draws) - count) * spacing < 0:
        _halve(draws[:count], steps)
        count, spacing, until_draw = count // 2, 2 * spacing, until_draw + spacing * (count % 2 == 0)
    wanted = min(math.ceil(-until_draw / spacing), len(draws) - count) if until_draw < 0 else 0
    progress.draws[model], progress.spacing[model] = count, spacing
    progress.until_draw[model] = until_draw + wanted * spacing
    return int(wanted)


@inlined
def _copy_draw(
    sheet: Record, words: NDArray[np.uint32], lane: int, model: int, kept: Record, steps: NDArray[np.uint32]
) -> None:
    for rate in range(2):
        kept.log_rates[rate] = sheet.log_rates[rate * WIDTH + lane]
    for switch in range(3):
        kept.counts[switch, 0], kept.counts[switch, 1] = switch_counts(sheet.counts, lane, switch, model)
    for word in range(len(steps)):
        steps[word] = words[word, lane]


@inlined
def _halve(draws: NDArray[np.void], steps: NDArray[np.uint32]) -> None:
    old_row = new_row = -1
    for slot in range(len(draws) // 2):
        draws[slot] = draws[2 * slot + 1]
        if draws[slot].row != old_row:
            old_row, new_row = draws[slot].row, slot
            for word in range(steps.shape[1]):
                steps[new_row, word] = steps[old_row, word]
        draws[slot].row = new_row


@compiled
def keep_topology(
    progress: Record, sample: Sample, chain: Chain, mean_rates: Floats, chances: Doubles, scratch: NDArray[np.uint16]
) -> None:
    """A full table gives up its least frequent topology, whose count the new one inherits (Metwally et al. 2005)."""
    edges, genes, tips = chain.edges, chain.genes, len(chain.edges) // 2 + 1
    order, first_tips, numbers = scratch[0], scratch[1], scratch[2]
    list_top_down(edges, chain.request.root, order)
    for index in range(len(edges) - 1, -1, -1):
        # These numbers depend on the topology alone: each tip but the first starts the later side of one node.
        node = order[index]
        first_tips[node] = numbers[node] = node
        if node >= tips:
            left, right = first_tips[edges[node].left], first_tips[edges[node].right]
            first_tips[node], numbers[node] = min(left, right), tips - 1 + max(left, right)
    code = np.uint64(0)
    for node in order[1:]:
        code += random.scramble(np.uint64((numbers[node] << 16) + numbers[edges[node].parent]))

    table, slot = sample.topologies, 0
    while slot < progress.topologies and table[slot].hash != code:
        slot += 1
    if slot == progress.topologies:
        if slot < len(table):
            progress.topologies, table[slot].priority = slot + 1, 0.0
        else:
            slot = 0
            for other in range(len(table)):
                slot = other if table[other].priority < table[slot].priority else slot
        table[slot].hash = code
        for model in range(MODELS):
            table[slot].mass[model] = 0.0
        for node in range(len(edges)):
            sample.parents[slot, numbers[node]] = NONE if edges[node].parent == NONE else numbers[edges[node].parent]
            for model in range(MODELS):
                sample.lengths[slot, model, node] = 0.0

    for model in range(MODELS):
        table[slot].mass[model] += chances[model]
        table[slot].priority += chances[model]
    for node in order[1:]:
        branch, end = genes[node].branch, genes[edges[node].parent]
        while branch <= end.branch:
            time = time_in(chain.branches[branch], genes[node].height, end.height)
            for model in range(MODELS):
                sample.lengths[slot, model, numbers[node]] += chances[model] * time * mean_rates[model, branch]
            branch = chain.branches[branch].parent
