"""Writing into a folder that other jobs share, in a process that may be killed at any moment."""

import contextlib
import errno
import glob
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from phyloacc_gpu.common.errors import InputError

LEASE_SECONDS = 30.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write under another name, and rename at the end, so that `path` is never half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """What killed jobs left of `path`. No live job may be writing it."""
    for partial in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def locked(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`, which is freed however the process ends. Wait for it, unless a `refusal` is given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = _acquired(path, waits=refusal is None)
    except filelock.Timeout:
        raise InputError(refusal) from None
    with held:
        yield


def _acquired(path: Path, waits: bool) -> contextlib.AbstractContextManager[object]:
    """Without flock, the holder renews a lease. A killed job's runs out, on whichever machine it was taken."""
    try:
        return filelock.FileLock(path, fallback_to_soft=False).acquire(blocking=waits)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    lease = filelock.SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_SECONDS)
    return lease.acquire(timeout=-1 if waits else 1.5 * LEASE_SECONDS)
