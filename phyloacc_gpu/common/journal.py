"""Finished pieces of work, kept as they finish.

A journal is a file of checksummed records. One process appends to it, and nobody ever changes it. So a kill, a full
disk or a second job can cost no more than the record that was being written, even where locks do not work.
"""

import os
import struct
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

SYNC_SECONDS = 10
"""Each record goes to the operating system at once. This bounds what a power cut can take."""

_HEAD = struct.Struct("<qQ")  # the key, and the payload's size
_CHECKSUM = struct.Struct("<I")


class JournalEntry(NamedTuple):
    key: int
    offset: int
    payload: bytes


class JournalWriter:
    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.{time.time_ns():016x}{uuid.uuid4().hex[:8]}.journal"
        self._file = self.path.open("xb")
        self._synced = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._file:
            self._sync()

    def append(self, key: int, payload: bytes) -> int:
        """Returns the record's offset."""
        offset, record = self._file.tell(), _HEAD.pack(key, len(payload)) + payload
        self._file.write(record + _CHECKSUM.pack(zlib.crc32(record)))
        self._file.flush()
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self._sync()
        return offset

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()


def journals_in(folder: Path, name: str = "*") -> list[Path]:
    """By name, and then the oldest first."""
    return sorted(folder.glob(f"{name}.*.journal"))


def entries(path: Path) -> Iterator[JournalEntry]:
    """The records before the first damaged one."""
    with path.open("rb") as file:
        while entry := entry_at(file, file.tell()):
            yield entry


def entry_at(file: BinaryIO, offset: int) -> JournalEntry | None:
    """None if the record there is cut off or damaged."""
    room = os.fstat(file.fileno()).st_size - offset - _HEAD.size - _CHECKSUM.size
    if room < 0:
        return None
    file.seek(offset)
    head = file.read(_HEAD.size)
    key, size = _HEAD.unpack(head)
    if size > room:
        return None
    payload = file.read(size)
    is_sound = file.read(_CHECKSUM.size) == _CHECKSUM.pack(zlib.crc32(payload, zlib.crc32(head)))
    return JournalEntry(key, offset, payload) if is_sound else None


def read_journals(paths: Iterable[Path]) -> Iterator[tuple[int, bytes]]:
    return ((entry.key, entry.payload) for path in paths for entry in entries(path))
