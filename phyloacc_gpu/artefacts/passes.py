"""An inside and an outside pass over the species tree, which keep every branch's messages for every site pattern.

Each site knows its pattern, since runs of sites are sought. A long locus is taken a window at a time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined, signed
from phyloacc_gpu.likelihood import lanes, messages
from phyloacc_gpu.likelihood.interface import SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import WIDTH, Lanes
from phyloacc_gpu.likelihood.messages import MESSAGE
from phyloacc_gpu.model.locus import MISSING, PatternTable, new_pattern_table, number_patterns
from phyloacc_gpu.model.species_tree import SpeciesTree

WINDOW = 512
BELOW, UP, ABOVE = (part * MESSAGE for part in range(3))
"""A branch's messages: from its clade at its bottom and at its top, and from all other species at its top."""
_ROOM = 3 * MESSAGE

NO_BRANCH = -1
NODE = np.dtype([(name, "i8") for name in ("left", "right", "parent", "first_tip", "end_tip")])

_SHORTEST_FREE, _LONGEST_FREE = 1e-3, 0.25
_SLOWEST, _FASTEST = 0.02, 6.0


def nodes_of(species: SpeciesTree) -> NDArray[np.void]:
    nodes = np.zeros(len(species.names), NODE)
    nodes["left"], nodes["right"] = np.transpose([below or [NO_BRANCH] * 2 for below in species.children])
    nodes["parent"] = species.parents
    nodes["first_tip"] = np.searchsorted(species.tips, species.clade_starts)
    nodes["end_tip"] = np.searchsorted(species.tips, np.arange(len(nodes)), side="right")
    return nodes


def free_lengths(species: SpeciesTree) -> Floats:
    """By branch and lane: the lengths that substitutions alone could give it.

    Even the shortest branch may be as long as in the fastest elements known, such as HAR1.
    """
    shortest = np.maximum(_SLOWEST * species.lengths, _SHORTEST_FREE)
    longest = np.maximum(_FASTEST * species.lengths, _LONGEST_FREE)
    return np.geomspace(shortest, longest, WIDTH, axis=1).astype(np.float32).ravel()


class Passes(NamedTuple):
    """A thread's scratch space, for one window."""

    sites: NDArray[np.int64]  # one number
    patterns: NDArray[np.int64]  # one number
    table: PatternTable
    bases: NDArray[np.uint8]  # by tip and pattern
    rooms: Floats  # by branch and sixteen patterns
    matrix: Floats
    terms: Floats  # of one branch, by term and pattern
    values: Floats  # by pattern, and perhaps by lane
    by_site: Floats


def new_passes(tips: int, sites: int) -> Passes:
    """For loci of up to so many sites."""
    vectors = -(-min(sites, WINDOW) // WIDTH)
    return Passes(
        sites=np.zeros(1, np.int64),
        patterns=np.zeros(1, np.int64),
        table=new_pattern_table(WINDOW),
        bases=np.zeros((tips, vectors * WIDTH), np.uint8),
        rooms=lanes.aligned((2 * tips - 1) * vectors * _ROOM + MESSAGE),
        matrix=lanes.aligned(WIDTH),
        terms=lanes.aligned(4 * WINDOW),
        values=lanes.aligned(WINDOW * WIDTH),
        by_site=lanes.aligned(WINDOW),
    )


@compiled
def take_window(work: Passes, columns: NDArray[np.uint8]) -> None:
    patterns = number_patterns(columns, work.table)
    work.sites[0], work.patterns[0] = len(columns), patterns
    for tip in range(len(work.bases)):
        for pattern in range(patterns):
            work.bases[tip, pattern] = columns[work.table.first_sites[pattern], tip] & MISSING
        for pattern in range(patterns, -(-patterns // WIDTH) * WIDTH):
            work.bases[tip, pattern] = MISSING


@inlined
def room_of(work: Passes, branch: int, first: int) -> int:
    """That of the sixteen patterns which `first` is among."""
    return int((branch * ((work.patterns[0] + WIDTH - 1) // WIDTH) + first // WIDTH) * _ROOM)


@inlined
def of_pattern(work: Passes, branch: int, part: int, pattern: int) -> tuple[float, float, float, float]:
    rooms, at = work.rooms, np.uint64(room_of(work, branch, pattern) + part + pattern % WIDTH)
    step = np.uint64(WIDTH)
    return rooms[at], rooms[at + step], rooms[at + step + step], rooms[at + step + step + step]


@inlined
def at_site(work: Passes, branch: int, part: int, site: int) -> tuple[float, float, float, float]:
    return of_pattern(work, branch, part, signed(work.table.pattern_of[site]))


@inlined
def lanes_at(work: Passes, site: int) -> Lanes:
    """The `values` of its pattern, if there are sixteen to each."""
    return lanes.load(work.values, signed(work.table.pattern_of[site]) * WIDTH)


@inlined
def add_sites(work: Passes, total: Lanes) -> Lanes:
    for site in range(work.sites[0]):
        total = total + lanes_at(work, site)
    return total


@inlined
def sum_values(work: Passes) -> float:
    """Over the sites, if there is one of the `values` to a pattern. It leaves them in `by_site`."""
    sites, total = work.sites[0], lanes.splat(0.0)
    lanes.store(work.by_site, (sites - 1) // WIDTH * WIDTH, total)
    for site in range(sites):
        work.by_site[site] = work.values[work.table.pattern_of[site]]
    for first in range(0, sites, WIDTH):
        total = total + lanes.load(work.by_site, first)
    return float(lanes.total(total))


@compiled
def pass_messages(work: Passes, nodes: NDArray[np.void], spectrum: Record, lengths: Floats) -> None:
    rooms, patterns, root = work.rooms, work.patterns[0], len(nodes) - 1
    for branch in range(len(nodes)):
        node = nodes[branch]
        messages.store_matrix(work.matrix, 0, spectrum, lengths[branch])
        matrix = messages.matrix_at(work.matrix, 0)
        for first in range(0, patterns, WIDTH):
            if node.left == NO_BRANCH:
                below = messages.of_tip(work.bases, node.first_tip * work.bases.shape[1] + first)
            else:
                left, right = room_of(work, node.left, first), room_of(work, node.right, first)
                below = messages.joined(rooms, left + UP, right + UP)
            messages.store(rooms, room_of(work, branch, first) + BELOW, below)
            messages.store(rooms, room_of(work, branch, first) + UP, messages.passed(matrix, below))
    for first in range(0, patterns, WIDTH):
        messages.store(rooms, room_of(work, root, first) + ABOVE, messages.of_nothing())
    spare = len(rooms) - MESSAGE
    for branch in range(root, -1, -1):
        node = nodes[branch]
        if node.left != NO_BRANCH:
            messages.store_matrix(work.matrix, 0, spectrum, lengths[branch])
            matrix = messages.matrix_at(work.matrix, 0)
            for first in range(0, patterns, WIDTH):
                left, right = room_of(work, node.left, first), room_of(work, node.right, first)
                above = messages.load(rooms, room_of(work, branch, first) + ABOVE)
                messages.store(rooms, spare, messages.passed(matrix, above))
                messages.store(rooms, left + ABOVE, messages.joined(rooms, spare, right + UP))
                messages.store(rooms, right + ABOVE, messages.joined(rooms, spare, left + UP))


@inlined
def store_terms(work: Passes, first: int, spectrum: Record, above: messages.Message, below: messages.Message) -> None:
    """For sixteen patterns, what `store_relatedness` needs of the two ends of an edge."""
    frequencies = messages.row_at(spectrum.frequencies, 0)
    inverse = 1.0 / (messages.dot(frequencies, above) * messages.dot(frequencies, below))
    lanes.store(work.terms, first, messages.dot(frequencies, messages.product(above, below)) * inverse)
    for term in range(3):
        axis = messages.row_at(spectrum.axes[term], 0)
        value = messages.dot(axis, above) * messages.dot(axis, below) * inverse
        lanes.store(work.terms, (term + 1) * WINDOW + first, value)


@compiled
def store_branch_terms(work: Passes, branch: int, spectrum: Record) -> None:
    for first in range(0, work.patterns[0], WIDTH):
        room = room_of(work, branch, first)
        above, below = messages.load(work.rooms, room + ABOVE), messages.load(work.rooms, room + BELOW)
        store_terms(work, first, spectrum, above, below)


@inlined
def decays_of(spectrum: Record, lengths: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    rates = spectrum.eigenvalues
    return lanes.expm1(lengths * rates[0]), lanes.expm1(lengths * rates[1]), lanes.expm1(lengths * rates[2])


@inlined
def store_relatedness(work: Passes, decays: tuple[Lanes, Lanes, Lanes]) -> None:
    """As `values`: the log-likelihood at each lane's length of the edge, less that if the edge were endless."""
    terms, step = work.terms, np.uint64(WINDOW)
    for pattern in range(work.patterns[0]):
        at = np.uint64(pattern)
        ratio = decays[0] * terms[at + step] + terms[at] + decays[1] * terms[at + step + step]
        ratio = ratio + decays[2] * terms[at + step + step + step]
        lanes.store(work.values, pattern * WIDTH, lanes.log(lanes.maximum(ratio, SMALLEST_PROBABILITY)))


@inlined
def largest_lane(work: Passes, values: Lanes) -> tuple[int, float]:
    lanes.store(work.matrix, 0, values)
    best = 0
    for lane in range(WIDTH):
        best = lane if work.matrix[lane] > work.matrix[best] else best
    return best, work.matrix[best]
