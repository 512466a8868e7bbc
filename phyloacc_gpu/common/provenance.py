"""What made a result: the settings and checksums that decide it, and the versions of the software."""

import functools
import hashlib
import importlib.metadata
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from phyloacc_gpu import __version__
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, write_text

Identity = dict[str, Any]
"""All that decides a command's results, under the options' dotted keys, with checksums in place of paths."""

REMEMBERED_BYTES, REMEMBERED_FILES = 2**26, 1000
"""Checksums of less than this are quick to work out again."""


class Paths(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Path]: ...


def identity_of(settings: Mapping[str, Any], cache: Path | None = None) -> Identity:
    """`settings` holds what JSON can, and files as a Path or a collection of them."""

    def is_files(value: Any) -> bool:
        return isinstance(value, Path) or (isinstance(value, Iterable) and any(isinstance(v, Path) for v in value))

    values = {key: checksum(value, cache) if is_files(value) else value for key, value in settings.items()}
    return dict(json.loads(json.dumps(values)))


def require_same(stored: Identity, wanted: Identity, path: Path) -> None:
    if different := differences(stored, wanted):
        before = {key: json.dumps(stored[key]) for key in different}
        changes = [f"{key} was {text}. " for key, text in before.items() if len(text) < 200 and "sha256:" not in text]
        raise InputError(
            f"{path} was made with another {', '.join(different)}. {''.join(changes)}"
            "Choose another out, or set overwrite=true."
        )


def differences(stored: Identity, wanted: Identity) -> list[str]:
    """An option that only one of them knows came with another version, and is no difference."""
    return sorted(key for key in stored.keys() & wanted.keys() if stored[key] != wanted[key])


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """A key for a cache, which changes whenever a file is written or replaced. The settings count by their `repr`."""
    digest = hashlib.sha256(repr((__version__, settings)).encode())
    for path in files:
        status = path.stat()
        digest.update(repr((path.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:20]


def checksum(files: Path | Paths, cache: Path | None = None) -> str:
    """Of one file, or of the names and contents of several. Jobs that share a `cache` read large files only once."""
    paths: Paths = [files] if isinstance(files, Path) else files
    is_quick = len(paths) < REMEMBERED_FILES and sum(path.stat().st_size for path in paths) < REMEMBERED_BYTES
    if cache is None or is_quick:
        return _checksum(files)
    note = cache / f"checksum-{fingerprint(paths)}.txt"
    with locked(note.with_suffix(".lock")):
        if note.exists():
            return note.read_text(encoding="utf-8")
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
