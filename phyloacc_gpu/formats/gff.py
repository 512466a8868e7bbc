"""The lines of GFF3 and GTF files, which count from 1 and include the end."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import is_position, open_text, read_lines

_ATTRIBUTE = re.compile(r'([\w.-]+)(?:=([^;]*)|\s+"+([^"]*)"+|\s+([^;\s]+))')


class Feature(NamedTuple):
    """Counted as in BED: from 0, and without the end. `strand` is 1, -1 or 0, and `phase` is None if not given."""

    chromosome: str
    kind: str
    start: int
    end: int
    strand: int
    phase: int | None
    notes: str
    line: int

    def attributes(self) -> dict[str, str]:
        """Column 9, in either dialect."""
        return {found[1]: _value(found) for found in _ATTRIBUTE.finditer(self.notes)}

    def first_of(self, *keys: str) -> str:
        """The value of the first of these attributes that it has. A line may have twenty, so the rest are not read."""
        for key in keys:
            at = -1
            while (at := self.notes.find(key, at + 1)) >= 0:
                found = _ATTRIBUTE.match(self.notes, at)
                if found and found[1] == key and self.notes[:at].rstrip(' "')[-1:] in ("", ";"):
                    return _value(found)
        return ""


def _value(found: re.Match[str]) -> str:
    _, gff3, quoted, bare = found.groups("")
    return unquote(gff3.strip(' "')) or quoted or bare


STRANDS = {"+": 1, "-": -1, ".": 0, "?": 0}
_PHASES = {"0": 0, "1": 1, "2": 2, ".": None}


def is_gff(path: Path) -> bool:
    """By the first line of data, since the suffix is often wrong."""
    lines = (line for _, line in read_lines(path) if not is_browser_line(line))
    fields = _fields(next(lines, ""))
    return fields is not None and not (is_position(fields[1]) and is_position(fields[2]))


def is_browser_line(line: str) -> bool:
    return line.startswith(("track ", "track\t", "browser ", "browser\t"))


def read_gff(path: Path) -> Iterator[Feature]:
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            line = line.strip()
            if line.startswith(("##FASTA", ">")):
                return
            if not line or line[0] == "#" or is_browser_line(line):
                continue
            if (fields := _fields(line)) is None:
                raise InputError(
                    f"{path}, line {number}: expected the nine columns of GFF, parted by tabs. Found '{line[:80]}'."
                )
            chromosome, _, kind, first, last, _, strand, phase, notes = fields
            start, end = int(float(first)) - 1, int(float(last))
            if not 0 <= start <= end:
                raise InputError(
                    f"{path}, line {number}: found the range {first}-{last}. GFF counts from 1, with the start first."
                )
            yield Feature(chromosome, kind, start, end, STRANDS[strand], _PHASES[phase], notes, number)


def _fields(line: str) -> list[str] | None:
    fields = line.split("\t", 8)
    if len(fields) < 8:
        fields = line.split(None, 8)
    if len(fields) < 8 or fields[6] not in STRANDS or fields[7] not in _PHASES:
        return None
    return [*fields, ""][:9] if is_position(fields[3]) and is_position(fields[4]) else None
