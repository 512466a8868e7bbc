"""A run's time, from fitting and probing a few of its loci, with their second fits."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts.probes import Prober
from phyloacc_gpu.common.bundles import mapped
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.drivers.backends import choose_engine, forecast
from phyloacc_gpu.inputs.source import Batch, Source
from phyloacc_gpu.jobs.options import SummarizeOptions
from phyloacc_gpu.jobs.probing import Order, Probed, fit_and_probe
from phyloacc_gpu.jobs.stream import HandIn, orders_of
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

_STRATA, _READ_AT_A_TIME = 8, 16
_ANY_VALUE = 0.25
"""It will do for a rate, a probability or a base's frequency."""


def run_trial(options: SummarizeOptions, source: Source, usable: NDArray[np.int64]) -> str:
    """A sentence on the time that the `usable` loci will take. No locus is begun after `trial_seconds`."""
    cpu_seconds = forecast(len(usable), source.problems)
    engine = choose_engine(options.backend, options.threads or usable_cores(), cpu_seconds=cpu_seconds)
    order = _spread_over_lengths(usable, source.catalogue.lengths[usable], np.random.default_rng(options.seed))

    def orders(indices: NDArray[np.int64], settings: Settings, hand_in: HandIn) -> Iterator[Order]:
        """Of one locus each, so that little is under way when the time is up."""
        samplers = [Sampler(problem, settings, options.seed) for problem in source.problems]
        for part in np.array_split(indices, -(-len(indices) // _READ_AT_A_TIME)):
            for batch in source.batches(part):
                for position in np.arange(len(batch.indices))[:, None]:
                    yield from orders_of(source, batch.take(position), samplers, hand_in)

    def probe_anyway(batch: Batch, probed: Probed) -> None:
        fits = mapped(lambda field: np.nan_to_num(field, nan=_ANY_VALUE), probed.fits)
        Prober(source.problems[batch.problems[0]])(batch.loci, fits)

    briefest = replace(options.sampler, min_effort=0, max_effort=1)
    fit_and_probe(engine, orders(order[:1], briefest, probe_anyway))  # compiling is not timed
    # Threads stand idle while a trial's last loci finish, but seldom in a run. So on the CPU, their own time counts.
    clock, done = time.perf_counter if engine.devices else time.process_time, list[int]()
    timed = orders(order, options.sampler, lambda batch, _: done.extend(batch.indices))
    start, deadline = clock(), time.monotonic() + options.trial_seconds
    in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, timed)
    fit_and_probe(engine, itertools.chain([next(timed)], in_time))
    fitted = len(done)
    seconds = (clock() - start) * len(usable) / fitted
    if engine.devices:
        return f"Time: about {_duration(seconds)} on {engine.name}, from a trial of {fitted:,} loci"
    threads = min(engine.threads, usable_cores(), len(usable))
    return (
        f"Time: about {_duration(seconds / threads)} on {threads} of this machine's cores, or {_duration(seconds)} of "
        f"CPU time, from a trial of {fitted:,} loci"
    )


def _spread_over_lengths(
    loci: NDArray[np.int64], lengths: NDArray[np.int64], random: np.random.Generator
) -> NDArray[np.int64]:
    """A random order in which every few loci cover the range of lengths, on which their cost depends most."""
    strata = np.array_split(loci[np.argsort(lengths, kind="stable")], _STRATA)
    turns = np.concatenate([random.permutation(len(stratum)) + random.random(len(stratum)) for stratum in strata])
    return np.concatenate(strata)[np.argsort(turns)]


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} seconds"
