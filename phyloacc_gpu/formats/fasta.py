"""Alignments in FASTA format, plain or gzipped."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser
from numpy.typing import NDArray
from xopen import xopen

from phyloacc_gpu.errors import InputError, nearest
from phyloacc_gpu.model.locus import INVALID, MISSING

log = logging.getLogger(__name__)

_SYMBOLS = b"?ACMGRSVTWYHKDB-"
"""IUPAC codes, in the order of their bit sets."""

_BITS = {symbol: bits for bits, symbol in enumerate(_SYMBOLS)} | dict.fromkeys(b"NX?*", MISSING) | {ord("U"): 8}
_ENCODING = bytes(_BITS.get(bytes([byte]).upper()[0], INVALID) for byte in range(256))


def read_alignment(path: Path, species: Sequence[str]) -> NDArray[np.uint8]:
    """A row of base sets per species. A species that the file lacks is all missing data."""
    row_of = {name: row for row, name in enumerate(species)}
    alignment = np.empty((len(species), 0), np.uint8)
    found: list[str] = []
    strangers: list[str] = []
    for header, text in _records(path):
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
    try:
        with xopen(path, encoding="utf-8-sig", threads=0) as file:
            for header, text in SimpleFastaParser(file):
                yield header.strip(), text
    except Exception as error:  # each decompressor has an exception class of its own
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole, and UTF-8 text.") from error


def write_alignment(path: Path, species: Sequence[str], alignment: NDArray[np.uint8]) -> None:
    with path.open("wb") as file:
        for name, bases in zip(species, alignment, strict=True):
            file.write(b">%s\n%s\n" % (name.encode(), bases.tobytes().translate(_SYMBOLS.ljust(256))))
