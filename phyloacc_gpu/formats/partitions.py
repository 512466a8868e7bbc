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
from phyloacc_gpu.formats.text import read_lines

_CHARSET = re.compile(r"(?:^|;)\s*charset\s+(?:\*\s*)?([^=;]+?)\s*=\s*([^;]*)", re.IGNORECASE)
_PARTITION = re.compile(r"(?:[^=]*,)?\s*([^=,]+?)\s*=\s*(\d[^;]*);?")
_RANGE = re.compile(r"(\d{1,15})(?:\s*-\s*(\d{1,15}))?")
_SETTING = re.compile(r"\[.*\]|\w+\s*=\s*[^\d\s].*;")
_COMMENT = re.compile(r"\[[^][]*\]")
_LINES_TO_TELL = 20


def is_partitions(path: Path) -> bool:
    lines = (line[:1000] for _, line in itertools.islice(read_lines(path), _LINES_TO_TELL))
    first = next((line for line in lines if not _SETTING.fullmatch(line)), "")
    return bool(re.match(r"(?i:begin|charset)\s(?!\s*\d+\s+\d)|[^=]*=\s*\d+\s*-\s*\d", first))


def has_charsets(path: Path) -> bool:
    return any(_CHARSET.search(line) for _, line in read_lines(path))


def read_partitions(path: Path) -> Iterator[tuple[str, int, int, int]]:
    """The name, start, end and line of each, counted as in BED."""
    is_nexus = has_charsets(path)
    for number, line in read_lines(path):
        if is_nexus:
            found = _CHARSET.findall(_COMMENT.sub("", line))
        elif partition := _PARTITION.fullmatch(line):
            found = [partition.groups()]
        elif _SETTING.fullmatch(line):
            continue
        else:
            raise InputError(f"{path}, line {number}: expected a partition such as 'gene = 1-60'. Found '{line[:80]}'.")
        for name, columns in found:
            edges = _RANGE.fullmatch(columns.strip())
            if not edges or not 1 <= int(edges[1]) <= int(edges[2] or edges[1]):
                raise InputError(
                    f"{path}, line {number}: {name} has the columns '{columns[:80]}'. A locus is one unbroken range, "
                    "counted from 1, such as 1-60. Codon positions and lists of ranges cannot be loci."
                )
            yield name.strip("'\""), int(edges[1]) - 1, int(edges[2] or edges[1]), number
