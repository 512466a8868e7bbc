"""Alignments in FASTA format, plain or gzipped."""

import contextlib
import os
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.text import open_text
from phyloacc_gpu.model.locus import GAP, INVALID, LOWER_CASE, MISSING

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


def read_sequences(path: Path, tips: Container[str]) -> Iterator[tuple[str, bytes]]:
    """The name and the codes of each sequence. Those of the `tips` are checked, and the others come empty."""
    found: set[str] = set()
    first, columns, is_empty = "", 0, True
    for header, text in _records(path):
        is_empty = False
        name = header if header in tips else _name(header, tips)
        if name not in tips:
            yield name, b""
            continue
        codes = text.encode().translate(ENCODING, delete=b"\t")
        del text  # a sequence may be hundreds of megabytes long
        if name in found:
            message = f"{path}: there are two sequences named {name}. Keep one for each species."
            raise AlignmentError("duplicate_species", message)
        if not found:
            first, columns = name, len(codes)
        if len(codes) != columns:
            raise AlignmentError(
                "unequal_lengths",
                f"{path}: {name} has {len(codes):,} columns, and {first} has {columns:,}. "
                "Give aligned sequences, all of one length.",
            )
        if codes.count(INVALID) > columns / 4:  # a stray symbol spoils one locus; many mean a file of another kind
            raise AlignmentError(
                "invalid_character",
                f"{path}: over a quarter of {name} is not DNA, from column {codes.index(INVALID) + 1:,} on. "
                "Use IUPAC codes for bases, and '-', 'N', '?' or '*' for missing data.",
            )
        found.add(name)
        yield name, codes
        del codes
    if is_empty:
        message = f"{path}: found no sequences. Give a FASTA file, in which each starts with a '>name' line."
        raise AlignmentError("no_data", message)


def has_data(codes: bytes) -> bool:
    return codes.count(MISSING) + codes.count(GAP) < len(codes)


def _name(header: str, tips: Container[str]) -> str:
    words = header.split() or [""]
    return next((name for name in (" ".join(words), "_".join(words)) if name in tips), words[0])


def _records(path: Path) -> Iterator[tuple[str, str]]:
    with open_text(path) as file:
        yield from SimpleFastaParser(filter(None, map(str.lstrip, file)))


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
