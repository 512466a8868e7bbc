"""All loci, from memory to results."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from phyloacc_gpu.likelihood.device import Device
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.pipeline.backends import Engine, fit_on
from phyloacc_gpu.pipeline.task import Task
from phyloacc_gpu.sampler.fit import LocusResult, reason_to_skip, without_numbers
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)

_PROGRESS = "{n_fmt}/{total_fmt} loci |{bar}| {elapsed} spent, {remaining} left"


def fit_loci(
    factory: ChainFactory, loci: Sequence[Locus], device: Device | None, threads: int
) -> Iterator[tuple[int, LocusResult]]:
    """Yields the index and the result of every locus, in no fixed order, and shows the progress."""
    skipped = {index: reason for index, locus in enumerate(loci) if (reason := reason_to_skip(locus))}
    usable = {index: locus for index, locus in enumerate(loci) if index not in skipped}
    results = fit_on(Engine((device,) if device else (), threads), (Task(k, factory, v) for k, v in usable.items()))
    statuses = Counter(skipped.values())
    for index, reason in skipped.items():
        yield index, without_numbers(reason, factory.problem)
    # Loci differ a hundredfold in cost, so the time left rests on the whole run's pace (no smoothing).
    interval = 0.2 if sys.stderr.isatty() else 30
    with logging_redirect_tqdm():
        pace = {"smoothing": 0, "mininterval": interval, "maxinterval": interval, "miniters": 1}
        for index, result in tqdm(results, total=len(usable), bar_format=_PROGRESS, **pace):
            statuses[result.status] += 1
            yield index, result
    log.info("Loci by status: %s", ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()))
