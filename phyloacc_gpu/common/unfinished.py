"""The journals of a job that is one process, kept until its outputs are safe. A run's are in folder.py."""

import contextlib
import json
import shutil
from pathlib import Path

from phyloacc_gpu import __version__
from phyloacc_gpu.common.journal import journals_in, read_journals
from phyloacc_gpu.common.provenance import Identity, differences, require_same
from phyloacc_gpu.common.record import write_record


def take_up(work: Path, identity: Identity, overwrite: bool) -> dict[int, bytes]:
    """What earlier attempts at this job finished. Another job's work is refused, unless it may be overwritten."""
    record, wanted = work / "identity.json", {**identity, "version of phyloacc-gpu": __version__}
    stored = json.loads(record.read_bytes()) if record.exists() else None
    if stored is not None and not overwrite:
        require_same(stored, wanted, work)
    if stored is None or differences(stored, wanted):
        discard(work)
        write_record(record, wanted)
    return dict(read_journals(journals_in(work)))


def discard(work: Path) -> None:
    shutil.rmtree(work, ignore_errors=True)
    with contextlib.suppress(OSError):  # it stays if it holds other work
        work.parent.rmdir()
