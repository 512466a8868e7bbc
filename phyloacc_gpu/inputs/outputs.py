"""The output folder of a command that is done in one go."""

import contextlib
import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from phyloacc_gpu.files import require_absent, write_text
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.provenance import Identity, require_same

log = logging.getLogger(__name__)


def is_done(record: Path, wanted: Identity, outputs: Sequence[Path], overwrite: bool) -> bool:
    """Whether `record` says that the outputs were made as wanted. If not, they may be written."""
    if not overwrite:
        if record.exists():
            require_same(json.loads(read_text(record)), wanted, record)
            if all(path.exists() for path in outputs):
                log.info("%s holds these results already.", record.parent)
                return True
        else:
            require_absent(*outputs)
    record.unlink(missing_ok=True)
    return False


def mark_done(record: Path, wanted: Identity) -> None:
    write_text(record, json.dumps(wanted, indent=2) + "\n")


@contextlib.contextmanager
def cache_for(out: Path, kept: Path | None) -> Iterator[Path]:
    """The user's cache folder, or a passing one beside the outputs, where there is likely to be room."""
    if kept:
        yield kept
        return
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix="cache-", dir=out) as folder:
            yield Path(folder)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()
