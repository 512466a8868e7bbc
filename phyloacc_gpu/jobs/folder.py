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
import re
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from phyloacc_gpu import __version__
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, remove_partials
from phyloacc_gpu.common.journal import journals_in
from phyloacc_gpu.common.outputs import (
    OWN_FOLDER,
    Outputs,
    Planned,
    Written,
    is_cut_off,
    is_same_work,
    mark_of,
    report_damage,
    write_record,
)
from phyloacc_gpu.common.provenance import FINGERPRINT_LENGTH, Identity
from phyloacc_gpu.common.unfinished import (
    ANY_DIGEST,
    UNFINISHED,
    digest_of,
    read_work_record,
    remove_matching,
    with_version,
)
from phyloacc_gpu.jobs.options import RunOptions
from phyloacc_gpu.results.calibration import calibration_outputs
from phyloacc_gpu.results.outputs import REPORT_FILES, report_outputs
from phyloacc_gpu.results.reader import RESULTS, stored_attribute
from phyloacc_gpu.results.store import open_results, read_attribute

_FINGERPRINT = "[0-9a-f]" * FINGERPRINT_LENGTH
CHEAP_CACHE_BYTES = 2**24


def texts_of(results: h5py.File) -> dict[str, bytes]:
    """The small files that stand beside results.h5, by name."""
    return {Path(name).name: text.encode() for name, text in read_attribute(results, "files").items()}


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

    def discard(self) -> None:
        remove_matching(self.checkpoints, "*-of-*.journal")
        remove_matching(self.folder, "[0-9]*-of-[0-9]*.*", f"{self.outline.name}*", f"{self.lengths.name}*")


class RunFolder:
    """With a run's `options`, its inputs are spared."""

    def __init__(self, out: Path, options: RunOptions | None = None) -> None:
        self.out, self.results, self._options = out, out / RESULTS, options
        self._unfinished = out / UNFINISHED
        self._record, self.cache = self._unfinished / "run.json", self._unfinished / "cache"
        self.outputs = Outputs(out, "run", options, self._stored)

    def _stored(self) -> Written | None:
        try:
            with open_results(self.results) as file:
                identity, texts = read_attribute(file, "identity"), texts_of(file)
        except InputError:
            return None
        return Written(identity, {**{name: mark_of(text) for name, text in texts.items()}, RESULTS: None})

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.out / OWN_FOLDER / "folder.lock")

    def at_rest(self) -> contextlib.AbstractContextManager[None]:
        """For a look at the folder, while no other job changes it. One that no job has used is left untouched."""
        is_used = self.results.exists() or (self.out / OWN_FOLDER).exists()
        return self.locked() if is_used else contextlib.nullcontext()

    def is_finished(self) -> bool:
        return self.results.exists() and not self._under_way()

    def _under_way(self) -> dict[str, Any] | None:
        record = read_work_record(self._record, "identity", "folder", "shards")
        if record and re.fullmatch(ANY_DIGEST, str(record["folder"])):  # that folder will be deleted
            return record
        return self._recovered() if self._record.exists() else None

    def _recovered(self) -> dict[str, Any] | None:
        """A damaged record, from the work itself."""
        for work in map(Work, self._unfinished.glob(ANY_DIGEST)):
            if work.has_outline() and (journals := work.journals()):
                with open_results(work.outline) as file:
                    identity, versions = (read_attribute(file, name) for name in ("identity", "versions"))
                shards = shard_of(max(journals, key=lambda path: path.stat().st_mtime_ns)).of
                identity = with_version(identity, versions["phyloacc-gpu"])
                return {"identity": identity, "folder": work.folder.name, "shards": shards}
        return None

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

    def holds(self, identity: Identity, options: RunOptions) -> bool:
        """Whether this run is finished here. Another run is refused, unless it may be overwritten."""
        if record := self._under_way():
            is_same_work(record["identity"], with_version(identity), options.overwrite, self._unfinished)
            return False
        if not self.outputs.holds(identity, options.overwrite):
            return False
        if (config := stored_attribute(self.out, "config")) is None:
            if is_cut_off(self.results):
                report_damage(self.results)
            return False
        # These act like another seed, so they count only when the user asks for new results.
        made_by = stored_attribute(self.out, "versions")["phyloacc-gpu"], config["backend"], config["gpu_sampler"]
        return not options.overwrite or made_by == (__version__, options.backend, options.gpu_sampler)

    def obstacles(self, texts: Planned) -> list[str]:
        """To results.h5, the texts beside it and the report."""
        tables = report_outputs(self.out, self._options).obstacles(dict.fromkeys(REPORT_FILES))
        return self.outputs.obstacles({RESULTS: None, **texts}) + tables

    def begin(self, identity: Identity, shards: int) -> Work:
        """Join this run if it is under way, and otherwise put it in the place of any other. Needs the lock."""
        identity, before = with_version(identity), self._under_way()
        if before and before["identity"] == identity:
            record = {**before, "shards": shards}
        else:
            if before:
                self._discard(Work(self._unfinished / before["folder"]))
            record = {"identity": identity, "folder": digest_of(identity), "shards": shards}
        if record != before or is_cut_off(self._record):
            write_record(self._record, record)
        return Work(self._unfinished / record["folder"])

    def _discard(self, work: Work) -> None:
        for lock in work.folder.glob("*.lock"):
            with locked(lock, f"A job with other options is still working in {self.out}. Stop it first."):
                pass
        work.discard()

    def remove_outputs(self) -> None:
        """Those of a run that is overwritten. Needs the lock."""
        report_outputs(self.out, self._options).remove()
        calibration_outputs(self.out, self._options).remove()
        self.outputs.remove()

    def end(self, keeps_cache: bool) -> None:
        """Once results.h5 is safe. Needs the lock."""
        self._record.unlink(missing_ok=True)
        remove_partials(self._record)
        for folder in list(self._unfinished.glob(ANY_DIGEST)):
            Work(folder).discard()
        if not keeps_cache:
            self.remove_cache()

    def remove_cache(self) -> None:
        remove_matching(self.cache, f"*-{_FINGERPRINT}", f"*-{_FINGERPRINT}.*")
        remove_matching(self._unfinished)

    def remove_if_unused(self) -> None:
        """After refused inputs. A cache that took long to make stays, for the corrected command."""
        with contextlib.suppress(OSError):
            if not self.work() and sum(path.stat().st_size for path in self.cache.rglob("*")) < CHEAP_CACHE_BYTES:
                self.remove_cache()
                self.out.rmdir()
