"""The partition files that come with a concatenated alignment. They count from 1, and include the end.

charset gene1 = 1-60;       NEXUS
DNA, gene1 = 1-60           RAxML and IQ-TREE
gene1 = 1-60                AMAS, catfasta2phyml and PartitionFinder
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import read_lines, read_matrix_text

_CHARSET = re.compile(r"\bcharset\b", re.IGNORECASE)
_PARTITION = re.compile(r"(?:[^=]*,)?\s*([^=,]+?)\s*=\s*(\d[^;]*);?")
_RANGE = re.compile(r"(\d{1,15})(?:\s*-\s*(\d{1,15}))?")
_SETTING = re.compile(r"\[.*\]|\w+\s*=\s*[^\d\s].*;")
_LINES_TO_TELL = 20


def is_partitions(path: Path) -> bool:
    lines = (line[:1000] for _, line in itertools.islice(read_lines(path), _LINES_TO_TELL))
    first = next((line for line in lines if not _SETTING.fullmatch(line)), "")
    is_bed = re.match(r"(track|browser)\s|[^=]*?[\s,;]\d+[\s,;]+\d+[\s,;]", first + " ")
    return not is_bed and bool(re.match(r"\[|(?i:begin|charset)\s|[^=]*=\s*\d+\s*-\s*\d", first))


def has_charsets(path: Path) -> bool:
    return any(_charsets(path))


def read_partitions(path: Path) -> Iterator[tuple[str, int, int, int]]:
    """The name, start, end and line of each, counted as in BED."""
    for name, columns, line in list(_charsets(path)) or _plain_partitions(path):
        edges = _RANGE.fullmatch(columns.strip())
        if not edges or not 1 <= int(edges[1]) <= int(edges[2] or edges[1]):
            raise InputError(
                f"{path}, line {line}: {name} has the columns '{columns.strip()[:80]}'. A locus is one unbroken range, "
                "counted from 1, such as 1-60. Give input.bed without codon positions or lists of ranges."
            )
        yield name.strip("'\""), int(edges[1]) - 1, int(edges[2] or edges[1]), line


def _charsets(path: Path) -> Iterator[tuple[str, str, int]]:
    from phyloacc_gpu.formats.nexus import nexus_commands  # brings in Numba, which --help must not

    text, place, line = read_matrix_text(path), 0, 1
    for command in nexus_commands(text, path):
        if command.word == "charset" and (found := _CHARSET.search(text, place)):
            place, line = found.end(), line + text.count("\n", place, found.end())
            name, _, columns = command.rest.partition("=")
            yield name.strip("* \t\n"), columns, line


def _plain_partitions(path: Path) -> Iterator[tuple[str, str, int]]:
    for number, line in read_lines(path):
        if partition := _PARTITION.fullmatch(line):
            yield partition[1], partition[2], number
        elif not _SETTING.fullmatch(line):
            raise InputError(f"{path}, line {number}: expected a partition such as 'gene = 1-60'. Found '{line[:80]}'.")
