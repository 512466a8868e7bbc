"""Text for the hundreds of millions of numbers in a genome's exported tables, which Python would take minutes over."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.formats.newick import quoted

Bytes = NDArray[np.uint8]

_THOUSANDTHS = np.array([b"\t%.3f" % (step / 1000) for step in range(1001)])
_DECIMALS = 7
_LENGTH_BYTES = _DECIMALS + 20
_OPEN, _CLOSE, _COMMA, _COLON, _POINT, _ZERO, _SEMICOLON = b"(),:.0;"


def probability_cells(values: NDArray[np.float32]) -> NDArray[np.bytes_]:
    """Each with three decimals, after a tab."""
    return _THOUSANDTHS.take((values * 1000 + 0.5).astype(np.int16))


def newick_texts(parents: NDArray[Any], lengths: NDArray[Any], names: Sequence[str]) -> list[bytes]:
    """A tree per row, with its nodes in any order. The first nodes take `names`, and the root's parent is -1."""
    labels = [quoted(name).encode() for name in names]
    label_ends = np.cumsum([0, *map(len, labels), *[0] * (parents.shape[1] - len(labels))])
    text = np.empty(len(parents) * (label_ends[-1] + parents.shape[1] * _LENGTH_BYTES), np.uint8)
    ends = _write_trees(
        np.ascontiguousarray(parents, np.int16),
        np.ascontiguousarray(lengths, np.float32),
        np.frombuffer(b"".join(labels), np.uint8),
        label_ends,
        text,
    ).tolist()
    return [text.data[ends[tree] : ends[tree + 1]].tobytes() for tree in range(len(parents))]


@entry_point
def _write_trees(
    parents: NDArray[np.int16], lengths: NDArray[np.float32], labels: Bytes, label_ends: NDArray[np.int64], text: Bytes
) -> NDArray[np.int64]:
    trees, nodes = parents.shape
    ends, first_child, sibling = np.zeros(trees + 1, np.int64), np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    end = 0
    for tree in range(trees):
        first_child[:] = -1
        root = 0
        for node in range(nodes - 1, -1, -1):
            parent = parents[tree, node]
            if parent < 0:
                root = node
            else:
                sibling[node], first_child[parent] = first_child[parent], node
        node, is_descending = root, True
        while True:
            while is_descending and first_child[node] >= 0:
                text[end], end, node = _OPEN, end + 1, first_child[node]
            for index in range(label_ends[node], label_ends[node + 1]):
                text[end], end = labels[index], end + 1
            if node == root:
                break
            units = int(lengths[tree, node] * 10.0**_DECIMALS + 0.5)
            whole_digits = 1
            while units >= 10 ** (_DECIMALS + whole_digits):
                whole_digits += 1
            text[end] = _COLON
            point, end = end + 1 + whole_digits, end + 2 + whole_digits + _DECIMALS
            for index in range(end - 1, point, -1):
                text[index], units = _ZERO + units % 10, units // 10
            text[point] = _POINT
            for index in range(point - 1, point - 1 - whole_digits, -1):
                text[index], units = _ZERO + units % 10, units // 10
            is_descending = sibling[node] >= 0
            text[end], end = _COMMA if is_descending else _CLOSE, end + 1
            node = sibling[node] if is_descending else parents[tree, node]
        text[end], end = _SEMICOLON, end + 1
        ends[tree + 1] = end
    return ends
