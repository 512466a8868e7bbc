"""loci.tsv: one row per locus, made from results.h5."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.model.hypotheses import M0, M1, M2, MODEL_NAMES
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.sampler.posterior import PARAMETERS

_ROWS_AT_A_TIME = 1024
_SUMMARIES = ((M0, "r1"), (M1, "r1"), (M1, "r2"), (M2, "r1"), (M2, "r2"))


def best_model(log_bf: NDArray[np.float64]) -> str | None:
    bf1, bf2, bf3 = log_bf
    if np.isnan(bf3):
        return None
    return MODEL_NAMES[M1 if bf1 > 5 and bf2 > 0 else M2 if bf3 > 5 else M0]


def write_loci_table(results: Path, path: Path) -> None:
    with h5py.File(results) as file:
        write_table(path, _rows(file))


def _rows(file: h5py.File) -> Iterator[dict[str, Cell]]:
    branches = file["branch"].asstr()[:]
    for start in range(0, len(file["locus"]), _ROWS_AT_A_TIME):
        part = slice(start, start + _ROWS_AT_A_TIME)
        columns = {"locus": file["locus"].asstr()[part], "status": file["status"][part].astype(str)}
        columns["mode"] = np.full(len(columns["locus"]), file.attrs["mode"])
        for dataset, names in (
            ("log_evidence", ("loglik_m0", "loglik_m1", "loglik_m2")),
            ("log_bf", ("log_bf1", "log_bf2", "log_bf3")),
        ):
            for index, name in enumerate(names):
                columns[name], columns[f"{name}_se"] = file[dataset][part, index], file[f"{dataset}_se"][part, index]
        columns["best_model"] = [best_model(log_bf) for log_bf in file["log_bf"][part]]
        columns["q_value"] = columns["q_value_any"] = np.full(len(columns["locus"]), np.nan)
        means = file["parameters"][part, :, :, 0]
        for model, parameter in _SUMMARIES:
            columns[f"{parameter}_m{model}"] = means[:, model, PARAMETERS.index(parameter)]
        for model in (M1, M2):
            columns[f"accelerated_m{model}"] = [
                None if np.isnan(chances[0]) else ",".join(branches[chances > 0.5]) or "none"
                for chances in file["state_probability"][part, model, :, ACCELERATED]
            ]
        columns["sites"], columns["effort"] = file["sites"][part], file["effort"][part]
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))
