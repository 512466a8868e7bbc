"""Ancestral sequences by Fitch parsimony, 64 variable sites to a word.

They only guide proposals. Every move is accepted or rejected on the exact likelihood.
"""

import numpy as np

from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.genealogy import list_top_down, sibling_of

BELOW, ABOVE = 0, 1
Sets = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
"""For A, C, G and T, the sites at which that base is most parsimonious."""

_EVERY_SITE = ~np.uint64(0)
_MASKS = tuple(np.uint64(int(byte * 8, 16)) for byte in ("55", "33", "0f", "01"))


@inlined
def _count(bits: np.uint64) -> int:
    """Compilers turn this idiom into one instruction."""
    bits -= (bits >> np.uint64(1)) & _MASKS[0]
    bits = (bits & _MASKS[1]) + ((bits >> np.uint64(2)) & _MASKS[1])
    return int(np.int64((((bits + (bits >> np.uint64(4))) & _MASKS[2]) * _MASKS[3]) >> np.uint64(56)))


@inlined
def _get(chain: Chain, node: int, side: int, word: int) -> Sets:
    sets = chain.bases[node, side, word]
    return sets[0], sets[1], sets[2], sets[3]


@inlined
def _put(chain: Chain, node: int, side: int, word: int, values: Sets) -> None:
    sets = chain.bases[node, side, word]
    sets[0], sets[1], sets[2], sets[3] = values


@inlined
def _disjoint(x: Sets, y: Sets) -> np.uint64:
    return ~((x[0] & y[0]) | (x[1] & y[1]) | (x[2] & y[2]) | (x[3] & y[3]))


@inlined
def _join(x: Sets, y: Sets) -> Sets:
    apart = _disjoint(x, y)
    return (
        (x[0] & y[0]) | (apart & (x[0] | y[0])),
        (x[1] & y[1]) | (apart & (x[1] | y[1])),
        (x[2] & y[2]) | (apart & (x[2] | y[2])),
        (x[3] & y[3]) | (apart & (x[3] | y[3])),
    )


@inlined
def _first(x: Sets) -> Sets:
    return x[0], x[1] & ~x[0], x[2] & ~(x[0] | x[1]), x[3] & ~(x[0] | x[1] | x[2])


@inlined
def mark_stale(chain: Chain, node: int) -> None:
    """The clade of `node` has changed, and so have those above it."""
    while node != NONE and not chain.genes[node].bases_are_stale:
        chain.genes[node].bases_are_stale = True
        node = chain.edges[node].parent


@compiled
def refresh(chain: Chain) -> None:
    """Bring the sets below each node up to date."""
    genes, node = chain.genes, chain.request.root
    while node != NONE and genes[node].bases_are_stale:
        left, right = chain.edges[node].left, chain.edges[node].right
        if genes[left].bases_are_stale:
            node = left
        elif genes[right].bases_are_stale:
            node = right
        else:
            for word in range(chain.core.words):
                _put(chain, node, BELOW, word, _join(_get(chain, left, BELOW, word), _get(chain, right, BELOW, word)))
            genes[node].bases_are_stale = False
            node = chain.edges[node].parent


@inlined
def _find_sets_above(chain: Chain, node: int) -> None:
    """Work down from the nearest ancestor whose sets are known in this regraft."""
    genes, serial = chain.genes, chain.core.regraft_serial
    depth = 0
    while node != NONE and genes[node].above_serial != serial:
        genes[node].above_serial = serial
        genes[depth].visit = node
        depth += 1
        node = chain.edges[node].parent
    for index in range(depth - 1, -1, -1):
        node = genes[index].visit
        parent = chain.edges[node].parent
        for word in range(chain.core.words):
            sets = (_EVERY_SITE, _EVERY_SITE, _EVERY_SITE, _EVERY_SITE)
            if parent != NONE:
                sets = _join(_get(chain, parent, ABOVE, word), _get(chain, sibling_of(chain, node), BELOW, word))
            _put(chain, node, ABOVE, word, sets)


@inlined
def changes_if_grafted(chain: Chain, node: int, edge: int) -> tuple[int, int, int]:
    """Substitutions on the pruned lineage, and on `edge` below and above the graft."""
    _find_sets_above(chain, edge)
    on_lineage = on_lower = on_upper = 0
    for word in range(chain.core.words):
        pruned, lower = _get(chain, node, BELOW, word), _get(chain, edge, BELOW, word)
        upper = _get(chain, edge, ABOVE, word)
        on_lineage += _count(_disjoint(pruned, _join(lower, upper)))
        on_lower += _count(_disjoint(lower, upper) & ~_disjoint(pruned, upper) & _disjoint(pruned, lower))
        on_upper += _count(_disjoint(lower, upper) & ~_disjoint(pruned, lower) & _disjoint(pruned, upper))
    return on_lineage, on_lower, on_upper


@inlined
def _time(chain: Chain, node: int) -> float:
    return chain.genes[chain.edges[node].parent].height - chain.genes[node].height


@compiled
def count_changes(chain: Chain) -> None:
    """Impute one sequence per node, kept on its ABOVE side, and count the substitutions on each edge."""
    refresh(chain)
    list_top_down(chain)
    root = chain.request.root
    for word in range(chain.core.words):
        _put(chain, root, ABOVE, word, _first(_get(chain, root, BELOW, word)))
    chain.genes[root].changes = 0
    for index in range(1, len(chain.genes)):
        node = chain.genes[index].visit
        edge = chain.edges[node]
        # Where two histories are equally parsimonious, a short edge leaves its change to the longer ones below.
        delays = edge.left != NONE and _time(chain, node) < max(_time(chain, edge.left), _time(chain, edge.right))
        changes = 0
        for word in range(chain.core.words):
            old, allowed = _get(chain, chain.edges[node].parent, ABOVE, word), _get(chain, node, BELOW, word)
            differs, new = _disjoint(old, allowed), _first(allowed)
            if delays:
                differs &= _disjoint(old, _get(chain, edge.left, BELOW, word))
                differs &= _disjoint(old, _get(chain, edge.right, BELOW, word))
            changes += _count(differs)
            imputed = (
                (old[0] & ~differs) | (new[0] & differs),
                (old[1] & ~differs) | (new[1] & differs),
                (old[2] & ~differs) | (new[2] & differs),
                (old[3] & ~differs) | (new[3] & differs),
            )
            _put(chain, node, ABOVE, word, imputed)
        chain.genes[node].changes = changes
