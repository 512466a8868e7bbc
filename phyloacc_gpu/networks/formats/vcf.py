"""Markers in VCF. Only the GT field matters, and a compiled scan of it is far quicker than a library's records."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.formats.text import open_text
from phyloacc_gpu.networks.formats.rows import MAX_CELLS, require_distinct, too_large
from phyloacc_gpu.networks.genotypes import LONE_COPY, MISSING, Genotypes
from phyloacc_gpu.networks.network import plain_name

log = logging.getLogger(__name__)

_FIXED_COLUMNS = 9
_BATCH_CHARACTERS = 2**23
_BASES = frozenset("ACGTacgt")
_TAB, _NEWLINE, _COLON, _DOT, _ZERO, _NINE, _SLASH, _BAR = b"\t\n:.09/|"
_WRONG_COLUMNS, _NO_GENOTYPE, _POLYPLOID = -1, -2, -3
_FAULTS = {
    _WRONG_COLUMNS: "the samples are not as many as in the #CHROM line. Check that the file is whole",
    _NO_GENOTYPE: "a sample's GT is not like 0/1, 1 or '.'. Mend it",
    _POLYPLOID: "a sample has more than two alleles. Only haploids and diploids are supported",
}


def read_vcf(path: Path) -> Genotypes:
    """States count ALT alleles. Records that fail a filter, or are not SNPs of two alleles, are left out."""
    lines = _lines(path)
    header = next((line for _, line in lines if not line.startswith("##")), "")
    samples = [plain_name(name) for name in header.split("\t")[_FIXED_COLUMNS:]]
    if not header.startswith("#CHROM") or not samples:
        raise InputError(f"{path}: found no #CHROM line with samples, parted by tabs. Give a VCF with genotypes.")
    require_distinct(samples, path)

    skipped: Counter[str] = Counter()
    records, batches, sites = _records(lines, path, skipped), [], 0
    while first := next(records, None):
        size = _BATCH_CHARACTERS // max(len(first[2]), 100) + 1
        numbers, allowed, calls = zip(first, *itertools.islice(records, size), strict=True)
        states, highest = np.empty((len(calls), len(samples)), np.uint8), np.empty(len(calls), np.int64)
        record, fault = _scan(np.frombuffer("\n".join([*calls, ""]).encode(), np.uint8), states, highest)
        if fault:
            raise InputError(f"{path}, line {numbers[record]}: {_FAULTS[fault]}.")
        batches.append(states[highest <= allowed].T.copy())
        skipped["have an indel or a third allele"] += len(calls) - batches[-1].shape[1]
        if (sites := sites + batches[-1].shape[1]) * len(samples) > MAX_CELLS:
            raise too_large(path)
    reasons = ", and ".join(f"{count:,} {reason}" for reason, count in skipped.items() if count)
    if not sites:
        raise InputError(f"{path}: found no SNPs. " + (f"Of its records, {reasons}." if reasons else "Check the file."))
    if reasons:
        log.warning("%s: these records are left out: %s.", path, reasons)
    return Genotypes(tuple(samples), np.concatenate(batches, axis=1))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if text := line.strip():
                yield number, text


def _records(lines: Iterator[tuple[int, str]], path: Path, skipped: Counter[str]) -> Iterator[tuple[int, int, str]]:
    """The line's number, the highest allele that a SNP's calls may use, and the samples' columns."""
    for number, line in lines:
        fields = line.split("\t", _FIXED_COLUMNS)
        if len(fields) <= _FIXED_COLUMNS or line[0] == "#":
            raise InputError(
                f"{path}, line {number}: expected a record of {_FIXED_COLUMNS} columns and the samples, parted by "
                "tabs. Check that the file is whole, and has one header."
            )
        _, _, _, reference, alternatives, _, filters, notes, layout, calls = fields
        if filters != "PASS" and filters != ".":
            skipped["fail a FILTER"] += 1
        elif reference not in _BASES:
            skipped["have an indel or a third allele"] += 1
        elif layout[:3] not in ("GT", "GT:"):
            raise InputError(f"{path}, line {number}: FORMAT does not start with GT. Call genotypes first.")
        elif alternatives in ("<NON_REF>", "<*>", ".") and ";END=" in f";{notes}":
            raise InputError(
                f"{path}, line {number}: this is a gVCF, whose records stand for blocks of sites. Give a VCF with a "
                "record for each site, or for each SNP."
            )
        else:
            yield number, int(alternatives.partition(",")[0] in _BASES), calls


@entry_point
def _scan(text: NDArray[np.uint8], states: NDArray[np.uint8], highest: NDArray[np.int64]) -> tuple[int, int]:
    """Fill each record's states and its highest allele. Returns the record and the kind of the first fault, if any."""
    place = 0
    for record in range(len(states)):
        highest[record] = 0
        for sample in range(states.shape[1]):
            copies, ones, is_missing = 0, 0, False
            while True:
                if text[place] == _DOT:
                    is_missing = True
                    place += 1
                elif not _ZERO <= text[place] <= _NINE:
                    return record, _NO_GENOTYPE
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
                return record, _NO_GENOTYPE
            if copies > 2:
                return record, _POLYPLOID
            states[record, sample] = MISSING if is_missing else ones if copies == 2 else LONE_COPY + ones
            while text[place] != _TAB and text[place] != _NEWLINE:
                place += 1
            if (text[place] == _NEWLINE) != (sample == states.shape[1] - 1):
                return record, _WRONG_COLUMNS
            place += 1
    return 0, 0
