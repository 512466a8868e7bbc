"""Loci from the source, through the sampler and into a journal, a batch at a time."""

import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.logging import logging_redirect_tqdm

from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.common.threads import in_background
from phyloacc_gpu.drivers.backends import Engine
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.inputs.source import Batch, Source
from phyloacc_gpu.jobs.probing import Order, Probed, fit_and_probe
from phyloacc_gpu.results.store import Recorder
from phyloacc_gpu.sampler.posterior import FAILED
from phyloacc_gpu.sampler.sampler import Sampler

log = logging.getLogger(__name__)

HandIn = Callable[[Batch, Probed], None]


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
    appending = threading.Lock()

    def record(batch: Batch, content: bytes) -> None:
        with appending:
            journal.append(int(batch.indices[0]), content)
            checkpoints.forget(batch.indices)
            progress.update(len(batch.indices))

    def record_probed(batch: Batch, probed: Probed) -> None:
        done = batch.take(probed.positions)
        for name in done.names[probed.fits.status == FAILED]:
            log.warning("Locus %s failed: a likelihood was not a finite number", name)
        record(done, recorder(done, probed.fits, probed.probes, probed.other_log_bf))

    def hand_in(batch: Batch, probed: Probed) -> None:
        begin(functools.partial(record_probed, batch, probed))

    def orders() -> Iterator[Order]:
        for batch in source.batches(indices, threads=engine.threads):
            if (is_skipped := batch.skip != "").any():
                skipped = batch.take(np.flatnonzero(is_skipped))
                record(skipped, recorder(skipped, None))
            yield from orders_of(source, batch, samplers, hand_in, checkpoints)

    with logging_redirect_tqdm(), sampling_progress(len(indices)) as progress, in_background(engine.threads) as begin:
        fit_and_probe(engine, orders())


def orders_of(
    source: Source,
    batch: Batch,
    samplers: Sequence[Sampler],
    hand_in: HandIn,
    checkpoints: Checkpoints | None = None,
) -> Iterator[Order]:
    """One for each problem, of the loci that are not skipped."""

    def task_of(part: Batch, sampler: Sampler) -> Task:
        return Task(sampler, part.loci, sampler.keys(part.names), part.indices, checkpoints)

    is_fitted = batch.skip == ""
    for problem in np.unique(batch.problems[is_fitted]):
        own, sampler = batch.take(np.flatnonzero((batch.problems == problem) & is_fitted)), samplers[problem]
        others = [task_of(other, sampler) for other in source.with_other_copies(own)]
        yield Order(task_of(own, sampler), functools.partial(hand_in, own), others)
