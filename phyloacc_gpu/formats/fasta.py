"""Alignments in FASTA format, plain or gzipped."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.formats.text import open_text
from phyloacc_gpu.model.locus import GAP, INVALID, LOWER_CASE, MISSING

PIECE, _LONGEST_HEADER = 2**20, 2**16
_HEADER = re.compile(r"\n[^\S\n]*>(.*)")
_BUFFERED_BASES = 2**24
_SYMBOLS = b"?ACMGRSVTWYHKDB-"
"""IUPAC codes, in the order of their bit sets."""

_BASES = {chr(symbol): bits for bits, symbol in enumerate(_SYMBOLS) if INVALID < bits < MISSING} | {"U": 8}
_CODES = {
    **_BASES,
    **{symbol.lower(): bits | LOWER_CASE for symbol, bits in _BASES.items()},
    **dict.fromkeys("NnXx?*", MISSING),
    "-": GAP,
}
ENCODING = bytes(_CODES.get(chr(byte), INVALID) for byte in range(256))
"""The code of each byte."""
_SPACE = 255
_CODE_OR_SPACE = np.array(
    [_SPACE if byte < 128 and chr(byte).isspace() else code for byte, code in enumerate(ENCODING)], np.uint8
)


def codes_of(text: str) -> bytes:
    """Without its white space."""
    symbols = (text if text.isascii() else "".join(text.split())).encode()
    codes = np.empty(len(symbols), np.uint8)
    return codes[: _encode(np.frombuffer(symbols, np.uint8), codes)].tobytes()


@entry_point
def _encode(symbols: NDArray[np.uint8], codes: NDArray[np.uint8]) -> int:
    count = np.uint64(0)
    for symbol in symbols:
        code = codes[count] = _CODE_OR_SPACE[symbol]
        count += np.uint64(code != _SPACE)
    return int(count)


def pieces_of_text(path: Path) -> Iterator[tuple[tuple[int, str], str]]:
    """Each with the number and the header of its sequence."""
    number, header, line_end = 0, "", "\n"
    with open_text(path) as file:
        while text := file.read(PIECE) + file.readline(_LONGEST_HEADER):
            rest, *others = _HEADER.split(line_end + text) if ">" in text else [text]
            if number:
                yield (number, header), rest
            for line, bases in zip(others[::2], others[1::2], strict=True):
                number, header = number + 1, line.rstrip()
                yield (number, header), bases
            line_end = "\n" * text.endswith("\n")


def write_alignment(path: Path, species: Sequence[str], alignment: NDArray[np.uint8]) -> None:
    with writing_columns(path, species, alignment.shape[1]) as append:
        append(alignment)


@contextlib.contextmanager
def writing_columns(path: Path, species: Sequence[str], columns: int) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Gives a function that appends bases to an alignment of so many `columns`, which need not fit in memory."""
    places: list[int] = []
    waiting = [bytearray() for _ in species]

    def flush() -> None:
        for row, bases in enumerate(waiting):
            file.seek(places[row])
            places[row] += file.write(bases.translate(_SYMBOLS.ljust(256)))
            bases.clear()

    def append(block: NDArray[np.uint8]) -> None:
        for bases, more in zip(waiting, block, strict=True):
            bases += more.tobytes()
        if len(waiting) * len(waiting[0]) > _BUFFERED_BASES:
            flush()

    with path.open("wb") as file:
        for name in species:
            file.write(b">%s\n" % name.encode())
            places.append(file.tell())
            file.seek(columns, os.SEEK_CUR)
            file.write(b"\n")
        yield append
        flush()
