"""The record that marks a short command's outputs as finished."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.files import remove_partials, require_absent, write_text
from phyloacc_gpu.common.provenance import Identity, differences, require_same


def is_finished(
    record: Path, wanted: Identity, outputs: Sequence[Path], overwrite: bool, extras: Sequence[Path] = ()
) -> bool:
    """Whether the same command has written these outputs. If not, it may write them now, inside `recording`.

    `record` holds its identity. `extras` are outputs that not every run has.
    """
    claim = _claim_of(record)
    if overwrite:
        record.unlink(missing_ok=True)
    elif record.exists():
        require_same(json.loads(record.read_bytes()), wanted, record)
        if all(path.exists() for path in outputs):
            claim.unlink(missing_ok=True)
            return True
    elif not claim.exists() or differences(json.loads(claim.read_bytes()), wanted):
        require_absent(*outputs, *extras)
    for path in (claim, record, *outputs, *extras):
        remove_partials(path)
    return False


@contextlib.contextmanager
def recording(record: Path, content: dict[str, Any]) -> Iterator[None]:
    """The body writes the outputs. If it is stopped, a claim stays, so the same command knows them for its own."""
    write_record(_claim_of(record), content)
    yield
    write_record(record, content)
    _claim_of(record).unlink(missing_ok=True)


def _claim_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.unfinished")


def write_record(record: Path, content: dict[str, Any]) -> None:
    write_text(record, json.dumps(content, indent=2) + "\n")
