"""All the inputs of a run, opened: the problems, the list of loci, and a way to stream them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phyloacc_gpu.inputs.alignments import open_alignments, report_coverage
from phyloacc_gpu.inputs.catalogue import Catalogue
from phyloacc_gpu.inputs.context import Context
from phyloacc_gpu.inputs.models import Models
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.screening import Screen, Screened
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem

STATISTIC_AXES = {"scf": ("branch",)}
"""The axes of each statistic that is an array."""


@dataclass(frozen=True)
class Entry:
    """`index` is into the catalogue, and `problem` into the source's problems."""

    index: int
    locus: Locus
    problem: int
    skip: str | None
    statistics: dict[str, Any]


class AllLoci:
    """Every locus of the input, whether or not `input.ids` names it."""

    def __init__(self, options: InputOptions, models: Models, cache: Path) -> None:
        self._options = options
        self._alignments = open_alignments(options, models.species, cache)
        self._screen = Screen(options, models.species)
        self._context = Context(options, models.species, self._alignments, cache)
        index = self._alignments.index
        self.catalogue, self.model_of = index.catalogue, models.of_loci(index.regions)
        self.coverage = report_coverage(index, options.alignment, models.species.tip_names)

    def read(self, loci: Iterable[int]) -> Iterator[tuple[int, Screened, dict[str, Any]]]:
        with self._alignments.reader() as read:
            for locus in loci:
                fault, context = self._context(locus, codes := read(locus))
                yield locus, self._screen(self.catalogue.names[locus], codes, fault), context

    def usable(self, loci: Iterable[int]) -> Iterator[tuple[int, Locus]]:
        """Those that are not skipped, each after the number of its neutral model."""
        return ((self.model_of[locus], found.locus) for locus, found, _ in self.read(loci) if not found.skip)

    def key_of_usable(self) -> list[object]:
        """All that decides the usable loci and their bases."""
        options = self._options
        key: list[object] = [self._alignments.folder.name, options.softmask, options.filters, *self._context.key]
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

    def read(self, indices: Iterable[int]) -> Iterator[Entry]:
        """Lazy, in the order given. Several may run at once."""
        first_of_mode = {problem.mode: index for index, problem in reversed(list(enumerate(self.problems)))}
        indices, again = itertools.tee(indices)
        screened = self._all.read(self._chosen[index] for index in indices)
        for index, (locus, found, context) in zip(again, screened, strict=True):
            problem = first_of_mode[found.mode] + int(self._all.model_of[locus])
            statistics = {**found.statistics._asdict(), **context, "scf": found.scf}
            yield Entry(int(index), found.locus, problem, found.skip, statistics)
