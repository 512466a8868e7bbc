"""Genome alignments in MAF format, as tables of rows that point into a piece of the file.

Nearly all of a genome's blocks lie outside the elements, so no object is made for a row, and its bases are not read.
"""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import Record, entry_point, inlined
from phyloacc_gpu.formats.text import open_bytes

PIECE_BYTES = 2**22
MAX_BLOCK_BYTES = 2**28
STRANGER = -1

ROW = np.dtype(
    [
        ("line", "i8"),  # in the piece, from 0
        ("first", "i8"),  # the first row of its block
        ("source", "i8", 2),  # where its name begins and ends
        ("source_hash", "u8"),
        ("genome_hash", "u8"),  # of the name up to its first dot
        ("species", "i8"),  # the longest known name with which its own begins, or STRANGER
        ("start", "i8"),  # on the forward strand
        ("size", "i8"),
        ("total", "i8"),  # the length of its chromosome
        ("text", "i8", 2),
        ("is_reversed", "?"),
        ("has_bases", "?"),  # an 's' line; otherwise an 'e' line
    ],
    align=True,
)

_HASH_START, _HASH_FACTOR = 0xCBF29CE484222325, 0x100000001B3  # FNV-1a
_SPACE, _DOT, _ZERO, _PLUS, _MINUS, _HASH, _A, _S, _E, _I, _Q, _T = b" .0+-#aseiqt"
_FINE, _UNKNOWN_LINE, _BAD_FIELDS, _NO_BLOCK, _RAGGED = range(5)
_FAULTS = {
    _UNKNOWN_LINE: "expected a line of MAF, which starts with a, s, e, i, q or #",
    _BAD_FIELDS: "expected a name, a start, a size, a strand (+ or -), a total length and the bases",
    _NO_BLOCK: "this row is in no block, which an 'a' line begins",
    _RAGGED: "this row is not as long as the first of its block",
}


class Piece(NamedTuple):
    """Whole blocks. `lines_before` counts the file's lines before them."""

    path: Path
    lines_before: int
    data: NDArray[np.uint8]
    rows: NDArray[np.void]

    def source(self, row: int) -> str:
        return self.data[slice(*self.rows["source"][row])].tobytes().decode(errors="replace")

    def error(self, line: int, fault: str) -> InputError:
        return InputError(
            f"{self.path}, line {self.lines_before + line + 1}: {fault}. Check that the file is whole MAF."
        )


def read_maf(path: Path, species: Sequence[str]) -> Iterator[Piece]:
    hashes = np.array([_hash(name) for name in species], np.uint64)
    order = np.argsort(hashes)
    lines = 0
    for text in _whole_blocks(path):
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        rows = np.empty(min(len(ends), len(data) // 13), ROW)  # no row is shorter
        count, fault, line = _parse(data, ends, hashes[order], order, rows)
        piece = Piece(path, lines, data, rows[:count])
        if fault:
            raise piece.error(line, _FAULTS[fault])
        yield piece
        lines += len(ends)


def _hash(name: str) -> int:
    value = _HASH_START
    for byte in name.encode():
        value = (value ^ byte) * _HASH_FACTOR % 2**64
    return value


def _whole_blocks(path: Path) -> Iterator[bytes]:
    """Each piece ends in a newline, and has no other kind of line end."""
    with open_bytes(path) as file:
        rest = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while more := file.read(max(PIECE_BYTES, len(rest))):
            text = rest + more
            last_block = max(text.rfind(b"\na"), text.rfind(b"\ra") if b"\r" in text else -1) + 1
            rest = text[last_block:]
            if len(rest) > MAX_BLOCK_BYTES:
                raise InputError(
                    f"{path}: a block is over {MAX_BLOCK_BYTES >> 20} MB long. Split it into shorter ones."
                )
            yield _with_newlines(text[:last_block])
        yield _with_newlines(rest + b"\n")


def _with_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


@inlined
def _skip_spaces(data: NDArray[np.uint8], at: int, end: int) -> int:
    while at < end and data[at] <= _SPACE:
        at += 1
    return at


@inlined
def _number(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    """The number, or -1 if the field is none, and where the next field begins."""
    first, value = at, 0
    while at < end and _ZERO <= data[at] <= _ZERO + 9 and at - first < 15:
        value = 10 * value + (np.int64(data[at]) - _ZERO)  # type: ignore[assignment]
        at += 1
    return value if at > first and data[at] <= _SPACE else -1, _skip_spaces(data, at, end)


@inlined
def _known(value: np.uint64, hashes: NDArray[np.uint64], order: NDArray[np.int64], otherwise: int) -> int:
    low, high = 0, len(hashes)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if hashes[middle] < value else (low, middle)
    return order[low] if low < len(hashes) and hashes[low] == value else otherwise


@inlined
def _parse_row(
    data: NDArray[np.uint8], at: int, end: int, hashes: NDArray[np.uint64], order: NDArray[np.int64], row: Record
) -> bool:
    value, has_dot = np.uint64(_HASH_START), False
    row.source[0], row.species = at, STRANGER
    while True:
        if data[at] == _DOT or data[at] <= _SPACE:
            row.species = _known(value, hashes, order, row.species)
            if not has_dot:
                row.genome_hash, has_dot = value, True
            if data[at] != _DOT:
                break
        value = (value ^ np.uint64(data[at])) * np.uint64(_HASH_FACTOR)
        at += 1
    row.source[1], row.source_hash = at, value
    start, at = _number(data, _skip_spaces(data, at, end), end)
    size, at = _number(data, at, end)
    if at == end or (data[at] != _PLUS and data[at] != _MINUS):
        return False
    row.is_reversed = data[at] == _MINUS
    total, at = _number(data, _skip_spaces(data, at + 1, end), end)
    row.start, row.size = total - start - size if row.is_reversed else start, size
    row.total, row.text[0], row.text[1] = total, at, end
    return min(start, size, total) >= 0 and at < end


@entry_point
def _parse(
    data: NDArray[np.uint8],
    ends: NDArray[np.int64],
    hashes: NDArray[np.uint64],
    order: NDArray[np.int64],
    rows: NDArray[np.void],
) -> tuple[int, int, int]:
    """Fill `rows`. Returns how many, and the first fault with its line."""
    count, first, columns = 0, -1, -1
    for line in range(len(ends)):
        end = ends[line]
        at = _skip_spaces(data, ends[line - 1] + 1 if line else 0, end)
        while end > at and data[end - 1] <= _SPACE:
            end -= 1
        kind = data[at]
        if at == end or kind == _HASH or (kind == _T and first < 0):  # a 'track' line may come first
            continue
        if data[at + 1] > _SPACE or kind not in (_A, _S, _E, _I, _Q):
            return count, _UNKNOWN_LINE, line
        if kind == _A:
            first, columns = count, -1
        elif kind in (_S, _E):
            if first < 0:
                return count, _NO_BLOCK, line
            if count == len(rows) or not _parse_row(
                data, _skip_spaces(data, at + 1, end), end, hashes, order, rows[count]
            ):
                return count, _BAD_FIELDS, line
            row = rows[count]
            row.line, row.first, row.has_bases = line, first, kind == _S
            if row.has_bases:
                if columns >= 0 and row.text[1] - row.text[0] != columns:
                    return count, _RAGGED, line
                columns = row.text[1] - row.text[0]
            count += 1
    return count, _FINE, 0
