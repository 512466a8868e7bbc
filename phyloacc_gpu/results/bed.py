"""Some of a run's loci as BED."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.results.reader import StoredRun


def _without_spaces(names: list[str]) -> list[str]:
    """Many readers of BED split at any space. A name that has none is kept, and different names stay different."""
    taken, written = set(names), []
    for name in names:
        new = joined = "_".join(name.split())
        for number in itertools.count(2):
            if new == name or new not in taken:
                break
            new = f"{joined}_{number}"
        taken.add(new)
        written.append(new)
    return written


def write_bed_files(run: StoredRun, files: Mapping[Path, tuple[NDArray[np.bool_], NDArray[Any]]]) -> None:
    """Each file has a flag and a score for every locus. Its lines are sorted, and its scores held to 0 to 1,000."""
    chromosomes, starts, ends = (run.column(name) for name in ("chromosome", "start", "end"))
    names = np.array(_without_spaces(run.names.tolist()), object)
    if (is_unplaced := starts < 0).any():
        chromosomes[is_unplaced], starts[is_unplaced], ends[is_unplaced] = names[is_unplaced], 0, run.sites[is_unplaced]
    order = np.lexsort((ends, starts, np.unique(chromosomes.astype(str), return_inverse=True)[1]))
    for path, (flags, scores) in files.items():
        rows, points = order[flags[order]], scores.clip(0, 1000).round().astype(int)
        columns = (column[rows].tolist() for column in (chromosomes, starts, ends, names, points))
        with path.open("w", encoding="utf-8") as file:
            file.writelines("{}\t{}\t{}\t{}\t{}\n".format(*row) for row in zip(*columns, strict=True))
