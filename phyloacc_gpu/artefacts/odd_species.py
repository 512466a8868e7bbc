"""How much each species adds to a locus's evidence, and whether its sequence belongs elsewhere in the tree."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts import passes
from phyloacc_gpu.artefacts.passes import ABOVE, BELOW, NO_BRANCH, UP, Passes
from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.interface import SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import MISSING

PLACES = 2
"""On each branch: at its bottom, and midway."""

_PENDANT_LENGTHS = np.geomspace(1e-3, 1, WIDTH).astype(np.float32)


@compiled
def add_predictions(
    work: Passes, nodes: NDArray[np.void], spectrum: Record, sign: float, by_tip: NDArray[np.float64]
) -> None:
    """Adds how well the other species predict each one, as a log-likelihood up to a constant."""
    frequencies = messages.row_at(spectrum.frequencies, 0)
    for branch in range(len(nodes)):
        if nodes[branch].left == NO_BRANCH:
            for first in range(0, work.patterns[0], WIDTH):
                room = passes.room_of(work, branch, first)
                above, up = messages.load(work.rooms, room + ABOVE), messages.load(work.rooms, room + UP)
                ratio = messages.dot(frequencies, messages.product(above, up)) / messages.dot(frequencies, above)
                lanes.store(work.values, first, lanes.log(lanes.maximum(ratio, SMALLEST_PROBABILITY)))
            by_tip[nodes[branch].first_tip] += sign * passes.sum_values(work)


@compiled
def add_placements(
    work: Passes,
    nodes: NDArray[np.void],
    spectrum: Record,
    lengths: Floats,
    tip: int,
    sequence: NDArray[np.uint8],
    by_place: Floats,
) -> None:
    """Adds the tip's log-likelihood if it hung from each place, by branch, place and length of its own edge.

    The tip is taken out of the window, and `sequence` is room for it.
    """
    for pattern in range(work.bases.shape[1]):
        sequence[pattern], work.bases[tip, pattern] = work.bases[tip, pattern], MISSING
    passes.pass_messages(work, nodes, spectrum, lengths)
    decays = passes.decays_of(spectrum, lanes.load(_PENDANT_LENGTHS, 0))
    for place in range(len(nodes) * PLACES):
        branch = place // PLACES
        height = lengths[branch] * (place % PLACES) / PLACES
        messages.store_matrix(work.matrix, 0, spectrum, lengths[branch] - height)
        upper = messages.matrix_at(work.matrix, 0)
        messages.store_matrix(work.matrix, 0, spectrum, height)
        lower = messages.matrix_at(work.matrix, 0)
        for first in range(0, work.patterns[0], WIDTH):
            room = passes.room_of(work, branch, first)
            down = messages.passed(upper, messages.load(work.rooms, room + ABOVE))
            up = messages.passed(lower, messages.load(work.rooms, room + BELOW))
            passes.store_terms(work, first, spectrum, messages.product(down, up), messages.of_tip(sequence, first))
        passes.store_relatedness(work, decays)
        lanes.store(by_place, place * WIDTH, passes.add_sites(work, lanes.load(by_place, place * WIDTH)))
