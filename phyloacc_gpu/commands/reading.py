"""From Hydra's config to a command's typed options."""

import os
from dataclasses import MISSING
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import Option, declared_by, from_values
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.formats.text import read_names, split_names


def read_options[Options](declaring: type[Options], config: DictConfig) -> Options:
    declared = declared_by(declaring)
    try:
        if config.get("from_phyloacc") is not None:
            from phyloacc_gpu.commands.from_phyloacc import with_phyloacc_file

            config = with_phyloacc_file(config, declared)
        resolved = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(" ".join(str(error).split())) from error
    values = {key: MISSING if value == "???" else value for key, value in dotted(cast(dict[str, Any], resolved))}
    for key, own in declared.items():
        if own.is_sequence and own.kind is str and values.get(key, MISSING) is not MISSING:
            values[key] = _names(own, values[key])
    return from_values(declaring, values)


def _names(own: Option, value: Any) -> list[str] | None:
    """A list, one text with commas or semicolons, or a file with a name on each line."""
    if value is None:
        return None if own.is_optional else []
    if isinstance(value, list):
        return [text for name in value if (text := str(name).strip())]
    text = str(value)
    # Unlike Path.is_file, this takes a text that is too long to be a path.
    if not own.choices and os.path.isfile(os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return read_names(Path(text).expanduser())
    if text.lower().endswith((".txt", ".tsv", ".csv", ".list")):
        raise InputError(f"{own.key}: {text} is not a file. Check the path, which starts from {Path.cwd()}.")
    return split_names(text)
