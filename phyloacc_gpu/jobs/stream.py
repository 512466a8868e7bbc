"""Loci from the source, through the sampler and into a journal, a few at a time."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm.contrib.logging import logging_redirect_tqdm

from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.inputs.source import Entry, Source
from phyloacc_gpu.results.store import Recorder
from phyloacc_gpu.sampler.fit import LocusResult, reason_to_skip, without_numbers
from phyloacc_gpu.sampler.start import ChainFactory


def fit_loci(
    source: Source,
    indices: NDArray[np.int64],
    factories: Sequence[ChainFactory],
    engine: Engine,
    recorder: Recorder,
    journal: JournalWriter,
    checkpoints: Checkpoints,
) -> None:
    """The engine draws a locus when it has room, so reading and writing go on while it samples the others."""
    in_flight: dict[int, Entry] = {}

    def keep(entry: Entry, result: LocusResult) -> None:
        journal.append(entry.index, recorder(entry, result))
        checkpoints.forget(entry.index)
        progress.update()

    def tasks() -> Iterator[Task]:
        for entry in source.read(indices):
            if reason := entry.skip or reason_to_skip(entry.locus):
                keep(entry, without_numbers(reason, source.problems[entry.problem]))
            else:
                in_flight[entry.index] = entry
                yield Task(entry.index, factories[entry.problem], entry.locus, checkpoints)

    with (
        logging_redirect_tqdm(),
        sampling_progress(len(indices)) as progress,
        contextlib.closing(fit_on(engine, tasks())) as results,
    ):
        for index, result in results:
            keep(in_flight.pop(index), result)
