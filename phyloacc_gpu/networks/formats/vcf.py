"""Markers in VCF. Few fields matter, and a compiled scan of them is far quicker than a library's records."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.formats.text import open_text
from phyloacc_gpu.networks.formats.rows import MAX_CELLS, require_distinct, too_large
from phyloacc_gpu.networks.genotypes import LONE_COPY, MISSING, Genotypes
from phyloacc_gpu.networks.markers import POSITION_BITS
from phyloacc_gpu.networks.network import plain_name

log = logging.getLogger(__name__)

_FIXED_COLUMNS = 9
_BATCH_CHARACTERS = 2**23
_NO_FIELD = -1
_TAB, _NEWLINE, _COLON, _DOT, _ZERO, _NINE, _SLASH, _BAR, _COMMA = b"\t\n:.09/|,"
_WRONG_COLUMNS, _NO_GENOTYPE, _POLYPLOID = -1, -2, -3
_FAULTS = {
    _WRONG_COLUMNS: "the samples are not as many as in the #CHROM line. Check that the file is whole",
    _NO_GENOTYPE: "a sample's GT is not like 0/1, 1 or '.'. Mend it",
    _POLYPLOID: "a sample has more than two alleles. Only haploids and diploids are supported",
}

_Record = tuple[int, int, int, int, int, str]
"""The line, the place, the highest allele allowed, a sample's fields of depth and of quality, and the calls.

A named tuple would be slower to make than all the calls of a few samples are to read.
"""


def read_vcf(path: Path) -> Genotypes:
    """States count ALT alleles. Records that fail a filter, or lack two alleles of one length, are left out."""
    lines = _lines(path)
    header = next((line for _, line in lines if not line.startswith("##")), "")
    samples = [plain_name(name) for name in header.split("\t")[_FIXED_COLUMNS:]]
    if not header.startswith("#CHROM") or not samples:
        raise InputError(f"{path}: found no #CHROM line with samples, parted by tabs. Give a VCF with genotypes.")
    require_distinct(samples, path)

    skipped: Counter[str] = Counter()
    records, batches, places, sites, no_calls = _records(lines, path, skipped), [], [], 0, 0
    while first := next(records, None):
        size = _BATCH_CHARACTERS // max(len(first[-1]), 100) + 1
        numbers, own_places, allowed, depths, qualities, calls = zip(
            first, *itertools.islice(records, size), strict=True
        )
        states, highest = np.empty((len(calls), len(samples)), np.uint8), np.empty(len(calls), np.int64)
        text = np.frombuffer("\n".join([*calls, ""]).encode(), np.uint8)
        record, fault, empty = _scan(text, np.array(depths), np.array(qualities), states, highest)
        if fault:
            raise InputError(f"{path}, line {numbers[record]}: {_FAULTS[fault]}.")
        is_kept, no_calls = highest <= allowed, no_calls + empty
        batches.append(states[is_kept].T.copy())
        places.append(np.array(own_places)[is_kept])
        skipped["have an indel or a third allele"] += len(calls) - batches[-1].shape[1]
        if (sites := sites + batches[-1].shape[1]) * len(samples) > MAX_CELLS:
            raise too_large(path)
    reasons = ", and ".join(f"{count:,} {reason}" for reason, count in skipped.items() if count)
    if not sites:
        raise InputError(f"{path}: found no SNPs. " + (f"Of its records, {reasons}." if reasons else "Check the file."))
    if reasons:
        log.warning("%s: these records are left out: %s.", path, reasons)
    if no_calls:
        log.warning(
            "%s: %s calls rest on no reads, or are REF with GQ=0, so they count as missing.", path, f"{no_calls:,}"
        )
    return Genotypes(tuple(samples), np.concatenate(batches, axis=1), np.concatenate(places))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if text := line.strip():
                yield number, text


def _records(lines: Iterator[tuple[int, str]], path: Path, skipped: Counter[str]) -> Iterator[_Record]:
    contigs: dict[str, int] = {}
    for number, line in lines:
        fields = line.split("\t", _FIXED_COLUMNS)
        if len(fields) <= _FIXED_COLUMNS or line[0] == "#":
            raise InputError(
                f"{path}, line {number}: expected a record of {_FIXED_COLUMNS} columns and the samples, parted by "
                "tabs. Check that the file is whole, and has one header."
            )
        contig, position, _, reference, alternatives, _, filters, notes, layout, calls = fields
        if filters != "PASS" and filters != ".":
            skipped["fail a FILTER"] += 1
        elif (allowed := _highest_allele(reference, alternatives)) is None:
            skipped["have an indel or a third allele"] += 1
        elif layout[:3] not in ("GT", "GT:"):
            raise InputError(f"{path}, line {number}: FORMAT does not start with GT. Call genotypes first.")
        elif alternatives in ("<NON_REF>", "<*>", ".") and ";END=" in f";{notes}":
            raise InputError(
                f"{path}, line {number}: this is a gVCF, whose records stand for blocks of sites. Give a VCF with a "
                "record for each site, or for each SNP."
            )
        elif not position.isdecimal() or len(position) > 11:
            raise InputError(f"{path}, line {number}: POS is '{position[:20]}'. Give a whole number.")
        else:
            place = contigs.setdefault(contig, len(contigs)) << POSITION_BITS | int(position)
            depth, quality = _evidence_fields(layout)
            yield number, place, allowed, depth, quality, calls


@functools.lru_cache(maxsize=1024)
def _highest_allele(reference: str, alternatives: str) -> int | None:
    """Two alleles of one length make a marker: bases, haplotypes, or the 0 and 1 that simulators write."""
    first = alternatives.partition(",")[0]
    if not reference.isalnum() or reference in ("N", "n"):
        return None
    if len(first) == len(reference) and first.isalnum() and first not in ("N", "n"):
        return 1
    return 0 if len(reference) == 1 else None


@functools.lru_cache(maxsize=64)
def _evidence_fields(layout: str) -> tuple[int, int]:
    """Of the depth and of the quality. GATK and GLnexus can write a sample without reads as 0/0."""
    field_of = {key: field for field, key in enumerate(layout.split(":"))}
    return field_of.get("DP", field_of.get("AD", _NO_FIELD)), field_of.get("GQ", _NO_FIELD)


@compiled
def _is_zero(text: NDArray[np.uint8], place: int) -> bool:
    """Whether the field that starts here holds only zeros."""
    end = place
    while text[end] == _ZERO or text[end] == _COMMA:
        end += 1
    return end > place and (text[end] == _COLON or text[end] == _TAB or text[end] == _NEWLINE)


@entry_point
def _scan(
    text: NDArray[np.uint8],
    depths: NDArray[np.int64],
    qualities: NDArray[np.int64],
    states: NDArray[np.uint8],
    highest: NDArray[np.int64],
) -> tuple[int, int, int]:
    """Fill each record's states and its highest allele.

    Returns the record and the kind of the first fault, if any, and how many calls had no evidence.
    """
    place = no_calls = 0
    for record in range(len(states)):
        highest[record] = 0
        for sample in range(states.shape[1]):
            copies, ones, is_missing = 0, 0, False
            while True:
                if text[place] == _DOT:
                    is_missing = True
                    place += 1
                elif not _ZERO <= text[place] <= _NINE:
                    return record, _NO_GENOTYPE, 0
                else:
                    allele = 0
                    while _ZERO <= text[place] <= _NINE:
                        allele = min(10 * allele + text[place] - _ZERO, 1000)
                        place += 1
                    highest[record], ones = max(highest[record], allele), ones + allele
                copies += 1
                if text[place] != _SLASH and text[place] != _BAR:
                    break
                place += 1
            if text[place] != _COLON and text[place] != _TAB and text[place] != _NEWLINE:
                return record, _NO_GENOTYPE, 0
            if copies > 2:
                return record, _POLYPLOID, 0
            field = 0
            while text[place] != _TAB and text[place] != _NEWLINE:
                place += 1
                if text[place - 1] == _COLON:
                    field += 1
                    tells = field == depths[record] or (field == qualities[record] and ones == 0)
                    if tells and not is_missing and _is_zero(text, place):
                        is_missing, no_calls = True, no_calls + 1
            states[record, sample] = MISSING if is_missing else ones if copies == 2 else LONE_COPY + ones
            if (text[place] == _NEWLINE) != (sample == states.shape[1] - 1):
                return record, _WRONG_COLUMNS, 0
            place += 1
    return 0, 0, no_calls
