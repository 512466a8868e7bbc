"""Neutral models in phyloFit's .mod format."""

import logging
import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.formats.newick import format_newick, parse_newick
from phyloacc_gpu.formats.text import read_lines, read_text
from phyloacc_gpu.model.substitution import SubstitutionModel

log = logging.getLogger(__name__)

ROUNDING = 2e-3
"""How far the printed numbers may miss an identity that the model must obey."""

MAX_ASYMMETRY = 0.1
"""The mean of several reversible matrices is not quite reversible. An exchangeability may be off by this share."""

MAX_MODELS = 1000

_IRREVERSIBLE = "UNREST"
_UNDERSTOOD = {"ALPHABET", "ORDER", "SUBST_MOD", "TRAINING_LNL", "BACKGROUND", "RATE_MAT", "TREE"}
_UNDERSTOOD |= {"NRATECATS", "ALPHA", "RATE_CONSTS", "RATE_WEIGHTS"}  # with one category, the last three say nothing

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
    for key in sorted(fields.keys() & {"ALT_MODEL", "ALT_SUBST_MOD"}):
        raise InputError(f"{path}: '{key}: {fields[key][:80]}' is not supported. Fit one model for all branches.")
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
    symmetric = (exchangeabilities + exchangeabilities.T) / 2
    differences = np.abs(exchangeabilities - exchangeabilities.T)
    if differences.max() > ROUNDING * exchangeabilities.max():
        asymmetry = (differences[symmetric > 0] / symmetric[symmetric > 0]).max()
        if asymmetry > MAX_ASYMMETRY or fields.get("SUBST_MOD") == _IRREVERSIBLE:
            raise InputError(
                f"{path}: RATE_MAT is not reversible: the flows between two bases differ by up to {asymmetry:.1%}. Fit "
                "the model as REV or SSREV. To average models, use phyloBoot --read-mods --output-average."
            )
        message = (
            "%s: the flows between two bases differ by up to %.1f%%, as in an average of models. Their mean is used."
        )
        log.warning(message, path, 100 * asymmetry)
    return SubstitutionModel(frequencies, symmetric), parse_newick(_THETA.sub("", fields["TREE"]), str(path))


def format_mod(kind: str, model: SubstitutionModel, tree: Tree, log_likelihood: float | None) -> str:
    """`kind` is PHAST's name of the substitution model."""
    rows = ("".join(f"{rate:14.8f}" for rate in row) for row in model.rate_matrices(model.frequencies))
    lines = ["ALPHABET: A C G T", "ORDER: 0", f"SUBST_MOD: {kind}"]
    lines += [] if log_likelihood is None else [f"TRAINING_LNL: {log_likelihood:.6f}"]
    lines += ["BACKGROUND: " + " ".join(f"{share:.8f}" for share in model.frequencies), "RATE_MAT:", *rows]
    return "\n".join([*lines, f"TREE: {format_newick(tree)}", ""])


def _refuse_unsupported(fields: dict[str, str], path: Path) -> None:
    for key, supported, remedy in (
        ("ALPHABET", "ACGT", "on A, C, G and T alone"),
        ("ORDER", "0", "with a single-base model such as REV"),
        ("NRATECATS", "1", "without rate categories"),
    ):
        if "".join(fields.get(key, supported).split()) != supported:
            raise InputError(f"{path}: '{key}: {fields[key]}' is not supported. Fit the neutral model {remedy}.")
    for key in sorted(fields.keys() - _UNDERSTOOD):
        raise InputError(
            f"{path}: '{key}: {fields[key][:80]}' is not supported, and may change what the model means. Fit a plain "
            "REV or SSREV model, or delete the line if it is only a note."
        )


def _numbers(fields: dict[str, str], key: str, count: int, path: Path) -> NDArray[np.float64]:
    try:
        return np.asarray_chkfinite(fields[key].split(), dtype=float).reshape(count)
    except ValueError as error:
        raise InputError(f"{path}: {key} must be {count} numbers with decimal points ({error}).") from error
