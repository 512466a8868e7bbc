"""The one owner of output folders. It decides whether a command's work is done, may carry on, or may be replaced.

A command writes drafts, and they are moved into place together. Its ledger, `.phyloacc-gpu/COMMAND.json`, then holds
the work's identity, and the size and checksum of each file. So a file in the folder is one of these:

    as we wrote it      it may be replaced, and it goes when the next result has no such file
    cut off             it is made again, since it holds nothing that the new one lacks
    changed since       it is the user's now, as is any file that the ledger lacks, and it is never replaced or deleted
    an input            the same, even if we wrote it
"""

import contextlib
import functools
import hashlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, remove_partials, write_text
from phyloacc_gpu.common.options import input_files
from phyloacc_gpu.common.provenance import METHOD, Identity, checksum, differences

log = logging.getLogger(__name__)

OWN_FOLDER = ".phyloacc-gpu"
_HDF5_SIGNATURE, _RECORD_OPENING = b"\x89HDF\r\n\x1a\n", b'{\n  "'

Planned = Mapping[str, bytes | Path | None]
"""The names of the files to be written, each with its content or its draft if that is known."""


class Written(NamedTuple):
    """`files` has each one's size and checksum, or None where only a stored result vouches for it."""

    identity: Identity
    files: Mapping[str, Sequence[Any] | None]


def vouching(identity: Identity, names: Iterable[str]) -> Written:
    return Written(identity, dict.fromkeys(names))


class Outputs:
    """The files of one command in one folder. `options` are the command's, whose inputs are spared.

    `stored` reads what the command's own result says of itself. That stands in for the ledger where there is none: in
    a folder of version 0.1.0, or one that was copied without its hidden files.
    """

    def __init__(
        self, folder: Path, command: str, options: Any = None, stored: Callable[[], Written | None] = lambda: None
    ) -> None:
        self.folder, self._command, self._options, self._stored = folder, command, options, stored
        self._ledger, self._lock, self._drafts = (
            folder / OWN_FOLDER / f"{command}.{ending}" for ending in ("json", "lock", "partial")
        )

    def written(self) -> Written | None:
        ledger, stored = self._read_ledger(), self._stored()
        if ledger and stored:  # the result may have been copied here from elsewhere
            return Written(stored.identity or ledger.identity, ledger.files)
        return ledger or stored

    def _read_ledger(self) -> Written | None:
        try:
            identity, files = Written(**json.loads(self._ledger.read_bytes()))
            return Written(dict(identity), {Path(name).name: mark for name, mark in files.items()})
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError, AttributeError):
            report_damage(self._ledger)
            return None

    def holds(self, identity: Identity, overwrite: bool) -> bool:
        """Whether this work was written here. Other work is refused, unless it may be overwritten."""
        written = self.written()
        return written is not None and is_same_work(written.identity, identity, overwrite, self.folder)

    def is_whole(self, names: Iterable[str] = ()) -> bool:
        """Whether nothing needs to be made again. `names` must be there too, whatever the ledger lists."""
        if not (ledger := self._read_ledger()) or not all((self.folder / name).exists() for name in names):
            return False
        marks = {self.folder / name: mark for name, mark in ledger.files.items() if mark}
        if not all(path.is_file() and path.stat().st_size >= size for path, (size, _) in marks.items()):
            return False
        for path, mark in marks.items():
            if path.suffix != ".h5" and _mark(path) != mark:  # a store is slow to read, and nobody edits it by hand
                _report_change(path)
        return True

    def is_done(self, identity: Identity, plan: Planned, overwrite: bool) -> bool:
        """For work that `overwrite` always redoes. If it is not done, nothing stands in the way of `plan`."""
        is_same = self.holds(identity, overwrite=True)
        if is_same and not overwrite:
            return self.is_whole()
        refuse(self.obstacles(plan, identity))
        self.holds(identity, overwrite)
        return False

    def obstacles(self, plan: Planned, identity: Identity | None = None) -> list[str]:
        """The files that `plan` would destroy, each with the reason. Ask before any long work, and `refuse` them."""
        written = self.written() or Written({}, {})
        faults = {name: self._fault(name, content, written.files) for name, content in plan.items()}
        if identity == written.identity:  # only the drafts can tell whether a shorter file was cut off
            faults = {name: fault for name, fault in faults.items() if not self._is_shorter(name, written)}
        return [f"{self.folder / name} {fault}" for name, fault in faults.items() if fault]

    def has_shorter_file(self) -> bool:
        """One that was cut off, or from which the user took something out."""
        written = self.written()
        return written is not None and any(self._is_shorter(name, written) for name in written.files)

    def _is_shorter(self, name: str, written: Written) -> bool:
        path, mark = self.folder / name, written.files.get(name)
        return mark is not None and path.is_file() and path.stat().st_size < mark[0] and not self._is_input(path)

    def _fault(self, name: str, new: bytes | Path | None, files: Mapping[str, Sequence[Any] | None]) -> str | None:
        path = self.folder / name
        if not os.path.lexists(path) or _is_equal(path, new):
            return None
        if self._is_input(path):
            return "is an input of this command"
        if is_cut_off(path) and (name in files or path.stat().st_size):
            return None
        if name not in files or not path.is_file():
            return "exists already, and was not written by this command"
        if files[name] in (None, _mark(path)) or _is_start_of(path, new):
            return None
        return "was changed or cut off after it was written"

    def _is_input(self, path: Path) -> bool:
        return path.exists() and _inode(path) in self._inputs

    @functools.cached_property
    def _inputs(self) -> set[tuple[int, int]]:
        files = input_files(self._options).values() if self._options else ()
        return set(map(_inode, itertools.chain(*files)))

    @contextlib.contextmanager
    def writing(self, identity: Identity, overwrite: bool, *, adding: bool = False) -> Iterator[Path]:
        """Gives an empty folder for the drafts. They take the place of all earlier files, unless `adding` to them.

        Without `overwrite`, to write the same work again only mends it, and passes over what the user has changed.
        """
        own = self._ledger.parent
        new_folders = list(itertools.takewhile(lambda folder: not folder.exists(), (own, *own.parents)))
        try:
            with locked(self._lock, f"Another job is writing the same files in {self.folder}. Let it finish."):
                shutil.rmtree(self._drafts, ignore_errors=True)  # a killed job may have left gigabytes
                self._drafts.mkdir()
                try:
                    yield self._drafts
                    self._move_in(identity, overwrite, adding)
                finally:
                    shutil.rmtree(self._drafts, ignore_errors=True)
                    if not self._ledger.exists():
                        self._lock.unlink(missing_ok=True)
        finally:
            for folder in new_folders:  # a command that fails leaves nothing behind
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def obstacles_to_drafts(self, identity: Identity, overwrite: bool) -> list[str]:
        changed = self._passed_over(identity, overwrite)
        return self.obstacles({path.name: path for path in sorted(self._drafts.iterdir()) if path.name not in changed})

    def _passed_over(self, identity: Identity, overwrite: bool) -> list[str]:
        if overwrite or not (before := self.written()) or before.identity != identity:
            return []
        drafts = {path.name: path for path in self._drafts.iterdir() if path.name in before.files}
        marks = {name: before.files[name] or _mark(draft) for name, draft in drafts.items()}
        return [name for name, draft in drafts.items() if self._fault(name, draft, marks)]

    def _move_in(self, identity: Identity, overwrite: bool, adding: bool) -> None:
        """The old files go before the ledger changes, so that after a kill they cannot pass for the new ones."""
        refuse(self.obstacles_to_drafts(identity, overwrite))
        before, changed = self.written() or Written({}, {}), self._passed_over(identity, overwrite)
        drafts = {path.name: path for path in sorted(self._drafts.iterdir())}
        files = {name: mark for name, mark in before.files.items() if adding and (self.folder / name).is_file()}
        files = {name: mark or _mark(self.folder / name) for name, mark in files.items()}
        for name, draft in list(drafts.items()):
            path = self.folder / name
            if name not in before.files and _is_equal(path, draft):  # it needs no writing, and stays the user's
                del drafts[name]
                continue
            files[name] = _mark(draft)
            if name in changed:
                _report_change(path)
            if name in changed or self._is_input(path):
                del drafts[name]
            elif is_cut_off(path) or (_is_start_of(path, draft) and self._is_shorter(name, before)):
                report_damage(path)
        for draft in drafts.values():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        self._delete([name for name in before.files if name not in files], before)
        for name in drafts:
            (self.folder / name).unlink(missing_ok=True)
        remove_partials(self._ledger)
        write_record(self._ledger, Written(identity, files)._asdict())
        for name, draft in drafts.items():
            draft.replace(self.folder / name)

    def _delete(self, names: Iterable[str], written: Written) -> None:
        for name in names:
            if self._fault(name, None, written.files):
                log.warning(
                    "%s is of an earlier result, but stays: it is an input, or was changed.", self.folder / name
                )
            else:
                (self.folder / name).unlink(missing_ok=True)

    def remove(self) -> None:
        """All that is still ours, so that it cannot pass for a part of the next result."""
        if written := self.written():
            self._delete(written.files, written)
        self._ledger.unlink(missing_ok=True)


def refuse(obstacles: Sequence[str]) -> None:
    if obstacles:
        raise InputError(
            f"{'; '.join(obstacles)}. Not even overwrite=true replaces such a file. Move "
            f"{'them' if len(obstacles) > 1 else 'it'}, or write to another folder."
        )


def is_same_work(stored: Identity, wanted: Identity, overwrite: bool, place: Path) -> bool:
    """Other work is refused, unless it may be overwritten."""
    if not (different := differences(stored, wanted)) or overwrite or not stored:
        return not different
    if METHOD in different:
        cause = "by another version of the method, whose numbers may differ. "
    else:
        before = {key: json.dumps(stored[key]) for key in different if key in stored}
        changes = [f"{key} was {text}. " for key, text in before.items() if len(text) < 200 and "sha256:" not in text]
        cause = f"with another {', '.join(different)}. {''.join(changes)}"
    raise InputError(f"{place} was made {cause}Choose another folder, or set overwrite=true.")


def _mark(path: Path) -> list[Any]:
    return [path.stat().st_size, checksum(path)]


def mark_of(content: bytes) -> list[Any]:
    return [len(content), f"sha256:{hashlib.sha256(content).hexdigest()}"]


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_equal(path: Path, new: bytes | Path | None) -> bool:
    if new is None or not path.is_file():
        return False
    return path.stat().st_size == _size(new) and _is_start_of(path, new)


def _size(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _is_start_of(path: Path, new: bytes | Path | None) -> bool:
    """An empty file is the start of any."""
    if not path.is_file():
        return False
    if not isinstance(new, Path):
        return path.stat().st_size <= len(new or b"") and (new or b"").startswith(path.read_bytes())
    with path.open("rb") as short, new.open("rb") as long:
        return all(block == long.read(len(block)) for block in iter(lambda: short.read(2**20), b""))


def is_cut_off(path: Path) -> bool:
    """Whether it starts like one of our records or stores, and yet cannot be read."""
    if not path.is_file() or not (opening := {".json": _RECORD_OPENING, ".h5": _HDF5_SIGNATURE}.get(path.suffix)):
        return False
    with path.open("rb") as file:
        if not opening.startswith(file.read(len(opening))):
            return False
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            import h5py

            h5py.File(path, locking=False).close()
    except (ValueError, OSError):
        return True
    return False


def report_damage(path: Path) -> None:
    _warn_once(f"{path} is damaged, and is made again.", path.stat().st_ctime_ns)


def _report_change(path: Path) -> None:
    message = f"{path} was changed after it was written, and is left as it is. To have it made again, delete it."
    _warn_once(message, path.lstat().st_ctime_ns)


@functools.cache
def _warn_once(message: str, _changed: int) -> None:
    log.warning("%s", message)


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_record(path: Path, *keys: str) -> dict[str, Any] | None:
    """None unless the file is there and whole, and has these keys."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and record.keys() >= set(keys) else None


def recorded_in(record: Path, names: Sequence[str], *results: str) -> Written | None:
    """What a short command's record vouches for. It holds the command's identity, and `results` besides."""
    identity = {key: value for key, value in (read_record(record) or {}).items() if key not in results}
    if not (inputs := [value for value in identity.values() if str(value).startswith("sha256:")]):
        return None
    if METHOD not in identity:  # version 0.1.0 left an input where it was, if it had the name of an output
        paths = (record.with_name(name) for name in names)
        names = [path.name for path in paths if not (path.is_file() and checksum(path) in inputs)]
    return vouching(identity, [*names, record.name])
