"""Rescoring a gene tree on the CPU after a local change, as focus.py plans it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.focus import Focus, buffers_for, new_focus, plan
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import LN2, WIDTH
from phyloacc_gpu.likelihood.messages import MESSAGE
from phyloacc_gpu.model.locus import Patterns


class Rescorer(NamedTuple):
    """The messages of the gene tree that was scored last."""

    focus: Focus
    matrices: Floats
    buffers: Floats


def new_rescorer(tips: int, patterns: int) -> Rescorer:
    """For loci of up to so many patterns."""
    buffers = lanes.aligned(buffers_for(tips) * patterns // WIDTH * MESSAGE)
    return Rescorer(new_focus(tips), lanes.aligned(2 * (2 * tips - 1) * WIDTH), buffers)


@compiled
def rescore(
    work: Rescorer,
    patterns: Patterns,
    spectrum: Record,
    request: Record,
    edges: NDArray[np.void],
    loglik: NDArray[np.float64],
) -> None:
    """Write each block's log-likelihood."""
    plan(work.focus, request, edges)
    nodes, counts, size = work.focus.nodes, work.focus.counts[0], len(patterns.weights) // WIDTH * MESSAGE
    for index in range(counts.flipped):
        node = nodes[index].flipped
        messages.store_matrix(work.matrices, WIDTH * nodes[node].matrix, spectrum, edges[node].length)
    if counts.has_new_root:
        for offset in range(0, size, MESSAGE):
            messages.store(work.buffers, 2 * len(nodes) * size + offset, messages.of_nothing())
    for index in range(counts.passes):
        step = work.focus.passes[index]
        matrix = messages.matrix_at(work.matrices, WIDTH * step.matrix)
        first, second, target = signed(step.first), signed(step.second), signed(step.target) * size
        if second == NONE:
            for chunk in range(len(patterns.weights) // WIDTH):
                observed = messages.of_tip(patterns.bases, first * len(patterns.weights) + chunk * WIDTH)
                messages.store(work.buffers, target + chunk * MESSAGE, messages.passed(matrix, observed))
        else:
            for offset in range(0, size, MESSAGE):
                joined = messages.joined(work.buffers, first * size + offset, second * size + offset)
                messages.store(work.buffers, target + offset, messages.passed(matrix, joined))
    outside, left, right = counts.meeting[0] * size, counts.meeting[1] * size, counts.meeting[2] * size
    _sum(work.buffers, patterns, spectrum, outside, left, right, loglik)


@inlined
def _sum(
    buffers: Floats,
    patterns: Patterns,
    spectrum: Record,
    outside: int,
    left: int,
    right: int,
    loglik: NDArray[np.float64],
) -> None:
    """Logarithms are slow, so the patterns that occur once, which come last, share one."""
    frequencies = messages.row_at(spectrum.frequencies, 0)
    for block in range(len(patterns.block_starts) - 1):
        twos = remainder = lanes.to_double(lanes.splat(0.0))
        product = lanes.splat(1.0)
        for chunk in range(patterns.block_starts[block] // WIDTH, patterns.block_starts[block + 1] // WIDTH):
            offset = chunk * MESSAGE
            inside = messages.product(messages.load(buffers, left + offset), messages.load(buffers, right + offset))
            whole = messages.product(inside, messages.load(buffers, outside + offset))
            site, weight = messages.dot(frequencies, whole), lanes.load(patterns.weights, chunk * WIDTH)
            if patterns.weights[np.uint64(chunk * WIDTH)] > 1:
                shift, logarithm = lanes.split_log(site)
                remainder = remainder + lanes.to_double(weight) * lanes.to_double(logarithm)
                twos = twos + lanes.to_double(weight) * lanes.to_double(whole[4] + shift)
            else:
                product = product * lanes.where_less(weight, 0.5, 1.0, site)
                shift, scale = lanes.split_exponent(product)
                product, twos = product * scale, twos + lanes.to_double(weight * whole[4] + shift)
        remainder = remainder + lanes.to_double(lanes.log(product))
        loglik[block] = lanes.total(twos) * LN2 + lanes.total(remainder)
