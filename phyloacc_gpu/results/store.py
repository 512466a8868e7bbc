"""results.h5: everything that a run found, and all that is needed to repeat it. docs/outputs.md has the layout.

A run starts by writing the file's outline: all that is known before sampling, and empty datasets for the rest. Each
batch of loci then becomes a record of bytes, and `fill` turns a copy of the outline into the results.
"""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import ArrayLike, NDArray

from phyloacc_gpu.artefacts import probes as probing
from phyloacc_gpu.artefacts.masks import RUN_FIELDS
from phyloacc_gpu.artefacts.probes import Probes, blank_probes
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hdf5 import RaiseIfFailed, RowReader, RowWriter, write_hdf5, write_rows
from phyloacc_gpu.common.threads import mapped_ahead
from phyloacc_gpu.inputs.catalogue import TEXTS_A_LINE, AnyTexts, in_parts
from phyloacc_gpu.inputs.screening import STATISTIC_AXES, TOO_LONG
from phyloacc_gpu.inputs.source import RESULT_SITES, Batch, Source
from phyloacc_gpu.model.locus import MISSING, gathered, starts_of
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.substitution import SubstitutionModel
from phyloacc_gpu.sampler import posterior
from phyloacc_gpu.sampler.posterior import STATUSES, Fits, blank_fits
from phyloacc_gpu.sampler.settings import Settings

FORMAT_VERSION = 1
STATISTICS = "alignment_statistics"
"""The group with a dataset for each statistic of a locus's alignment."""
OTHER_COPY = "log_bf_other_copy"
"""Only a run whose targets have several copies in a MAF has this dataset."""
ALIGNMENTS = ("alignment", "alignment_mask")
"""The datasets by site and tip: the bases as they were read, and the reason for which each was masked, or 0."""

CHUNK_BYTES = 2**18
SITES_CHUNK_BYTES = 2**16
"""Alignments are read a locus at a time."""
BLOCK_BYTES = 2**22
"""Loci are written in blocks of about this size."""

_INDEX = np.dtype("<i8")
_CATALOGUE = ("locus", "chromosome", "start", "end")
_AXES = {
    "deleted": ("tip",),
    **posterior.AXES,
    **probing.AXES,
    **{f"{STATISTICS}/{name}": axes for name, axes in STATISTIC_AXES.items()},
}
"""The axes after `locus`, of each dataset that has more."""


def _values(
    batch: Batch, fits: Fits | None, probes: Probes | None, modes: NDArray[np.bytes_]
) -> dict[str, NDArray[Any]]:
    """The loci's part of each dataset, but for their alignments. Skipped loci have no fits."""
    return {
        **({} if fits is None else fits._asdict()),
        **({} if probes is None else probes._asdict()),
        "status": (batch.skip if fits is None else np.array(STATUSES)[fits.status]).astype("S24"),
        "mode": modes[batch.problems],
        "sites": batch.statistics["sites"],
        "locus_problem": batch.problems,
        "deleted": batch.loci.deleted,
        **{f"{STATISTICS}/{name}": values for name, values in batch.statistics.items() if name != "sites"},
    }


def _modes(problems: Sequence[Problem]) -> NDArray[np.bytes_]:
    return np.array([problem.mode for problem in problems], "S2")


def write_outline(path: Path, source: Source, mode: str, provenance: Mapping[str, Any]) -> None:
    """Each value of `provenance` is stored as JSON."""
    catalogue = source.catalogue
    widest = min(source.problems, key=lambda problem: problem.mode != "gt")
    (example,) = source.batches([int(catalogue.lengths.argmin())])

    def write(file: h5py.File, _: RaiseIfFailed) -> None:
        file.attrs.update(format_version=FORMAT_VERSION, mode=mode)
        file.attrs.update({name: json.dumps(value, default=str) for name, value in provenance.items()})
        names = file.create_dataset("locus", len(catalogue), h5py.string_dtype())
        for number, part in enumerate(in_parts(catalogue.names)):
            names[number * TEXTS_A_LINE : (number + 1) * TEXTS_A_LINE] = part
        names.make_scale("locus")
        for axis, labels in {
            "branch": widest.species.names,
            "tip": widest.species.tip_names,
            "base": "ACGT",
            "mask_field": RUN_FIELDS,
            **posterior.LABELS,
            **probing.LABELS,
        }.items():
            file.create_dataset(axis, data=list(labels), dtype=h5py.string_dtype()).make_scale(axis)
        _write_problems(file, source.problems)
        _write(file, "chromosome", ("locus",), _utf8(catalogue.chromosomes))
        _write(file, "start", ("locus",), catalogue.starts)
        _write(file, "end", ("locus",), catalogue.ends)
        fits = blank_fits(1, len(widest.species.names), widest.mode == "gt")
        for name, values in _values(example, fits, blank_probes(1), _modes(source.problems)).items():
            if values.size:
                _create(file, name, ("locus", *_AXES.get(name, ())), (len(catalogue), *values.shape[1:]), values.dtype)
        if source.has_other_copies:
            _create(file, OTHER_COPY, ("locus", *_AXES["log_bf"]), file["log_bf"].shape, np.float64)

    write_hdf5(path, "w", write)


def _write_problems(file: h5py.File, problems: Sequence[Problem]) -> None:
    first = problems[0]
    no_thetas = np.full(len(first.species.names), np.nan)
    thetas = [no_thetas if problem.thetas is None else problem.thetas for problem in problems]
    models = [problem.substitution for problem in problems]
    file.attrs["priors"] = json.dumps(dataclasses.asdict(first.priors))
    _write(file, "branch_parent", ("branch",), first.species.parents)
    _write(file, "branch_length", ("branch",), first.species.lengths)
    _write(file, "branch_theta", ("branch",), thetas[0])
    _write(file, "branch_is_free", ("model", "branch"), first.free)
    _write(file, "problem_mode", ("problem",), _utf8([problem.mode for problem in problems]))
    _write(file, "problem_branch_length", ("problem", "branch"), [problem.species.lengths for problem in problems])
    _write(file, "problem_branch_theta", ("problem", "branch"), thetas)
    _write(file, "problem_frequency", ("problem", "base"), [model.frequencies for model in models])
    _write(file, "problem_exchangeability", ("problem", "base", "base"), [model.exchangeabilities for model in models])


def _utf8(texts: AnyTexts | list[str]) -> NDArray[np.bytes_]:
    """Of fixed length, since HDF5 compresses no other strings."""
    encoded = np.fromiter(map(str.encode, texts), f"S{max(len(text.encode()) for text in texts) or 1}", len(texts))
    return encoded.view(h5py.string_dtype("utf-8", encoded.itemsize))


def _write(file: h5py.File, name: str, axes: Sequence[str], values: ArrayLike) -> None:
    values = np.asarray(values)
    _create(file, name, axes, values.shape, values.dtype)[:] = values


def _create(
    file: h5py.File, name: str, axes: Sequence[str], shape: tuple[int, ...], dtype: Any, chunk_bytes: int = CHUNK_BYTES
) -> h5py.Dataset:
    """With a first axis of length 0, the dataset can grow."""
    rows = max(1, chunk_bytes // (math.prod(shape[1:]) * np.dtype(dtype).itemsize))
    chunks, maxshape = (min(rows, shape[0] or rows), *shape[1:]), (shape[0] or None, *shape[1:])
    storage = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    dataset = file.create_dataset(name, shape, dtype, chunks=chunks, maxshape=maxshape, **storage)
    for dimension, axis in zip(dataset.dims, axes, strict=True):
        dimension.label = axis
        if axis in file:
            dimension.attach_scale(file[axis])
    return dataset


def _record_type(outline: h5py.File) -> np.dtype[np.void]:
    names: list[str] = []
    outline.visit(names.append)
    datasets = {name: outline[name] for name in names if name not in (*_CATALOGUE, STATISTICS)}
    by_locus = {name: dataset for name, dataset in datasets.items() if dataset.dims[0].label == "locus"}
    return np.dtype([(name, dataset.dtype.str, dataset.shape[1:]) for name, dataset in by_locus.items()])


class Recorder:
    """Packs loci into the bytes that `fill` takes: their number, their indices, and the rest compressed."""

    def __init__(self, outline: Path, problems: Sequence[Problem]) -> None:
        self._modes, self._is_m1_m2 = _modes(problems), problems[0].is_m1_m2
        with h5py.File(outline, locking=False) as file:
            self._type = _record_type(file)
        blank = np.zeros((), self._type)
        for name in self._type.names or ():
            blank[name] = {"f": np.nan, "i": -1}.get(blank[name].dtype.kind, 0)
        self._blank = blank.tobytes()

    def __call__(
        self, batch: Batch, fits: Fits | None, probes: Probes | None = None, other_log_bf: ArrayLike = np.nan
    ) -> bytes:
        content = bytearray(self._blank) * len(batch.indices)
        rows = np.frombuffer(content, self._type)
        for name, values in _values(batch, fits, probes, self._modes).items():
            if values.size:  # loci in st mode have no gene trees
                rows[name] = values
        if OTHER_COPY in (self._type.names or ()):
            rows[OTHER_COPY] = other_log_bf
        if self._is_m1_m2:  # all that parts their evidences is the sampler's noise
            for name in ("log_bf", "log_bf_se", "log_bf_without"):
                rows[name] = rows[name][:, :1] * [1, 0, 1] + 0.0
        columns = np.maximum(batch.hidden, batch.loci.columns)
        if not (is_stored := _stored_sites(rows) == rows["sites"]).all():
            columns = columns[np.repeat(is_stored, rows["sites"])]
        head = np.array([len(rows), *batch.indices.tolist()], _INDEX)
        return head.tobytes() + isal_zlib.compress(b"".join([content, columns.data]), 1)


def indices_in(record: bytes) -> NDArray[np.int64]:
    return np.frombuffer(record, _INDEX, np.frombuffer(record, _INDEX, 1)[0], _INDEX.itemsize)


def _stored_sites(rows: NDArray[np.void]) -> NDArray[np.int64]:
    return np.where(rows["status"] == TOO_LONG.encode(), 0, rows["sites"])


def fill(
    path: Path,
    lengths: NDArray[np.int64],
    records_of: Callable[[slice], Iterable[bytes]],
    provenance: Mapping[str, Any],
    threads: int,
) -> None:
    """Complete an outline in place. `records_of` gives records that hold a range of loci, and maybe others too."""

    def write(file: h5py.File, check: RaiseIfFailed) -> None:
        file.attrs.update({name: json.dumps(value, default=str) for name, value in provenance.items()})
        record_type, tips = _record_type(file), len(file["tip"])
        names = record_type.names or ()
        datasets = [file[name] for name in names]
        datasets += [
            _create(file, name, ("site", "tip"), (0, tips), np.uint8, SITES_CHUNK_BYTES) for name in ALIGNMENTS
        ]
        writers = [RowWriter(dataset) for dataset in datasets]
        widths = np.zeros(len(lengths), np.int64)
        block_of = np.cumsum(lengths + RESULT_SITES) * tips // BLOCK_BYTES
        bounds = itertools.pairwise([0, *(np.flatnonzero(np.diff(block_of)) + 1).tolist(), len(lengths)])
        parts = list(itertools.starmap(slice, bounds))
        blocks = mapped_ahead(lambda part: _unpack(records_of(part), part, record_type, tips), parts, threads)
        with ThreadPoolExecutor(threads) as pool:
            for part, (rows, bases, reasons) in zip(parts, blocks, strict=True):
                write_rows(writers, [*(rows[name] for name in names), bases, reasons], pool)
                widths[part] = _stored_sites(rows)
                check()
        for writer in writers:
            writer.close()
        _write(file, "alignment_start", ("locus",), widths.cumsum() - widths)
        _write(file, "alignment_end", ("locus",), widths.cumsum())

    write_hdf5(path, "r+", write)


def _unpack(
    records: Iterable[bytes], part: slice, record_type: np.dtype[np.void], tips: int
) -> tuple[NDArray[np.void], NDArray[np.uint8], NDArray[np.uint8]]:
    """The rows and the `ALIGNMENTS` of the loci in `part`, in order. Of two for one locus, the last counts."""
    rows = np.empty((part.stop - part.start, record_type.itemsize), np.uint8)
    firsts, pieces, total = np.zeros(len(rows), np.int64), [], 0
    for record in records:
        indices = indices_in(record)
        content = np.frombuffer(isal_zlib.decompress(record[_INDEX.itemsize + indices.nbytes :]), np.uint8)
        own, columns = np.split(content, [len(indices) * record_type.itemsize])
        is_wanted, sites = (part.start <= indices) & (indices < part.stop), _stored_sites(own.view(record_type))
        places = indices[is_wanted] - part.start
        rows[places] = own.reshape(len(indices), -1)[is_wanted]
        firsts[places] = total + starts_of(sites[is_wanted])[:-1]
        pieces.append(columns.reshape(-1, tips).compress(np.repeat(is_wanted, sites), axis=0))
        total += len(pieces[-1])
    typed = rows.reshape(-1).view(record_type)
    codes = gathered(np.concatenate(pieces), firsts, _stored_sites(typed))
    return typed, codes & np.uint8(MISSING), codes >> np.uint8(4)


def open_results(path: Path) -> h5py.File:
    """The file is never changed once it has its name, so it needs no lock, which many cluster disks would refuse."""
    try:
        file = h5py.File(path, locking=False, rdcc_nbytes=2 * CHUNK_BYTES)
    except OSError as error:
        raise InputError(f"{path}: cannot be read as results. It is missing, cut off, or of another kind.") from error
    version = file.attrs.get("format_version")
    if version != FORMAT_VERSION:
        file.close()
        remedy = "It is not from phyloacc-gpu." if version is None else "Upgrade phyloacc-gpu."
        raise InputError(f"{path}: has the format version {version}, and not {FORMAT_VERSION}. {remedy}")
    return file


def read_attribute(file: h5py.File, name: str) -> Any:
    """Any attribute but `format_version` and `mode`."""
    return json.loads(file.attrs[name])


def read_settings(file: h5py.File) -> Settings:
    known = {field.name for field in dataclasses.fields(Settings)}
    return Settings(**{key: value for key, value in read_attribute(file, "config")["sampler"].items() if key in known})


def read_problems(file: h5py.File) -> list[Problem]:
    """The dataset `locus_problem` points into these."""
    priors = Priors(
        **{
            name: type(getattr(Priors(), name))(**value) if isinstance(value, dict) else value
            for name, value in read_attribute(file, "priors").items()
        }
    )
    names, parents, free = file["branch"].asstr()[:].tolist(), file["branch_parent"][:], file["branch_is_free"][:]
    parts = ("mode", "branch_length", "branch_theta", "frequency", "exchangeability")
    return [
        Problem(
            SpeciesTree(names, parents, lengths),
            SubstitutionModel(*model),
            thetas if mode == b"gt" else None,
            free,
            priors,
        )
        for mode, lengths, thetas, *model in zip(*(file[f"problem_{part}"][:] for part in parts), strict=True)
    ]


class Alignments:
    """Each locus's bases by its index, with a row per tip. Keep one of these for many reads: it holds a cache."""

    def __init__(self, file: h5py.File) -> None:
        self._starts, self._ends = file["alignment_start"][:], file["alignment_end"][:]
        sites, reasons = map(file.get, ALIGNMENTS)
        self._sites, self._reasons = RowReader(sites), None if reasons is None else RowReader(reasons)
        self._tips, self._is_masked = sites.shape[1], np.asarray(file.get(f"{STATISTICS}/masked_runs", []), bool)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        """As they were fitted: what was masked is missing."""
        return np.where(self.reasons(index), np.uint8(MISSING), self.original(index))

    def original(self, index: int) -> NDArray[np.uint8]:
        return np.ascontiguousarray(self._sites[self._starts[index] : self._ends[index]].T)

    def reasons(self, index: int) -> NDArray[np.uint8]:
        """Why each base was masked, as a place in `masks.REASONS`."""
        if self._reasons is None or not self._is_masked[index]:  # release 0.1.0 did not mask
            return np.zeros((self._tips, self._ends[index] - self._starts[index]), np.uint8)
        return np.ascontiguousarray(self._reasons[self._starts[index] : self._ends[index]].T)
