"""Work that is done once, however many jobs ask for it at the same time."""

import contextlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, write_text
from phyloacc_gpu.common.provenance import checksum

log = logging.getLogger(__name__)

_CHECKSUMS = "checksums.json"


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Make `folder` with `fill`, unless it is there and sound. `fill` must write the same files every time."""
    if not _is_sound(folder):
        with locked(folder.with_suffix(".lock")):
            if not _is_sound(folder):  # another job may have made it while this one waited
                if folder.exists():
                    log.warning("%s is damaged, so it is made again.", folder)
                _make(folder, fill)
    return folder


def _is_sound(folder: Path) -> bool:
    """A large file is read again only if it was touched, so hundreds of shards do not each read a whole genome."""
    try:
        stored = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
        return all(checksum(folder / name, folder.parent) == value for name, value in stored.items())
    except (OSError, ValueError, TypeError):
        return False


def _make(folder: Path, fill: Callable[[Path], None]) -> None:
    """Files are replaced one by one, so that jobs which are reading the folder never miss one."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a job that was killed
    partial.mkdir()
    try:
        fill(partial)
        folder.mkdir(exist_ok=True)
        checksums = {}
        for path in sorted(partial.iterdir()):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            checksums[path.name] = checksum(path.replace(folder / path.name), folder.parent)
        write_text(folder / _CHECKSUMS, json.dumps(checksums))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def cache_for(out: Path, kept: Path | None) -> Iterator[Path]:
    """The user's cache folder, or a passing one beside the outputs, where there is likely to be room."""
    if kept:
        yield kept
        return
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    for lock in out.glob("cache-*.partial/.lock"):  # a job that was killed holds its lock no longer
        with contextlib.suppress(InputError), locked(lock, "in use"):
            shutil.rmtree(lock.parent, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(".partial", "cache-", out) as folder, locked(Path(folder, ".lock")):
            yield Path(folder)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()
