"""results.h5: everything that a run found, and all that is needed to repeat it. docs/outputs.md has the layout."""

import importlib.metadata
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu import __version__
from phyloacc_gpu.errors import InputError
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.fit import LocusResult, without_numbers
from phyloacc_gpu.sampler.posterior import PARAMETERS, STATISTICS

FORMAT_VERSION = 1
BLOCK = 64
"""Loci are written, and compressed, this many at a time."""

_AXES = {
    "status": (),
    "effort": (),
    "log_evidence": ("model",),
    "log_evidence_se": ("model",),
    "log_bf": ("bayes_factor",),
    "log_bf_se": ("bayes_factor",),
    "state_probability": ("model", "branch", "state"),
    "pattern": ("model", "branch"),
    "pattern_probability": ("model",),
    "parameters": ("model", "parameter", "statistic"),
    "gene_tree_probability": ("model", "rank"),
    "gene_tree_parent": ("model", "rank", "gene_node"),
    "gene_tree_length": ("model", "rank", "gene_node"),
}
"""Each locus's datasets, with their axes after the first."""


def write_results(
    path: Path,
    problem: Problem,
    loci: Sequence[Locus],
    results: Iterable[tuple[int, LocusResult]],
    provenance: dict[str, Any],
) -> None:
    """`results` may come in any order. Each value of `provenance` is stored as JSON."""
    with h5py.File(path, "w") as file:
        versions = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "scipy", "h5py")}
        file.attrs.update(format_version=FORMAT_VERSION, mode=problem.mode)
        for name, value in {**provenance, "versions": {"phyloacc-gpu": __version__, **versions}}.items():
            file.attrs[name] = json.dumps(value)
        _write_inputs(file, problem, loci)
        names = _create_datasets(file, _fields(without_numbers("", problem)), len(loci))

        blocks: dict[int, dict[int, LocusResult]] = defaultdict(dict)
        for index, result in results:
            start = index - index % BLOCK
            blocks[start][index] = result
            if len(blocks[start]) == min(BLOCK, len(loci) - start):
                rows = [_fields(result) for _, result in sorted(blocks.pop(start).items())]
                for name in names:
                    file[name][start : start + len(rows)] = np.stack([row[name] for row in rows])


def _fields(result: LocusResult) -> dict[str, NDArray[Any]]:
    values = {"status": np.array(result.status, "S24"), **vars(result.evidence), **vars(result.posterior)}
    return {name: np.asarray(values[name]) for name in _AXES}


def _write_inputs(file: h5py.File, problem: Problem, loci: Sequence[Locus]) -> None:
    species = problem.species
    for axis, labels in {
        "locus": [locus.name for locus in loci],
        "branch": species.names,
        "tip": species.tip_names,
        "model": MODEL_NAMES,
        "bayes_factor": ("log_bf1", "log_bf2", "log_bf3"),
        "state": ("background", "conserved", "accelerated"),
        "parameter": PARAMETERS,
        "statistic": STATISTICS,
    }.items():
        file.create_dataset(axis, data=list(labels), dtype=h5py.string_dtype()).make_scale(axis)
    thetas = np.full(len(species.names), np.nan) if problem.thetas is None else problem.thetas
    for name, values, axes in (
        ("sites", [locus.bases.shape[1] for locus in loci], ("locus",)),
        ("branch_parent", species.parents, ("branch",)),
        ("branch_length", species.lengths, ("branch",)),
        ("branch_theta", thetas, ("branch",)),
        ("branch_is_free", problem.free, ("model", "branch")),
    ):
        _name_axes(file.create_dataset(name, data=values), axes)


def _create_datasets(file: h5py.File, example: dict[str, NDArray[Any]], loci: int) -> list[str]:
    names = [name for name, value in example.items() if value.size]
    for name in names:
        shape, dtype = example[name].shape, example[name].dtype
        chunks = (min(BLOCK, loci), *shape)
        dataset = file.create_dataset(name, (loci, *shape), dtype, chunks=chunks, compression="gzip", shuffle=True)
        _name_axes(dataset, ("locus", *_AXES[name]))
    return names


def _name_axes(dataset: h5py.Dataset, axes: Sequence[str]) -> None:
    for dimension, axis in zip(dataset.dims, axes, strict=True):
        dimension.label = axis
        if axis in dataset.file:
            dimension.attach_scale(dataset.file[axis])


def stored_identity(path: Path) -> dict[str, Any]:
    """The settings and checksums that decided the numbers in a results file."""
    try:
        with h5py.File(path) as file:
            return dict(json.loads(file.attrs["identity"]))
    except (OSError, KeyError) as error:
        raise InputError(f"{path}: cannot be read as results. Choose another out, or set overwrite=true.") from error
