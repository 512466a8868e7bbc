"""The options under the keys by which users know them."""

import dataclasses
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.formats.mod import read_model_table
from phyloacc_gpu.formats.newick import TREE_SUFFIXES
from phyloacc_gpu.formats.text import files_in
from phyloacc_gpu.inputs.alignments import alignment_files
from phyloacc_gpu.inputs.options import InputOptions, ModelOptions

_KEYS = {
    "theta_value": "theta.value",
    "theta_scale": "theta.scale",
    "theta_loci": "theta.loci",
    "targets": "species.targets",
    "target_branches": "species.target_branches",
    "outgroup": "species.outgroup",
    "mode": "mode",
    "seed": "seed",
    "priors": "prior",
    "filters": "filter",
    "routing": "adaptive",
}


def gene_tree_files(path: Path) -> list[Path]:
    if not (paths := list(files_in(path, TREE_SUFFIXES)) if path.is_dir() else [path]):
        raise InputError(f"{path}: no file in this folder ends in {', '.join(TREE_SUFFIXES)}. Rename or join them.")
    return paths


def settings(options: ModelOptions) -> dict[str, Any]:
    """All that decides the results. A file is a Path, and a folder or a table of models a list of them."""
    values = dict(
        dotted({_KEYS.get(name, f"input.{name}"): value for name, value in dataclasses.asdict(options).items()})
    )
    if isinstance(options, InputOptions) and options.alignment.is_dir():
        values["input.alignment"] = alignment_files(options.alignment)
    if options.gene_trees and options.gene_trees.is_dir():
        values["input.gene_trees"] = gene_tree_files(options.gene_trees)
    if table := read_model_table(options.model):
        values["input.model"] = [options.model, *dict.fromkeys(table.values())]
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
