"""Loci from the source, through the sampler and into a journal, a batch at a time."""

import functools
import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.logging import logging_redirect_tqdm

from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.drivers.backends import Engine
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.inputs.source import Batch, Source
from phyloacc_gpu.jobs.probing import Order, Probed, fit_and_probe
from phyloacc_gpu.results.store import Recorder
from phyloacc_gpu.sampler.posterior import FAILED
from phyloacc_gpu.sampler.sampler import Sampler

log = logging.getLogger(__name__)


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

    def record(batch: Batch, content: bytes) -> None:
        journal.append(int(batch.indices[0]), content)
        checkpoints.forget(batch.indices)
        progress.update(len(batch.indices))

    def hand_in(batch: Batch, probed: Probed) -> None:
        done = batch.take(probed.positions)
        for name in done.names[probed.fits.status == FAILED]:
            log.warning("Locus %s failed: a likelihood was not a finite number", name)
        record(done, recorder(done, probed.fits, probed.probes, probed.other_log_bf))

    def task_of(batch: Batch, sampler: Sampler) -> Task:
        return Task(sampler, batch.loci, sampler.keys(batch.names), batch.indices, checkpoints)

    def orders() -> Iterator[Order]:
        for batch in source.batches(indices, threads=engine.threads):
            if (is_skipped := batch.skip != "").any():
                skipped = batch.take(np.flatnonzero(is_skipped))
                record(skipped, recorder(skipped, None))
            for problem in np.unique(batch.problems[~is_skipped]):
                own, sampler = batch.take(np.flatnonzero((batch.problems == problem) & ~is_skipped)), samplers[problem]
                others = [task_of(other, sampler) for other in source.with_other_copies(own)]
                yield Order(task_of(own, sampler), functools.partial(hand_in, own), others)

    with logging_redirect_tqdm(), sampling_progress(len(indices)) as progress:
        fit_and_probe(engine, orders())
