"""The cores of a GPU run. They do their share of its rounds, and fit the long and the hard loci by themselves."""

import collections
import functools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future

from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.task import Result, Task
from phyloacc_gpu.sampler.fit import Bench, fit_loci, new_bench
from phyloacc_gpu.sampler.sampler import Sampler

STRETCH = 2**21
"""The budget of a call of `fit_loci`: about one typical locus, after which a core may stop or checkpoint."""

KEPT_BENCHES = 4

_own = threading.local()


def own_bench(sampler: Sampler, sites: int) -> Bench:
    """The calling thread's."""
    if not hasattr(_own, "benches"):
        _own.benches = functools.lru_cache(KEPT_BENCHES)(new_bench)
    return _own.benches(sampler, 1 << sites.bit_length())


class Cores:
    """`changed` guards all of a run's queues."""

    def __init__(self, changed: threading.Condition, report: Callable[[Result], None]) -> None:
        self._changed, self._report = changed, report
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
        while True:
            alone = share = None
            with self._changed:
                self._changed.wait_for(lambda: self.is_closed or self.alone or self._shares)
                if self.is_closed:
                    return
                if self.alone:
                    alone = self.alone.popleft()
                    self._changed.notify_all()
                elif self._shares:
                    share = self._shares.popleft()
            if alone:
                self._fit(*alone)
            elif share:
                try:
                    share[1].set_result(share[0]())
                except BaseException as error:
                    share[1].set_exception(error)

    def _fit(self, task: Task, begun: bytes | None) -> None:
        sampler, fits, state = task.sampler, task.blank_fits(), task.sampler.new_state()
        bench, due = own_bench(sampler, len(task.loci.columns)), time.monotonic() + checkpoints.INTERVAL
        if begun := begun or task.saved(0):
            checkpoints.restore(state, begun)
        while not self.is_closed:
            if fit_loci(sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, bench, fits, STRETCH):
                self._report((task.indices, fits))
                return
            if time.monotonic() >= due:
                task.save(0, checkpoints.snapshot(state))
                due = time.monotonic() + checkpoints.INTERVAL
