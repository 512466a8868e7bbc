"""The record that marks a short command's outputs as finished."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phyloacc_gpu.files import require_absent, write_text
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.provenance import Identity, require_same


def is_finished(
    record: Path, wanted: Identity, outputs: Sequence[Path], overwrite: bool, extras: Sequence[Path] = ()
) -> bool:
    """Whether the same command has written these outputs.

    `record` holds its identity, and is written last. `extras` are outputs that not every run has.
    """
    if not overwrite and record.exists():
        require_same(json.loads(read_text(record)), wanted, record)
        return all(path.exists() for path in outputs)
    if not overwrite:
        require_absent(*outputs, *extras)
    record.unlink(missing_ok=True)
    return False


def write_record(record: Path, content: dict[str, Any]) -> None:
    write_text(record, json.dumps(content, indent=2) + "\n")
