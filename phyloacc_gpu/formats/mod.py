"""Neutral models in phyloFit's .mod format."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.formats.text import read_lines, read_text
from phyloacc_gpu.model.substitution import SubstitutionModel

ROUNDING = 2e-3
"""How far the printed numbers may miss an identity that the model must obey."""

MAX_MODELS = 1000

_KEY = re.compile(r"^[ \t]*([A-Z_]+)[ \t]*:", re.MULTILINE)
_LENGTH = re.compile(r":\s*[\d.eE+-]+(?=\s*(?:[#,);]|$))")
_THETA = re.compile(r"#(\d[\d.eE+-]*)(?=\s*(?:[,);]|$))")


def read_model_table(path: Path) -> dict[str, Path] | None:
    """The model of each chromosome, with paths that start from the table's folder. None if `path` is no table."""
    text = read_text(path)
    if _KEY.search(text) or ".mod" not in text:
        return None
    models: dict[str, Path] = {}
    for row, (number, line) in enumerate(read_lines(path)):
        chromosome, *name = re.split(r"\s*[\s,;]\s*", line.replace('"', ""), maxsplit=1)
        model = path.parent / Path(*name).expanduser()
        if not os.path.isfile(model):  # noqa: PTH113 (Path.is_file fails on a very long name)
            if row == 0 and ".mod" not in line:
                continue  # a header
            raise InputError(
                f"{path}, line {number}: expected a chromosome and its .mod file, whose path starts from the table's "
                f"folder. Found '{line[:200]}'."
            )
        if models.setdefault(chromosome, model) != model:
            raise InputError(f"{path}, line {number}: {chromosome} has a model already. Keep one line for it.")
    if not 1 <= len(set(models.values())) <= MAX_MODELS:
        raise InputError(f"{path}: expected 1 to {MAX_MODELS:,} models. Let small chromosomes share one.")
    return models


def read_mod_thetas(path: Path) -> Tree | None:
    """The model's tree with its `#theta` suffixes in place of its lengths, if it has any."""
    text = _fields(path)["TREE"]
    if not _THETA.search(text):
        return None
    return parse_newick(_THETA.sub(r":\1", _LENGTH.sub("", text)), str(path))


def _fields(path: Path) -> dict[str, str]:
    _, *pieces = _KEY.split(read_text(path))
    fields = {key: value.strip() for key, value in zip(pieces[::2], pieces[1::2], strict=True)}
    for key in ("BACKGROUND", "RATE_MAT", "TREE"):
        if (count := pieces[::2].count(key)) != 1:
            raise InputError(f"{path}: found {count} {key} lines. Give one neutral model, as phyloFit writes it.")
    return fields


def read_mod(path: Path) -> tuple[SubstitutionModel, Tree]:
    fields = _fields(path)
    _refuse_unsupported(fields, path)
    frequencies = _numbers(fields, "BACKGROUND", 4, path)
    rates = _numbers(fields, "RATE_MAT", 16, path).reshape(4, 4)
    if frequencies.min() <= 0 or abs(frequencies.sum() - 1) > 5 * ROUNDING:
        raise InputError(f"{path}: BACKGROUND must be four positive frequencies that sum to 1. Fit the model again.")
    frequencies /= frequencies.sum()
    exchangeabilities = rates / frequencies * (1 - np.eye(4))
    is_connected = np.linalg.matrix_power(exchangeabilities + np.eye(4), 3).all()
    if exchangeabilities.min() < 0 or not is_connected or np.abs(rates.sum(axis=1)).max() > ROUNDING:
        raise InputError(f"{path}: RATE_MAT needs positive rates, and rows that sum to 0. Fit the model again.")
    if np.abs(exchangeabilities - exchangeabilities.T).max() > ROUNDING * exchangeabilities.max():
        raise InputError(f"{path}: RATE_MAT is not reversible. Fit the model with phyloFit --subst-mod REV or SSREV.")
    model = SubstitutionModel(frequencies, (exchangeabilities + exchangeabilities.T) / 2)
    return model, parse_newick(_THETA.sub("", fields["TREE"]), str(path))


def _refuse_unsupported(fields: dict[str, str], path: Path) -> None:
    for key, supported, remedy in (
        ("ALPHABET", "ACGT", "on A, C, G and T alone"),
        ("ORDER", "0", "with a single-base model such as REV"),
        ("NRATECATS", "1", "without rate categories"),
        ("ALT_MODEL", "", "with one model for all branches"),
    ):
        if "".join(fields.get(key, supported).split()) != supported:
            raise InputError(f"{path}: '{key}: {fields[key]}' is not supported. Fit the neutral model {remedy}.")


def _numbers(fields: dict[str, str], key: str, count: int, path: Path) -> NDArray[np.float64]:
    try:
        return np.asarray_chkfinite(fields[key].split(), dtype=float).reshape(count)
    except ValueError as error:
        raise InputError(f"{path}: {key} must be {count} numbers with decimal points ({error}).") from error
