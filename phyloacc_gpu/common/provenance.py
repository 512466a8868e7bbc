"""What made a result: the options and checksums that decide it, and the versions of the software."""

import functools
import hashlib
import importlib.metadata
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from phyloacc_gpu import __version__
from phyloacc_gpu.common.files import locked, write_text
from phyloacc_gpu.common.options import Paths, deciding_values, input_files

log = logging.getLogger(__name__)

METHOD_VERSIONS = {"rate shifts": 10, "networks": 6, "traits": 2}
"""Raise a job's version with any change to its numbers. Older results and caches then no longer pass for new ones."""

METHOD = "method"
"""The key of that version in an identity."""

Identity = dict[str, Any]
"""All that decides a command's results, under the options' dotted keys, with checksums in place of paths."""

FINGERPRINT_LENGTH = 20
REMEMBERED_BYTES, REMEMBERED_FILES = 2**26, 1000
"""Checksums of less than this are quick to work out again."""


def identity_of(options: Any, job: Literal["rate shifts", "traits", "networks"], cache: Path | None = None) -> Identity:
    values = {METHOD: METHOD_VERSIONS[job], **deciding_values(options)}
    for key, files in input_files(options).items():
        is_one_file = len(files) == 1 and values[key].is_file()
        values[key] = checksum(values[key] if is_one_file else files, cache)
    return dict(json.loads(json.dumps(values)))


def differences(stored: Identity, wanted: Identity) -> list[str]:
    """An option that one of them lacks is a difference."""
    return sorted(key for key in stored.keys() | wanted.keys() if stored.get(key, ...) != wanted.get(key, ...))


def fingerprint(files: Iterable[Path], *values: object) -> str:
    """A key for the rate shifts' cache, which changes whenever a file is written. The values count by their `repr`."""
    digest = hashlib.sha256(repr((__version__, METHOD_VERSIONS["rate shifts"], values)).encode())
    for path in files:
        status = path.stat()
        digest.update(repr((path.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:FINGERPRINT_LENGTH]


def checksum(files: Path | Paths, cache: Path | None = None) -> str:
    """Of one file, or of the names and contents of several. Jobs that share a `cache` read large files only once."""
    paths: Paths = [files] if isinstance(files, Path) else files
    is_quick = len(paths) < REMEMBERED_FILES and sum(path.stat().st_size for path in paths) < REMEMBERED_BYTES
    if cache is None or is_quick:
        return _checksum(files)
    note = cache / f"checksum-{fingerprint(paths)}.txt"
    with locked(note.with_suffix(".lock")):
        if note.exists():
            if re.fullmatch(b"sha256:[0-9a-f]{64}", remembered := note.read_bytes()):
                return remembered.decode()
            log.warning("%s is damaged, and is made again.", note)
        write_text(note, found := _checksum(files))
        return found


def _checksum(files: Path | Paths) -> str:
    if isinstance(files, Path):
        with files.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for path in files:
        digest.update(repr((path.name, _checksum(path))).encode())
    return "sha256:" + digest.hexdigest()


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "scipy", "h5py")}
    return {"phyloacc-gpu": __version__, **libraries}


def dotted(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `dotted`."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *groups, name = key.split(".")
        functools.reduce(lambda branch, group: branch.setdefault(group, {}), groups, tree)[name] = value
    return tree
