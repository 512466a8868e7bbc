"""The named sequences of an alignment in FASTA, PHYLIP or NEXUS, as codes."""

import itertools
import re
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.fasta import codes_of, pieces_of_text
from phyloacc_gpu.formats.kinds import alignment_format
from phyloacc_gpu.formats.nexus import parse_nexus
from phyloacc_gpu.formats.phylip import parse_phylip
from phyloacc_gpu.formats.text import plain_name, read_matrix_text, with_plain_spaces
from phyloacc_gpu.model.locus import GAP, INVALID, MISSING

_MARK = re.compile(r"[.:|@/#,;(]")
_FIELD_END = re.compile(r"[\s|@]+")
_COORDINATES = re.compile(r":\d+-\d+")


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
    for (_, header), pieces in itertools.groupby(_texts(path), lambda piece: piece[0]):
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
            codes = codes_of(text)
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
        message = f"{path}: found no sequences. Give FASTA, in which each starts with '>name', or PHYLIP, NEXUS or MAF."
        raise AlignmentError("no_data", message)


def _texts(path: Path) -> Iterator[tuple[tuple[int, str], str]]:
    """Pieces, each with the number and the header of its sequence. A site that NEXUS excludes is unknown."""
    format = alignment_format(path)
    if format == "PHYLIP":
        for number, (name, symbols) in enumerate(parse_phylip(read_matrix_text(path), path)):
            yield (number, name), symbols.decode(errors="replace")
    elif format == "NEXUS":
        nexus = parse_nexus(read_matrix_text(path), path)
        for number, (name, symbols) in enumerate(nexus.rows):
            if len(symbols) == len(nexus.is_excluded):
                symbols = np.where(nexus.is_excluded, ord("?"), np.frombuffer(symbols, np.uint8)).tobytes()
            yield (number, name), symbols.decode(errors="replace")
    else:
        yield from pieces_of_text(path)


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
