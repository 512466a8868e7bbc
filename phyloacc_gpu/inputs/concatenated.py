"""One FASTA file, whose loci are ranges of its columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.fasta import has_data, read_pieces
from phyloacc_gpu.formats.text import compact, plain_name
from phyloacc_gpu.inputs.catalogue import without_coordinates
from phyloacc_gpu.inputs.packed import CODES, Index


def pack_concatenated(path: Path, bed: Path | None, tips: Sequence[str], folder: Path) -> Index:
    regions = read_regions(bed) if bed else None
    row_of = {name: row for row, name in enumerate(tips)}
    has_any: dict[str, bool] = {}
    with (folder / CODES).open("wb") as file:
        for name, codes in read_pieces(path, row_of):
            has_any[name] = has_any.get(name) or has_data(codes)
            file.write(codes)
        size = file.tell()
    rows = [row_of[name] for name in has_any if name in row_of]
    columns = size // max(len(rows), 1)
    sequences = {name: flag * (len(regions.names) if regions else 1) for name, flag in has_any.items()}

    if regions is None:
        catalogue = without_coordinates(compact([plain_name(path).stem]), np.array([columns]))
        return Index(catalogue, np.zeros(1, np.int64), rows, columns, sequences, compact([""]), compact([""]))
    if rows and regions.ends.max() > columns:
        first = np.argmax(regions.ends > columns)
        raise InputError(
            f"{bed}, line {regions.lines[first]}: the range {regions.starts[first]}-{regions.ends[first]} does not lie "
            f"inside the {columns:,} columns of {path}. With FASTA, give alignment columns, counted from 0 and "
            "without the end. Genome coordinates need a MAF."
        )
    catalogue = without_coordinates(regions.names, regions.ends - regions.starts)
    return Index(catalogue, regions.starts, rows, columns, sequences, regions.chromosomes, np.zeros_like(regions.names))
