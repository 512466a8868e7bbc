"""Alignments in FASTA format, plain or gzipped."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import open_text, plain_name, with_plain_spaces
from phyloacc_gpu.model.locus import GAP, INVALID, LOWER_CASE, MISSING

PIECE, _LONGEST_HEADER = 2**20, 2**16
_HEADER = re.compile(r"\n[^\S\n]*>(.*)")
_MARK = re.compile(r"[.:|@/#,;(]")
_FIELD_END = re.compile(r"[\s|@]+")
_COORDINATES = re.compile(r":\d+-\d+")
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


class AlignmentError(InputError):
    """`status` names the fault, for when it spoils only one locus of many."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def read_sequences(path: Path, tips: Container[str]) -> dict[str, bytes]:
    """The codes of each sequence, by name. Those of the `tips` are checked, and the others come empty."""
    pieces: dict[str, list[bytes]] = {}
    for name, codes in read_pieces(path, tips):
        pieces.setdefault(name, []).append(codes)
    return {name: b"".join(codes) for name, codes in pieces.items()}


def read_pieces(path: Path, tips: Container[str]) -> Iterator[tuple[str, bytes]]:
    """Like `read_sequences`, a piece at a time: a genome's sequences are hundreds of megabytes long."""
    found: dict[str, str] = {}
    stem = plain_name(path).stem
    first, columns, is_empty = "", 0, True
    for (_, header), pieces in itertools.groupby(pieces_of_text(path), lambda piece: piece[0]):
        is_empty = False
        name = header if header in tips else _name(header, stem, tips)
        if name not in tips:
            yield name, b""
            continue
        if name in found:
            headers = f" ('{found[name][:80]}' and '{header[:80]}')" * (found[name] != header)
            message = f"{path}: there are two sequences named {name}{headers}. Keep one for each species."
            raise AlignmentError("duplicate_species", message)
        length = invalid = first_invalid = 0
        for _, text in pieces:
            codes = "".join(text.split()).encode().translate(ENCODING)
            if INVALID in codes:
                first_invalid = first_invalid or length + codes.index(INVALID) + 1
                invalid += codes.count(INVALID)
            length += len(codes)
            yield name, codes
        if not found:
            first, columns = name, length
        if length != columns:
            raise AlignmentError(
                "unequal_lengths",
                f"{path}: {name} has {length:,} columns, and {first} has {columns:,}. "
                "Give aligned sequences, all of one length.",
            )
        if invalid > columns / 4:  # a stray symbol spoils one locus; many mean a file of another kind
            raise AlignmentError(
                "invalid_character",
                f"{path}: over a quarter of {name} is not DNA, from column {first_invalid:,} on. "
                "Use IUPAC codes for bases, and '-', 'N', '?' or '*' for missing data.",
            )
        found[name] = header
    if is_empty:
        message = f"{path}: found no sequences. Give a FASTA file, in which each starts with a '>name' line."
        raise AlignmentError("no_data", message)


def has_data(codes: bytes) -> bool:
    return codes.count(MISSING) + codes.count(GAP) < len(codes)


def _name(header: str, stem: str, tips: Container[str]) -> str:
    """The tip that a header names, or else a name for the stranger. `stem` is the file's name."""
    words = with_plain_spaces(header).split() or [""]
    if tip := next((name for name in _readings(words, stem) if name in tips), None):
        return tip
    return _MARK.split(words[0])[0] if _COORDINATES.search(header) else words[0]


def _readings(words: list[str], stem: str) -> Iterator[str]:
    """From the surest on. An underscore parts only the locus's name, since Canis_lupus_dingo is not Canis_lupus."""
    yield from (" ".join(words), "_".join(words), words[0])
    for field in _FIELD_END.split(" ".join(words))[:2]:
        for text in (field, field.removeprefix(f"{stem}_"), field.removesuffix(f"_{stem}")):
            yield text
            yield from (text[: mark.start()] for mark in reversed(list(_MARK.finditer(text))))


def pieces_of_text(path: Path) -> Iterator[tuple[tuple[int, str], str]]:
    """Each with the number and the header of its sequence."""
    number, header, line_end = 0, "", "\n"
    with open_text(path) as file:
        while text := file.read(PIECE) + file.readline(_LONGEST_HEADER):
            rest, *others = _HEADER.split(line_end + text)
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
