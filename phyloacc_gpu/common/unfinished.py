"""Work that is under way in an output folder, and who may carry it on."""

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from phyloacc_gpu import __version__
from phyloacc_gpu.common.files import remove_partials
from phyloacc_gpu.common.journal import JournalWriter, journals_in, read_journals
from phyloacc_gpu.common.outputs import is_cut_off, is_same_work, read_record, refuse, report_damage, write_record
from phyloacc_gpu.common.provenance import Identity

UNFINISHED = "unfinished"
DIGEST_LENGTH = 16
ANY_DIGEST = "[0-9a-f]" * DIGEST_LENGTH


def with_version(identity: Identity, version: str | None = None) -> Identity:
    """Only the version that began a piece of work may carry it on."""
    return {**identity, "version of phyloacc-gpu": version or __version__}


def digest_of(identity: Identity) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def read_work_record(path: Path, *keys: str) -> dict[str, Any] | None:
    """None if there is none, or it is damaged. Someone else's file of that name is refused."""
    if not os.path.lexists(path):
        return None
    if (record := read_record(path, *keys)) is None and os.path.lexists(path):  # another job may just have ended it
        if not is_cut_off(path):
            refuse([f"{path} exists already, and was not written by this command"])
        report_damage(path)
    return record


def remove_matching(folder: Path, *patterns: str) -> None:
    """What we put into a working folder, and then the folder, unless it holds something of the user's."""
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


class UnfinishedWork:
    """The journals of a command that is one process, kept until its outputs are safe.

    They are named by the digest of their identity, so none is lost with a damaged record.
    """

    def __init__(self, out: Path, name: str) -> None:
        self.folder = out / UNFINISHED / name
        self._record = self.folder / "identity.json"

    def take_up(self, identity: Identity, overwrite: bool) -> tuple[dict[int, bytes], JournalWriter]:
        """What earlier attempts finished, and a journal for the rest. Other work is refused, or overwritten."""
        wanted, stored = with_version(identity), read_work_record(self._record, *with_version({}))
        if stored and not is_same_work(stored, wanted, overwrite, self.folder):
            self.discard()
        if stored != wanted:
            write_record(self._record, wanted)
        done = dict(read_journals(journals_in(self.folder, digest_of(wanted))))
        return done, JournalWriter(self.folder, digest_of(wanted))

    def is_empty(self) -> bool:
        return not any(read_journals(journals_in(self.folder)))

    def discard(self) -> None:
        remove_partials(self._record)
        remove_matching(self.folder, "*.*.journal", self._record.name)
        remove_matching(self.folder.parent)
