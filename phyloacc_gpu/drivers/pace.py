"""Telling the user that a GPU holds the cores up.

The cores cannot take its loci over instead. They round differently, so the results would depend on the timing.
"""

import contextlib
import logging
import time
from collections.abc import Iterator

from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.drivers.threaded import fit_on_threads

log = logging.getLogger(__name__)

JUDGED_AFTER, TRIAL_SECONDS, TRIAL_LOCI = 60.0, 3.0, 64
MARGIN = 1.5
"""The cores must seem so many times as fast, since the trial is short."""


class Pace:
    """Only the time that the caller waits for results counts against the GPU."""

    def __init__(self, threads: int) -> None:
        self._threads, self._sample = threads, list[Task]()
        self._loci, self._waited, self._is_judged = 0, 0.0, False

    def note_task(self, task: Task) -> None:
        room = min(TRIAL_LOCI - len(self._sample), len(task.keys))
        self._sample += [task.part([position])._replace(checkpoints=None) for position in range(room)]

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        if self._loci:  # the first results also wait for the compiler, and for the pools to fill
            self._waited += time.monotonic() - began

    def note_results(self, loci: int) -> None:
        self._loci += loci
        if self._waited > JUDGED_AFTER and not self._is_judged:
            self._is_judged, on_gpu, on_cores = True, self._loci / self._waited, self._threads * self._pace_of_a_core()
            if on_cores > MARGIN * on_gpu:
                log.warning(
                    "With the GPU, this run fits about %.3g loci a second, and the cores alone would fit about %.3g. "
                    "To leave the GPU out, stop the run and repeat it with backend=cpu. It carries on where it was.",
                    on_gpu,
                    on_cores,
                )

    def _pace_of_a_core(self) -> float:
        """The clock starts with the first result, so that compiling is not timed."""
        with contextlib.closing(fit_on_threads(self._sample, 1)) as results:
            next(results)
            began, fitted = time.monotonic(), 0
            for _ in results:
                fitted += 1
                if time.monotonic() - began > TRIAL_SECONDS:
                    break
            return fitted and fitted / (time.monotonic() - began)
