"""A run, or one shard of it, from the input files to the results. Called again, it carries on where it stopped."""

import contextlib
import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu import __version__
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, replacing, require_absent
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.journal import JournalWriter, journals_in, read_journals
from phyloacc_gpu.common.provenance import dotted, identity_of, nested, versions
from phyloacc_gpu.drivers.backends import choose_engine
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.settings import settings
from phyloacc_gpu.inputs.source import Source
from phyloacc_gpu.jobs.folder import RunFolder, Shard, Stamp, Work, shard_of
from phyloacc_gpu.jobs.merge import DEVICE, finish
from phyloacc_gpu.jobs.opening import open_source
from phyloacc_gpu.jobs.shards import shard_of_each
from phyloacc_gpu.jobs.stream import fit_loci
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.results.calls import DEFAULT_CUTOFFS, Cutoffs
from phyloacc_gpu.results.store import Recorder, open_results, read_problems, write_outline
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """conf/run.yaml documents these. Only `inputs` and `sampler` decide the results."""

    inputs: InputOptions
    out: Path = Path("results")
    sampler: Settings = dataclasses.field(default_factory=Settings)
    cutoffs: Cutoffs = DEFAULT_CUTOFFS
    backend: str = "auto"
    gpu_sampler: str = "host"
    threads: int | None = None
    shard: int | None = None
    shards: int = 1
    cache: Path | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.shard is not None and not 0 <= self.shard < self.shards:
            raise InputError(
                f"shard={self.shard} shards={self.shards}: shards are counted from 0, so the last is {self.shards - 1}."
            )

    @property
    def cache_folder(self) -> Path:
        return self.cache or RunFolder(self.out).cache

    def settings(self) -> dict[str, Any]:
        return {**settings(self.inputs), **dict(dotted(dataclasses.asdict(self.sampler), "sampler."))}

    def stamp(self) -> Stamp:
        return Stamp(identity_of(self.settings(), self.cache_folder), __version__, self.backend, self.gpu_sampler)


def run(job: Job, config: dict[str, Any] | None = None) -> Path:
    """The job that completes the last shard also merges. `config` is stored, as how the job was asked for."""
    folder, stamp = RunFolder(job.out), job.stamp()
    if folder.holds(stamp, job.overwrite):
        log.info("%s holds this run already.", folder.results)
        finish(folder, job.cutoffs)
    elif _run_shard(job, folder, stamp, config or _config_of(job)):
        finish(folder, job.cutoffs)
    else:
        log.info("Shard %d of %d is done. The last shard to finish will merge them all.", job.shard, job.shards)
    return job.out


def _config_of(job: Job) -> dict[str, Any]:
    paths = {"input.alignment": job.inputs.alignment, "input.model": job.inputs.model, "out": job.out}
    engine = {"backend": job.backend, "gpu_sampler": job.gpu_sampler, "threads": job.threads}
    return nested({**job.settings(), **paths, **engine, "calls": dataclasses.asdict(job.cutoffs)})


def _run_shard(job: Job, folder: RunFolder, stamp: Stamp, config: dict[str, Any]) -> bool:
    """Returns whether all shards are done."""
    shard = Shard(0, 1) if job.shard is None else Shard(job.shard, job.shards)
    engine = choose_engine(job.backend, job.threads or usable_cores(), job.gpu_sampler)
    try:
        source = open_source(job.inputs, job.cache_folder, engine.threads)
    except InputError:
        folder.remove_if_unused()
        raise
    with contextlib.ExitStack() as stack:
        with folder.locked():
            if folder.holds(stamp, job.overwrite):  # other jobs went on while the inputs were opened
                return True
            if not (job.overwrite or folder.work()):
                _spare_users_files(job.out, source.files)
            work = folder.begin(stamp, shard.of)
            folder.remove_outputs()
            what = "this run" if job.shard is None else f"shard {shard.number} of {shard.of}"
            stack.enter_context(
                locked(work.lock(shard), f"Another job is working on {what} in {job.out}. Let it finish.")
            )
            if not work.has_outline():
                _write_outline(work, source, job.inputs.mode, {"identity": stamp.identity, "config": config})
            recorder, problems = Recorder(work.outline, source.problems), _with_stored_thetas(source.problems, work)
            journal = stack.enter_context(JournalWriter(work.folder, str(shard)))
        is_left, earlier = _loci_left(work, shard, source), _may_overlap(journals_in(work.checkpoints), shard)
        checkpoints = stack.enter_context(
            contextlib.closing(Checkpoints(work.checkpoints, str(shard), earlier, is_left.item))
        )
        indices, tips = np.flatnonzero(is_left), len(problems[0].species.tips)
        log.info("%s loci of %d species, in %s mode", f"{len(indices):,}", tips, job.inputs.mode)
        journal.append(DEVICE, engine.name.encode())
        factories = [ChainFactory(problem, job.sampler, job.inputs.seed) for problem in problems]
        fit_loci(source, indices, factories, engine, recorder, journal, checkpoints)
    with folder.locked():
        if not folder.work():  # jobs with another number of shards were quicker
            return True
        work.mark(shard).touch()
        return work.is_done(shard.of)


def _spare_users_files(out: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        if (out / name).is_file() and (out / name).read_bytes() != text.encode():
            require_absent(out / name)


def _write_outline(work: Work, source: Source, mode: str, provenance: dict[str, Any]) -> None:
    with replacing(work.lengths) as partial, partial.open("wb") as file:
        np.save(file, source.catalogue.lengths)
    provenance = {**provenance, "versions": versions(), "notes": source.notes, "files": source.files}
    with replacing(work.outline) as partial:
        write_outline(partial, source, mode, provenance)


def _with_stored_thetas(problems: list[Problem], work: Work) -> list[Problem]:
    """If the cache was lost, thetas that were estimated again, on another processor, would not be the same."""
    with open_results(work.outline) as outline:
        pairs = zip(problems, read_problems(outline), strict=True)
    return [dataclasses.replace(problem, thetas=stored.thetas) for problem, stored in pairs]


def _loci_left(work: Work, shard: Shard, source: Source) -> NDArray[np.bool_]:
    is_left = shard_of_each(source.catalogue.lengths, shard.of) == shard.number
    mine = np.count_nonzero(is_left)
    for key, _ in read_journals(_may_overlap(work.journals(), shard)):
        if key != DEVICE:
            is_left[key] = False
    if done := mine - np.count_nonzero(is_left):
        log.info("Carrying on: %s of %s loci are done already.", f"{done:,}", f"{mine:,}")
    return is_left


def _may_overlap(journals: list[Path], shard: Shard) -> list[Path]:
    return [path for path in journals if shard_of(path) == shard or shard_of(path).of != shard.of]
