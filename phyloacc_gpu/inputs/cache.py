"""Work that is done once, however many jobs ask for it at the same time."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked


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
