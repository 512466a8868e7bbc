"""Loci from the source, through the sampler and into a journal, a batch at a time."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.logging import logging_redirect_tqdm

from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.inputs.source import Batch, Source
from phyloacc_gpu.results.store import Recorder
from phyloacc_gpu.sampler.posterior import FAILED, Fits
from phyloacc_gpu.sampler.sampler import Sampler

log = logging.getLogger(__name__)


@dataclass
class _InFlight:
    batch: Batch
    loci_left: int


def fit_source(
    source: Source,
    indices: NDArray[np.int64],
    samplers: Sequence[Sampler],
    engine: Engine,
    recorder: Recorder,
    journal: JournalWriter,
    checkpoints: Checkpoints,
) -> None:
    """The engine draws a batch when it has room, so reading and writing go on while it samples. `indices` ascend."""
    in_flight: dict[int, _InFlight] = {}
    task_of = np.zeros(len(source.catalogue), np.int32)  # a task goes by its first index

    def keep(batch: Batch, fits: Fits | None) -> None:
        journal.append(int(batch.indices[0]), recorder(batch, fits))
        checkpoints.forget(batch.indices)
        progress.update(len(batch.indices))

    def tasks() -> Iterator[Task]:
        for batch in source.batches(indices):
            if (is_skipped := batch.skip != "").any():
                keep(batch.take(np.flatnonzero(is_skipped)), None)
            for problem in np.unique(batch.problems[~is_skipped]):
                own, sampler = batch.take(np.flatnonzero((batch.problems == problem) & ~is_skipped)), samplers[problem]
                task_of[own.indices] = first = int(own.indices[0])
                in_flight[first] = _InFlight(own, len(own.indices))
                yield Task(sampler, own.loci, sampler.keys(own.names), own.indices, checkpoints)

    with (
        logging_redirect_tqdm(),
        sampling_progress(len(indices)) as progress,
        contextlib.closing(fit_on(engine, tasks())) as results,
    ):
        for fitted, fits in results:
            task = in_flight[first := int(task_of[fitted[0]])]
            done = task.batch.take(np.searchsorted(task.batch.indices, fitted))
            for name in done.names[fits.status == FAILED]:
                log.warning("Locus %s failed: a likelihood was not a finite number", name)
            keep(done, fits)
            task.loci_left -= len(fitted)
            if not task.loci_left:
                del in_flight[first]
