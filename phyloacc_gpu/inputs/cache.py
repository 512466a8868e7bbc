"""Work that is done once, however many jobs ask for it at the same time."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from phyloacc_gpu import __version__
from phyloacc_gpu.files import locked


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """Changes whenever one of the files is written or replaced. The settings count by their `repr`."""
    digest = hashlib.sha256(repr((__version__, settings)).encode())
    for path in files:
        status = path.stat()
        digest.update(repr((path.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:20]


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Make `folder` with `fill`, unless it exists. It appears whole or not at all."""
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)  # left by a job that was killed
            partial.mkdir()
            try:
                fill(partial)
                for path in partial.iterdir():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
