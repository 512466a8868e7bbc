"""All that is sampled for a locus: its fit, the probes of a call, and second fits.

A call is fitted again without its most influential species. A locus whose copies differ is also fitted with the others.
"""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts.probes import Prober, Probes, blank_probes, is_worth_probing, leading_evidence
from phyloacc_gpu.common.bundles import rows_of
from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.model.locus import MISSING, Loci
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler

REFIT_EVIDENCE = 3.0
"""Only a locus with a log Bayes factor above this is fitted again."""
REFIT_ERROR_FACTOR = 2.5
"""A second fit may have errors so many times as large."""

PROBED_AT_A_TIME = 64

Positions = NDArray[np.int64]
"""Of some loci in their task, ascending."""


class Probed(NamedTuple):
    positions: Positions
    fits: Fits
    probes: Probes
    other_log_bf: NDArray[np.float64]


class Order(NamedTuple):
    """`hand_in` is given the loci as they become complete. `other_copies` has some of them, by the same indices."""

    task: Task
    hand_in: Callable[[Probed], None]
    other_copies: Sequence[Task] = ()


def fit_and_probe(engine: Engine, orders: Iterable[Order]) -> None:
    """Orders are drawn and handed in on the caller's thread. Their indices ascend, and are not negative."""
    with ThreadPoolExecutor(engine.threads) as pool:
        run = _Run(engine, pool)
        run.fit(orders)
        if run.unprobed:  # loci that finished after the engine drew its last task
            run.fit(())


class _Findings:
    """Those of one order. `steps_left` counts the fits and probes that each locus still waits for."""

    def __init__(self, order: Order) -> None:
        self.task, self._hand_in, count = order.task, order.hand_in, len(order.task.keys)
        self.fits, self.probes = self.task.blank_fits(), blank_probes(count)
        self.other_log_bf, self.steps_left = np.full((count, 3), np.nan), np.zeros(count, np.int8)

    def end_step(self, positions: Positions) -> None:
        self.steps_left[positions] -= 1
        if len(done := positions[self.steps_left[positions] == 0]):
            self._hand_in(Probed(done, rows_of(self.fits, done), rows_of(self.probes, done), self.other_log_bf[done]))


class _Fitting(NamedTuple):
    """A task that the engine has. `positions` are those of its loci among the findings."""

    findings: _Findings
    indices: NDArray[np.int64]
    positions: Positions
    keep: Callable[[Positions, Fits], None]


class _Run:
    def __init__(self, engine: Engine, pool: Executor) -> None:
        self._engine, self._pool, self._lowest_index = engine, pool, 0
        self._fitting: dict[int, _Fitting] = {}  # by the index of each locus
        self.unprobed: collections.defaultdict[_Findings, list[int]] = collections.defaultdict(list)
        self._probing: collections.deque[tuple[_Findings, Positions, Future[Probes]]] = collections.deque()
        self._prober = functools.cache(lambda sampler: Prober(sampler.problem))
        # On a GPU, the few loci of a rougher sampler would take a whole pool.
        self._refitter = functools.cache(lambda sampler: sampler if engine.devices else _rough(sampler))

    def fit(self, orders: Iterable[Order]) -> None:
        with contextlib.closing(fit_on(self._engine, self._tasks(orders))) as results:
            for indices, fits in results:
                fitting, *_ = map(self._fitting.pop, indices.tolist())
                positions = fitting.positions[np.searchsorted(fitting.indices, indices)]
                fitting.keep(positions, fits)
                fitting.findings.end_step(positions)

    def _tasks(self, orders: Iterable[Order]) -> Iterator[Task]:
        for order in orders:
            findings, indices = _Findings(order), order.task.indices
            keep = functools.partial(self._keep_first_fits, findings)
            first = self._expect(order.task, findings, np.arange(len(indices)), keep)
            for other in order.other_copies:
                yield self._second_fit(other, findings, np.searchsorted(indices, other.indices), findings.other_log_bf)
            yield first
            yield from self._refits(most_probing=2 * self._engine.threads)
        yield from self._refits(most_probing=0)

    def _expect(
        self, task: Task, findings: _Findings, positions: Positions, keep: Callable[[Positions, Fits], None]
    ) -> Task:
        findings.steps_left[positions] += 1
        self._fitting |= dict.fromkeys(task.indices.tolist(), _Fitting(findings, task.indices, positions, keep))
        return task

    def _second_fit(self, task: Task, findings: _Findings, positions: Positions, log_bf: NDArray[np.float64]) -> Task:
        """It goes by negative indices of its own, and only its Bayes factors are kept."""

        def keep(done: Positions, fits: Fits) -> None:
            log_bf[done] = fits.log_bf

        self._lowest_index -= len(positions)
        task = task._replace(indices=self._lowest_index + np.arange(len(positions)), checkpoints=None)
        return self._expect(task, findings, positions, keep)

    def _keep_first_fits(self, findings: _Findings, positions: Positions, fits: Fits) -> None:
        _set_rows(findings.fits, positions, fits)
        if len(chosen := positions[is_worth_probing(fits)]):
            findings.steps_left[chosen] += 1
            self.unprobed[findings] += chosen.tolist()

    def _refits(self, most_probing: int) -> Iterator[Task]:
        """Begins the probes that are due, and gives the second fits that follow from those that have ended."""
        while self.unprobed:
            findings, unprobed = self.unprobed.popitem()
            prober = self._prober(findings.task.sampler)
            for part in np.array_split(np.sort(unprobed), math.ceil(len(unprobed) / PROBED_AT_A_TIME)):
                future = self._pool.submit(prober, findings.task.part(part).loci, rows_of(findings.fits, part))
                self._probing.append((findings, part, future))
        while self._probing and (len(self._probing) > most_probing or self._probing[0][2].done()):
            findings, part, future = self._probing.popleft()
            _set_rows(findings.probes, part, future.result())
            if len(chosen := part[leading_evidence(findings.fits.log_bf[part]) > REFIT_EVIDENCE]):
                task = findings.task.part(chosen)._replace(sampler=self._refitter(findings.task.sampler))
                _remove(task.loci, findings.probes.influential_tip[chosen])
                yield self._second_fit(task, findings, chosen, findings.probes.log_bf_without)
            findings.end_step(part)


def _rough(sampler: Sampler) -> Sampler:
    own = sampler.settings
    settings = dataclasses.replace(
        own,
        bayes_factor_se=REFIT_ERROR_FACTOR * own.bayes_factor_se,
        relative_se=REFIT_ERROR_FACTOR * own.relative_se,
        evidence_se=None,
        draws=100,
        replicates=3,
        min_effort=0,
    )
    return Sampler(sampler.problem, settings, seed=0)


def _set_rows[Table: tuple[Any, ...]](table: Table, positions: Positions, rows: Table) -> None:
    for field, values in zip(table, rows, strict=True):
        field[positions] = values


def _remove(loci: Loci, tips: NDArray[np.int16]) -> None:
    loci.columns[np.arange(len(loci.columns)), np.repeat(tips, np.diff(loci.starts))] = MISSING
    loci.deleted[np.arange(len(tips)), tips] = False
