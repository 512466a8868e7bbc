"""Alignments in FASTA format, plain or gzipped."""

import contextlib
import logging
import os
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError, nearest
from phyloacc_gpu.formats.text import open_text
from phyloacc_gpu.model.locus import GAP, INVALID, LOWER_CASE, MISSING

log = logging.getLogger(__name__)

_BUFFERED_BASES = 2**24
_SYMBOLS = b"?ACMGRSVTWYHKDB-"
"""IUPAC codes, in the order of their bit sets."""

_BITS = {symbol: bits for bits, symbol in enumerate(_SYMBOLS)} | dict.fromkeys(b"NX?*", MISSING) | {ord("U"): 8}
_ENCODING = bytes(_BITS.get(bytes([byte]).upper()[0], INVALID) for byte in range(256))
ENCODING = bytes(
    GAP if byte == ord("-") else _ENCODING[byte] | LOWER_CASE * (byte in b"acgturykmswbdhv") for byte in range(256)
)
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


def _name(header: str, tips: Container[str]) -> str:
    words = header.split() or [""]
    return next((name for name in (" ".join(words), "_".join(words)) if name in tips), words[0])


def read_alignment(path: Path, species: Sequence[str]) -> NDArray[np.uint8]:
    """A row of base sets per species. A species that the file lacks is all missing data."""
    row_of = {name: row for row, name in enumerate(species)}
    alignment = np.empty((len(species), 0), np.uint8)
    found: list[str] = []
    strangers: list[str] = []
    for header, text in _records(path):
        header = header.strip()
        name = header if header in row_of else next(iter(header.split()), "")
        if name not in row_of:
            strangers.append(header)
            continue
        bases = np.frombuffer(text.encode().translate(_ENCODING, delete=b" \t"), np.uint8)
        if name in found:
            raise InputError(f"{path}: there are two sequences named {name}. Keep one for each species.")
        if not found:
            alignment = np.full((len(species), len(bases)), MISSING, np.uint8)
        if len(bases) != alignment.shape[1]:
            raise InputError(
                f"{path}: {name} has {len(bases):,} columns, and {found[0]} has {alignment.shape[1]:,}. "
                "Give aligned sequences, all of one length."
            )
        alignment[row_of[name]] = bases
        found.append(name)

    if not found and not strangers:
        raise InputError(f"{path}: found no sequences. Give a FASTA file, in which each starts with a '>name' line.")
    if not found:
        raise InputError(
            f"{path}: no sequence is named like a tip of the model's tree. The tips nearest to "
            f"'{strangers[0][:80]}' are {nearest(strangers[0][:80], species)}. Use the same names in both files."
        )
    for names, problem in (
        (strangers, "sequences are not in the tree, and are left out"),
        ([name for name in species if name not in found], "species of the tree have no sequence, and count as missing"),
    ):
        if names:
            log.warning("%s: %d %s: %s", path, len(names), problem, ", ".join(names[:10]) + ", ..." * (len(names) > 10))
    return alignment


def _records(path: Path) -> Iterator[tuple[str, str]]:
    with open_text(path) as file:
        yield from SimpleFastaParser(file)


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
