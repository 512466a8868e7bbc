"""The output folder: nothing is overwritten unasked, and a finished command is not repeated."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.errors import InputError

_FILES = ("input.alignment", "input.bed", "input.ids", "input.model", "input.coalescent_tree")
_WITHOUT_EFFECT = ("out", "overwrite", "threads", "backend")


def identity(options: Options) -> dict[str, Any]:
    """All that decides a command's results: its settings, with checksums in place of paths."""
    values = {key: value for key, value in options.values.items() if key not in _WITHOUT_EFFECT}
    for key in _FILES:
        if isinstance(values.get(key), str | int) and options.path(key).is_file():
            with options.path(key).open("rb") as file:
                values[key] = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    return values


def require_same(stored: dict[str, Any], wanted: dict[str, Any], path: Path) -> None:
    if different := sorted(key for key in stored.keys() & wanted.keys() if stored[key] != wanted[key]):
        raise InputError(
            f"{path} was made with another {', '.join(different)}. Choose another out, or set overwrite=true."
        )


def require_absent(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Choose another out, or set overwrite=true.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write under another name, and rename at the end, so that `path` is never half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
