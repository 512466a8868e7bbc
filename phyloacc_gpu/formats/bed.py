"""Loci as ranges of alignment columns, in BED format: counted from 0, and without the end."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.text import read_text


class Region(NamedTuple):
    name: str
    start: int
    end: int


def read_bed(path: Path, columns: int) -> list[Region]:
    rows: list[tuple[str, int, int, str]] = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        fields = [field.strip() for field in line.split("\t")] if line.count("\t") >= 2 else line.split()
        if not any(fields) or fields[0].startswith("#") or line.split()[0] in ("track", "browser"):
            continue
        if len(fields) < 3 or not (fields[1].isdecimal() and fields[2].isdecimal()):
            if not rows and len(fields) >= 3 and "start" in fields[1].lower():
                continue
            raise InputError(
                f"{path}, line {number}: expected a name, a start and an end, parted by tabs, with the start and the "
                f"end as whole numbers. Found '{line[:80]}'."
            )
        start, end = int(fields[1]), int(fields[2])
        if not start <= end <= columns:
            raise InputError(
                f"{path}, line {number}: the range {start}-{end} does not run forwards inside the alignment's "
                f"{columns:,} columns. Give alignment columns, counted from 0 and without the end."
            )
        rows.append((fields[0], start, end, fields[3] if len(fields) > 3 and fields[3] != "." else ""))
    if not rows:
        raise InputError(f"{path}: found no loci. Give a line for each: a name, a start and an end.")

    # PhyloAcc's interface names a locus in column 4, and its binaries in column 1.
    names = [row[3] or row[0] for row in rows]
    if len(set(names)) < len(rows) == len({row[0] for row in rows}) and all(map(_is_number, names)):
        names = [row[0] for row in rows]
    uses = Counter(names)
    regions = [
        Region(name if uses[name] == 1 else f"{name}:{start}-{end}", start, end)
        for name, (_, start, end, _) in zip(names, rows, strict=True)
    ]
    name, count = Counter(region.name for region in regions).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: the locus {name} is listed {count} times. Keep one line, or give each its own name.")
    return regions


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def write_bed(path: Path, regions: Iterable[Region]) -> None:
    path.write_text("".join(f"{name}\t{start}\t{end}\t{name}\n" for name, start, end in regions), encoding="utf-8")
