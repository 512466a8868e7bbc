"""A finished run's results.h5, read by column, by block of loci, or by locus."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts.masks import described
from phyloacc_gpu.artefacts.probes import blank_probes, leading_evidence
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hdf5 import RowReader
from phyloacc_gpu.common.messages import nearest_of_many
from phyloacc_gpu.model.hypotheses import M1, MODEL_NAMES
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.results.discovery import Evidence, relative_to_m0
from phyloacc_gpu.results.store import STATISTICS, Alignments, open_results, read_attribute, read_problems

RESULTS = "results.h5"
BLOCK_CELLS, BLOCK_LOCI = 2**17, 2048
"""A block holds at most so many loci times branches, and so many loci."""

Selection = slice | NDArray[np.int64]
"""A block, or ascending indices."""

ALL = slice(None)


class MaskTotals(NamedTuple):
    loci: int
    loci_by_tip: NDArray[np.int64]
    bases_by_tip: NDArray[np.int64]


def stored_attribute(out: Path, name: str) -> Any:
    """None if the folder has no results.h5 that can be read."""
    try:
        with open_results(out / RESULTS) as file:
            return read_attribute(file, name)
    except InputError:
        return None


class StoredRun:
    """`out` is the run's folder, or its results.h5. The cached columns are whole, so a run's own outputs avoid them."""

    def __init__(self, out: Path) -> None:
        path = out if out.is_file() else out / RESULTS
        if not path.exists():
            raise InputError(
                f"{out}: has no {RESULTS}. Give the out of a finished run; if it ran in shards, merge them first."
            )
        self.out, self.file = path.parent, open_results(path)
        self.problems = read_problems(self.file)
        self.species = self.problems[0].species
        self.has_targets = M1 in self.problems[0].models
        self.is_m1_m2 = self.problems[0].is_m1_m2
        self.has_masks = f"{STATISTICS}/masks" in self.file
        self.has_gene_trees = "gene_tree_parent" in self.file
        self.mode = str(self.file.attrs["mode"])
        self.loci = len(self.file["locus"])
        self._open: dict[str, RowReader] = {}

    def __enter__(self) -> "StoredRun":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def attribute(self, name: str) -> Any:
        return read_attribute(self.file, name)

    @cached_property
    def digest(self) -> str:
        """Of all that decided the numbers."""
        texts = [self.file.attrs[name] for name in ("identity", "versions", "device")]
        return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]

    def column(self, name: str, loci: Selection = ALL) -> NDArray[Any]:
        """A dataset, or a part of it. Text comes as `str`."""
        if name not in self._open:
            self._open[name] = RowReader(self.file[name])
        values = self._open[name][loci]
        if h5py.check_string_dtype(self._open[name].dtype) is None:
            return values
        texts: dict[bytes, str] = {}
        return np.array([texts.setdefault(raw, raw.decode()) for raw in values.tolist()], object)

    def statistics(self, loci: Selection) -> dict[str, NDArray[Any]]:
        return {name: self.column(f"{STATISTICS}/{name}", loci) for name in self._statistics}

    def probe(self, name: str, loci: Selection) -> NDArray[Any]:
        """A field of `Probes`. Release 0.1.0 made none."""
        if name in self.file:
            return self.column(name, loci)
        return np.asarray(getattr(blank_probes(len(self.indices(loci))), name))

    def masked(self, loci: Selection) -> NDArray[np.object_]:
        """What was masked in each locus, and why."""
        if not self.has_masks:
            return np.full(len(self.indices(loci)), "none", object)
        runs, counts = (self.column(f"{STATISTICS}/{name}", loci) for name in ("masks", "masked_runs"))
        return described(runs, counts, self.species.names)

    @cached_property
    def mask_totals(self) -> MaskTotals:
        loci, bases = np.zeros((2, len(self.species.tips)), np.int64)
        count = 0
        for part in self.blocks() if self.has_masks else ():
            masked = self.column(f"{STATISTICS}/masked_by_tip", part)
            loci, bases = loci + np.count_nonzero(masked, axis=0), bases + masked.sum(axis=0)
            count += int(masked.any(axis=1).sum())
        return MaskTotals(count, loci, bases)

    @cached_property
    def _statistics(self) -> list[str]:
        return [name for name, dataset in self.file[STATISTICS].items() if dataset.ndim == 1]

    @cached_property
    def has_coordinates(self) -> bool:
        return any((self.column("start", part) >= 0).any() for part in self.blocks())

    def fits_of(self, loci: Selection) -> Evidence:
        accelerated = self.column("origin_count_probability", loci)[:, :, 1:].sum(axis=2, dtype=float)
        off_target = self.column("off_target_probability", loci).astype(float)
        log_bf, (alone, both) = self.column("log_bf", loci), self.probe("log_bf_gbgc", loci).T
        converted = np.column_stack([alone, both - leading_evidence(log_bf)])
        return Evidence(relative_to_m0(log_bf), accelerated, off_target, self.column("sites", loci), converted)

    @cached_property
    def names(self) -> NDArray[np.object_]:
        return self.column("locus")

    @cached_property
    def log_bf(self) -> NDArray[np.float64]:
        return self.column("log_bf")

    @cached_property
    def sites(self) -> NDArray[np.int64]:
        return self.column("sites")

    @cached_property
    def problem_of(self) -> NDArray[np.int32]:
        return self.column("locus_problem")

    @cached_property
    def alignments(self) -> Alignments:
        return Alignments(self.file)

    @cached_property
    def fits(self) -> Evidence:
        return self.fits_of(ALL)

    def locus(self, index: int) -> Locus:
        return Locus(self.names[index], self.alignments[index], self.file["deleted"][index])

    def blocks(self) -> Iterator[slice]:
        step = max(1, min(BLOCK_CELLS // len(self.species.names), BLOCK_LOCI))
        return (slice(start, min(start + step, self.loci)) for start in range(0, self.loci, step))

    def indices(self, loci: Selection) -> NDArray[np.int64]:
        return np.arange(*loci.indices(self.loci)) if isinstance(loci, slice) else loci

    def model_number(self, name: str | None) -> int | None:
        fitted = [MODEL_NAMES[model] for model in self.problems[0].models]
        if name is not None and name not in fitted:
            raise InputError(f"model={name}: expected one of {', '.join(fitted)}.")
        return None if name is None else MODEL_NAMES.index(name)

    def fitted_indices(self, names: Sequence[str]) -> NDArray[np.int64]:
        """In ascending order. A name may keep the apostrophe that loci.tsv put before it."""
        index_of = {name: index for index, name in enumerate(self.names)}
        found = set()
        for name in names:
            index = index_of.get(name, index_of.get(name.removeprefix("'")))
            if index is None:
                near = nearest_of_many(name, index_of)
                raise InputError(f"{self.out}: has no locus '{name}'. The nearest are {near}.")
            if not self.fits.has_numbers[index]:
                status = self.file["status"][index].decode()
                raise InputError(f"The locus {name} has no results: its status is {status}. Choose another.")
            found.add(index)
        return np.array(sorted(found), np.int64)
