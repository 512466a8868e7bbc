"""A run's output folder, which many jobs share.

    results.h5              appears whole, once all loci are done
    unfinished/run.json     says which run is under way; it goes once results.h5 is safe
    unfinished/cache/       what all shards need of the inputs
    unfinished/DIGEST/      that run's outline, and its journals, locks and marks, each named K-of-N after its shard
    unfinished/DIGEST/checkpoints/  journals of the loci that are taking long

Every change but an append to a journal happens under the folder's lock. A locus is recorded under its index in the
whole run, so the work of any shard counts, however many shards the next attempt has.
"""

import contextlib
import hashlib
import json
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, remove_partials, require_absent
from phyloacc_gpu.common.journal import journals_in
from phyloacc_gpu.common.provenance import Identity, differences, require_same
from phyloacc_gpu.common.record import write_record
from phyloacc_gpu.results.outputs import OUTPUT_FILES
from phyloacc_gpu.results.reader import RESULTS
from phyloacc_gpu.results.store import open_results, read_attribute

DIGEST_LENGTH = 16
CHEAP_CACHE_BYTES = 2**24


class Stamp(NamedTuple):
    """Only the identity must match for a finished run to stand. The rest act like another seed."""

    identity: Identity
    version: str
    backend: str
    gpu_sampler: str


def _with_version(stamp: Stamp) -> Identity:
    """One run must not mix the loci of two versions."""
    return {**stamp.identity, "version of phyloacc-gpu": stamp.version}


class Shard(NamedTuple):
    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}-of-{self.of}"


def shard_of(path: Path) -> Shard:
    return Shard(*map(int, path.name.split(".")[0].split("-of-")))


class Work:
    """The files of a run that is under way."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outline, self.lengths = folder / "outline.h5", folder / "lengths.npy"
        self.checkpoints = folder / "checkpoints"

    def has_outline(self) -> bool:
        """It is written last, and again if it is found damaged."""
        with contextlib.suppress(InputError), open_results(self.outline):
            return self.lengths.exists()
        return False

    def journals(self) -> list[Path]:
        return journals_in(self.folder)

    def lock(self, shard: Shard) -> Path:
        return self.folder / f"{shard}.lock"

    def mark(self, shard: Shard) -> Path:
        """It exists once the shard is done."""
        return self.folder / f"{shard}.done"

    def is_done(self, shards: int) -> bool:
        return len(list(self.folder.glob(f"*-of-{shards}.done"))) == shards


class RunFolder:
    def __init__(self, out: Path) -> None:
        self.out, self.results = out, out / RESULTS
        self._unfinished = out / "unfinished"
        self._record, self.cache = self._unfinished / "run.json", self._unfinished / "cache"

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.out / ".lock")

    def is_finished(self) -> bool:
        return self.results.exists() and not self._record.exists()

    def _under_way(self) -> dict[str, Any] | None:
        try:
            record = dict(json.loads(self._record.read_bytes()))
            if not re.fullmatch("[0-9a-f]+", str(record.get("folder"))):  # that folder will be deleted
                raise ValueError
            return record
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(f"{self._record} is damaged. Delete it, and repeat the run: no locus is lost.") from error

    def work(self) -> Work | None:
        record = self._under_way()
        return None if record is None else Work(self._unfinished / record["folder"])

    def shards(self) -> int:
        """How many the latest job said there are."""
        return int((self._under_way() or {})["shards"])

    def shards_left(self, shards: int) -> list[int]:
        """All, if each is marked as done and yet there are no results, since a journal may be damaged."""
        if self.is_finished():
            return []
        work = self.work()
        left = [number for number in range(shards) if not (work and work.mark(Shard(number, shards)).exists())]
        return left or list(range(shards))

    def holds(self, stamp: Stamp, overwrite: bool) -> bool:
        """Whether this run is finished here. Another run is refused, unless it may be overwritten."""
        if record := self._under_way():
            if not overwrite:
                require_same(record["identity"], _with_version(stamp), self._unfinished)
            return False
        if not self.results.exists():
            if not overwrite:
                require_absent(*(self.out / name for name in OUTPUT_FILES))
            return False
        try:
            stored = self._finished_stamp()
        except InputError as error:
            if overwrite:
                return False
            raise InputError(f"{error} Or choose another out, or set overwrite=true.") from error
        if not overwrite:
            require_same(stored.identity, stamp.identity, self.results)
            return True
        return not differences(stored.identity, stamp.identity) and stored[1:] == stamp[1:]

    def _finished_stamp(self) -> Stamp:
        with open_results(self.results) as file:
            identity, versions, config = (read_attribute(file, name) for name in ("identity", "versions", "config"))
        return Stamp(identity, versions["phyloacc-gpu"], config["backend"], config["gpu_sampler"])

    def begin(self, stamp: Stamp, shards: int) -> Work:
        """Join this run if it is under way, and otherwise put it in the place of any other. Needs the lock."""
        identity, before = _with_version(stamp), self._under_way()
        if before and not differences(before["identity"], identity):
            record = {**before, "shards": shards}
        else:
            if before:
                self._discard(self._unfinished / before["folder"])
            digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]
            record = {"identity": identity, "folder": digest, "shards": shards}
        if record != before:
            write_record(self._record, record)
        return Work(self._unfinished / record["folder"])

    def _discard(self, work: Path) -> None:
        for lock in work.glob("*.lock"):
            with locked(lock, f"A job with other settings is still working in {self.out}. Stop it first."):
                pass
        shutil.rmtree(work, ignore_errors=True)

    def remove_outputs(self) -> None:
        """Those of a run that is overwritten, so that they cannot pass for the new ones. Needs the lock."""
        for name in (*OUTPUT_FILES, self.results.name):
            (self.out / name).unlink(missing_ok=True)

    def end(self) -> None:
        """Once results.h5 is safe. Needs the lock."""
        self._record.unlink(missing_ok=True)
        remove_partials(self._record)
        for folder in self._unfinished.glob("[0-9a-f]" * DIGEST_LENGTH):
            shutil.rmtree(folder, ignore_errors=True)
        self.remove_cache()

    def remove_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        with contextlib.suppress(OSError):  # it stays if it holds something of the user's
            self._unfinished.rmdir()

    def remove_if_unused(self) -> None:
        """After refused inputs. A cache that took long to make stays, for the corrected command."""
        with contextlib.suppress(OSError):
            if not self.work() and sum(path.stat().st_size for path in self.cache.rglob("*")) < CHEAP_CACHE_BYTES:
                self.remove_cache()
                self.out.rmdir()
