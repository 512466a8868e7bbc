"""All the inputs of a run, opened: the problems, the list of loci, and a way to stream them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.threads import mapped_ahead
from phyloacc_gpu.inputs.alignments import open_alignments, report_coverage
from phyloacc_gpu.inputs.catalogue import Catalogue
from phyloacc_gpu.inputs.context import Context
from phyloacc_gpu.inputs.models import Models
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.screening import Screen, Screened, Statistics
from phyloacc_gpu.model.locus import Loci, Locus, loci_at
from phyloacc_gpu.model.problem import Problem

BATCH_LOCI, BATCH_CELLS = 1024, 2**22
"""The most loci of a batch, and about its most tips times sites."""

RESULT_SITES = 300
"""A locus's results take as much memory as so many sites."""


@dataclass(frozen=True)
class Entry:
    """One locus of a batch."""

    index: int
    locus: Locus
    problem: int
    skip: str | None
    statistics: dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """`indices` are into the catalogue, and `problems` into the source's. `skip` is "" for the loci to be fitted."""

    indices: NDArray[np.int64]
    names: NDArray[np.object_]
    loci: Loci
    hidden: NDArray[np.uint8]  # as in `Screened`
    problems: NDArray[np.int32]
    skip: NDArray[np.str_]
    statistics: Statistics

    def take(self, positions: NDArray[np.int64]) -> "Batch":
        """The `positions` ascend."""
        if len(positions) == len(self.indices):
            return self
        return Batch(
            self.indices[positions],
            self.names[positions],
            loci_at(self.loci, positions),
            loci_at(self.loci._replace(columns=self.hidden), positions).columns,
            self.problems[positions],
            self.skip[positions],
            {name: values[positions] for name, values in self.statistics.items()},
        )

    def entries(self) -> Iterator[Entry]:
        columns = {name: values.tolist() if values.ndim == 1 else values for name, values in self.statistics.items()}
        for position, (index, problem) in enumerate(zip(self.indices.tolist(), self.problems.tolist(), strict=True)):
            locus = _locus(self.names[position], self.loci, position)
            statistics = {name: values[position] for name, values in columns.items()}
            yield Entry(index, locus, problem, str(self.skip[position]) or None, statistics)


def _locus(name: str, loci: Loci, position: int) -> Locus:
    return Locus(name, loci.columns[loci.starts[position] : loci.starts[position + 1]].T.copy(), loci.deleted[position])


def in_batches(indices: Iterable[int], lengths: NDArray[np.int64], tips: int) -> Iterator[NDArray[np.int64]]:
    rest = iter(indices)
    while len(part := np.fromiter(itertools.islice(rest, BATCH_LOCI), np.int64)):
        cells = np.cumsum(lengths[part] + RESULT_SITES) * tips
        yield from np.split(part, np.flatnonzero(np.diff(cells // BATCH_CELLS)) + 1)


class AllLoci:
    """Every locus of the input, whether or not `input.ids` names it."""

    def __init__(self, options: InputOptions, models: Models, cache: Path) -> None:
        self._options = options
        self._alignments = open_alignments(options, models.species, cache)
        self._screen = Screen(options, models.problems)
        self._context = Context(options, models.species, self._alignments, cache)
        index = self._alignments.index
        self.catalogue, self.model_of = index.catalogue, models.of_loci(index.regions)
        self.coverage = report_coverage(index, options.alignment, models.species.tip_names)

    @property
    def has_other_copies(self) -> bool:
        return self._context.other_copies is not None

    def read(self, loci: NDArray[np.int64], other_copies: bool = False) -> Screened:
        codes, starts = ((other_copies and self._context.other_copies) or self._alignments).read(loci)
        faults, context = self._context(loci, codes, starts)
        found = self._screen(codes, starts, self.model_of[loci], faults)
        return found._replace(statistics={**found.statistics, **context})

    def usable(self, loci: Iterable[int]) -> Iterator[tuple[int, Locus]]:
        """Those that are not skipped, each after the number of its neutral model."""
        for part in in_batches(loci, self.catalogue.lengths, self._alignments.tips):
            found = self.read(part)
            for position in np.flatnonzero(found.skip == "").tolist():
                yield self.model_of[part[position]], _locus(self.catalogue.names[part[position]], found.loci, position)

    def key_of_usable(self) -> list[object]:
        """All that decides the usable loci and their bases."""
        options = self._options
        key: list[object] = [self._alignments.folder.name, options.softmask, options.mask, options.filters]
        key += self._context.key
        if options.filters.conserved_deleted is not None:
            key += [options.deleted_share, options.targets, options.target_branches]
        return key


@dataclass(frozen=True)
class Source:
    """The problems differ in mode or in neutral model, and share their branches' names, free sets and priors.

    `notes` is what was found on opening, fit for JSON. `files` are texts for the output folder, by file name.
    """

    catalogue: Catalogue
    problems: list[Problem]
    notes: dict[str, Any]
    files: dict[str, str]
    _all: AllLoci
    _chosen: Sequence[int]

    @property
    def has_other_copies(self) -> bool:
        return self._all.has_other_copies

    def batches(self, indices: Iterable[int], other_copies: bool = False, threads: int = 1) -> Iterator[Batch]:
        """Lazy, in the order given. Several may run at once. Only loci whose copies differ have `other_copies`."""
        first_of_mode = {problem.mode: index for index, problem in reversed(list(enumerate(self.problems)))}

        def read(part: NDArray[np.int64]) -> Batch:
            loci = np.array([self._chosen[index] for index in part.tolist()])
            names, found = (
                np.array([self.catalogue.names[index] for index in part.tolist()], object),
                self._all.read(loci, other_copies),
            )
            problems = np.where(found.is_gt, first_of_mode.get("gt", 0), first_of_mode.get("st", 0))
            problems += self._all.model_of[loci]
            return Batch(part, names, found.loci, found.hidden, problems.astype(np.int32), found.skip, found.statistics)

        return mapped_ahead(
            read, in_batches(indices, self.catalogue.lengths, len(self.problems[0].species.tips)), threads
        )

    def with_other_copies(self, batch: Batch) -> list[Batch]:
        """Those of its loci in which a target's copies differ, under the other choice, unless that is skipped."""
        if not self.has_other_copies:
            return []
        others = self.batches(batch.indices[batch.statistics["target_copy_differences"] > 0], other_copies=True)
        return [other.take(kept) for other in others if len(kept := np.flatnonzero(other.skip == ""))]

    def read(self, indices: Iterable[int]) -> Iterator[Entry]:
        """The same, one locus at a time."""
        return (entry for batch in self.batches(indices) for entry in batch.entries())
