"""The steps that give each triple's allele counts from the root's, shared between triples.

A state says how many lineages are at each of a few places. Its tensor has an axis per place, lowest place first, and
holds the probability of one labelled sample with that many ones at each. The lowest place always moves up next, so
states recur, within a triple and between triples, and each is computed once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import compiled, entry_point, inlined
from phyloacc_gpu.networks.network import NONE

Longs = NDArray[np.int64]
PLACES = 3
"""Per node: its foot, if it is a reticulation, and then its two edges."""
CLIMB, SPLIT, SPREAD, SETTLE = range(4)
"""Up an edge; into the edges of a reticulation, in two ways; or into a population that is at equilibrium.

A split has a state for each way to share n lineages, with n^3 / 6 entries in all. A spread has one state, in which both
edges hold n lineages, some of them to spare: n^2 entries, but more lineages from there on.
"""
_FEWEST_TO_SPREAD = 3
KIND, PLACE, LINEAGES, TARGET, SOURCE, BEFORE, PARTNERS, AFTER = range(8)
"""A step's columns. A climb meets PARTNERS lineages, whose axis has BEFORE and AFTER entries on its two sides. A split
sends PARTNERS lineages into the first edge."""
_MOST_LINEAGES = 1 << 10


class TensorPlan(NamedTuple):
    """`steps` are in order, `tensors` is where each triple's begins, and `size` counts all entries."""

    steps: Longs
    tensors: Longs
    size: int


def most_lineages(copies: Longs) -> int:
    """In any state. Spreads stop here, since stacked ones would double the lineages again and again."""
    return 2 * int(np.sort(copies)[-3:].sum())


def make_plan(
    parents: NDArray[np.int32],
    settled: NDArray[np.bool_],
    copies: Longs,
    triples: NDArray[np.int32],
    room: int,
    limit: int,
) -> TensorPlan:
    """Takes triples until `room` entries are used. Past `limit` it gives up, and the plan is of no use."""
    steps, tensors, size = _plan(parents, settled, copies, most_lineages(copies), triples, room, limit)
    steps = steps.reshape(-1, 8)
    # Highest place first, and steps that share a matrix together.
    choices = np.where(steps[:, KIND] == SPLIT, steps[:, PARTNERS], 0)
    keys = choices, (SETTLE + 1) * steps[:, LINEAGES] + steps[:, KIND], -steps[:, PLACE]
    return TensorPlan(steps.take(np.lexsort(np.array(keys, np.int16)), axis=0), tensors, size)


@inlined
def _place_of(parents: NDArray[np.int32], node: int) -> int:
    return PLACES * node + (parents[node, 1] == NONE)


@compiled
def _key(state: Longs) -> np.uint64:
    """A 64-bit hash stands for the state. Among a plan's states, a collision has a chance under 1e-8."""
    key = np.uint64(0x9E3779B97F4A7C15)
    for entry in state:
        key = (key ^ np.uint64(entry)) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        key ^= key >> np.uint64(32)
    return key


@compiled
def _entries(state: Longs) -> int:
    size = 1
    for entry in state:
        size *= entry % _MOST_LINEAGES + 1
    return size


@compiled
def _add_lineages(state: Longs, size: int, place: int, lineages: int) -> tuple[int, int]:
    """Keeps the first `size` places in order. Returns their new number, and the rank of `place`."""
    rank = 0
    while rank < size and state[rank] // _MOST_LINEAGES < place:
        rank += 1
    if rank < size and state[rank] // _MOST_LINEAGES == place:
        state[rank] += lineages
        return size, rank
    if lineages == 0:
        return size, rank
    for later in range(size, rank, -1):
        state[later] = state[later - 1]
    state[rank] = place * _MOST_LINEAGES + lineages
    return size + 1, rank


@entry_point
def _plan(
    parents: NDArray[np.int32],
    settled: NDArray[np.bool_],
    copies: Longs,
    most: int,
    triples: NDArray[np.int32],
    room: int,
    limit: int,
) -> tuple[Longs, Longs, int]:
    known = {np.uint64(0): 0}
    steps, tensors = [0][:0], [0][:0]
    waiting = [0][:0]  # for each state: its entries, their number, and where its tensor begins
    state, above, total = np.empty(PLACES * len(parents), np.int64), np.empty(PLACES * len(parents), np.int64), 0
    for triple in triples:
        if total > room:
            break
        tensors.append(total)
        for leaf in triple:
            waiting.append(_place_of(parents, leaf) * _MOST_LINEAGES + copies[leaf])
        waiting.append(3)
        waiting.append(total)
        total += (copies[triple[0]] + 1) * (copies[triple[1]] + 1) * (copies[triple[2]] + 1)
        while waiting and total <= limit:
            target, size = waiting.pop(), waiting.pop()
            held = 0
            for rank in range(size - 1, -1, -1):
                state[rank] = waiting.pop()
                held += state[rank] % _MOST_LINEAGES
            place, lineages = divmod(state[0], _MOST_LINEAGES)
            node, column = divmod(place, PLACES)
            kind = SETTLE if size == 1 and settled[node] else CLIMB if column else SPLIT
            if kind == SPLIT and _FEWEST_TO_SPREAD <= lineages <= most - held:
                kind = SPREAD
            for choice in range(lineages + 1 if kind == SPLIT else 1):
                source, before, partners, after, count = 0, 1, choice, 1, size - 1
                for rank in range(count):
                    above[rank] = state[rank + 1]
                if kind in (SPLIT, SPREAD):
                    after = _entries(above[:count])
                    count = _add_lineages(above, count, place + 1, choice if kind == SPLIT else lineages)[0]
                    count = _add_lineages(above, count, place + 2, lineages - choice)[0]
                elif kind == CLIMB:
                    count, rank = _add_lineages(above, count, _place_of(parents, parents[node, column - 1]), lineages)
                    before, after = _entries(above[:rank]), _entries(above[rank + 1 : count])
                    partners = above[rank] % _MOST_LINEAGES - lineages
                if kind != SETTLE:
                    source = known.setdefault(_key(above[:count]), total)
                    if source == total:
                        total += _entries(above[:count])
                        for rank in range(count):
                            waiting.append(above[rank])
                        waiting.append(count)
                        waiting.append(source)
                for value in (kind, place, lineages, target, source, before, partners, after):
                    steps.append(value)
    return np.array(steps), np.array(tensors), total
