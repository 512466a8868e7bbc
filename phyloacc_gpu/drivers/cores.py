"""The cores of a GPU run. They do their share of its rounds, and fit some loci by themselves."""

import collections
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future

import numpy as np

from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.task import Result, Task
from phyloacc_gpu.sampler.fit import Bench, fit_loci, new_bench
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.state import DONE

STRETCH = 2**21
"""The budget of a call of `fit_loci`: about one typical locus, after which a core looks for work from the GPU."""

KEPT_BENCHES = 4

_own = threading.local()


def own_bench(sampler: Sampler, sites: int) -> Bench:
    """The calling thread's."""
    if not hasattr(_own, "benches"):
        _own.benches = functools.lru_cache(KEPT_BENCHES)(new_bench)
    return _own.benches(sampler, 1 << sites.bit_length())


class Cores:
    """`changed` guards all of a run's queues. `spare` is called under it, and gives loci to a core that has no work."""

    def __init__(
        self, changed: threading.Condition, spare: Callable[[], Task | None], report: Callable[[Result], None]
    ) -> None:
        self._changed, self._spare, self._report = changed, spare, report
        self._shares: collections.deque[tuple[Callable[[], None], Future[None]]] = collections.deque()
        self.alone: collections.deque[tuple[Task, bytes | None]] = collections.deque()
        self.is_closed = False

    def fit_alone(self, task: Task, begun: bytes | None = None) -> None:
        """One locus, perhaps from a snapshot."""
        with self._changed:
            self.alone.append((task, begun))
            self._changed.notify_all()

    def share(self, parts: Iterable[Callable[[], None]]) -> None:
        """Returns when the cores have called them all."""
        shares = [(part, Future[None]()) for part in parts]
        with self._changed:
            if self.is_closed:
                raise CancelledError
            self._shares += shares
            self._changed.notify_all()
        for _, future in shares:
            future.result()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            while self._shares:
                self._shares.pop()[1].cancel()
            self._changed.notify_all()

    def work(self) -> None:
        """A core's thread. The loci that have left the GPU come first, or their snapshots would pile up."""
        spare: Iterator[bool] | None = None
        while True:
            alone = share = None
            with self._changed:
                while not (self.is_closed or self.alone or self._shares or spare):
                    if task := self._spare():
                        spare = self._stretches(task, None)
                    else:
                        self._changed.wait()
                if self.is_closed:
                    return
                if self.alone:
                    alone = self.alone.popleft()
                    self._changed.notify_all()
                elif self._shares:
                    share = self._shares.popleft()
            if alone:
                collections.deque(self._stretches(*alone), maxlen=0)
            elif share:
                try:
                    share[1].set_result(share[0]())
                except BaseException as error:
                    share[1].set_exception(error)
            elif spare and not next(spare, False):
                spare = None

    def _stretches(self, task: Task, begun: bytes | None) -> Iterator[bool]:
        """Pauses after each stretch of work. Only the first locus may have a checkpoint."""
        sampler, fits, state = task.sampler, task.blank_fits(), task.sampler.new_state()
        bench = own_bench(sampler, int(np.diff(task.loci.starts).max()))
        if begun := begun or task.saved(0):
            checkpoints.restore(state, begun)
        locus, reported, due = 0, 0, time.monotonic() + checkpoints.INTERVAL
        while locus < len(task.keys) and not self.is_closed:
            locus = fit_loci(
                sampler.constants, sampler.first_chain, task.loci, task.keys, locus, state, bench, fits, STRETCH
            )
            if time.monotonic() >= due or locus == len(task.keys):
                if locus > reported:
                    self._report((task.indices[reported:locus], Fits._make(field[reported:locus] for field in fits)))
                if state.progress[0]["stage"] != DONE:
                    task.save(locus, checkpoints.snapshot(state))
                reported, due = locus, time.monotonic() + checkpoints.INTERVAL
            yield True
