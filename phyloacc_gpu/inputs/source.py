"""All the inputs of a run, opened: the problems, the list of loci, and a way to stream them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phyloacc_gpu.inputs.alignments import open_alignments, report_coverage
from phyloacc_gpu.inputs.catalogue import Catalogue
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
        index = self._alignments.index
        self.catalogue, self.model_of = index.catalogue, models.of_loci(index.regions)
        self.coverage = report_coverage(index, options.alignment, models.species.tip_names)

    def read(self, loci: Iterable[int]) -> Iterator[tuple[int, Screened]]:
        names, faults = self.catalogue.names, self._alignments.index.faults
        with self._alignments.reader() as read:
            for locus in loci:
                yield locus, self._screen(names[locus], read(locus), faults[locus] or None)

    def usable(self, loci: Iterable[int]) -> Iterator[tuple[int, Locus]]:
        """Those that are not skipped, each after the number of its neutral model."""
        return ((self.model_of[locus], found.locus) for locus, found in self.read(loci) if not found.skip)

    def key_of_usable(self) -> list[object]:
        """All that decides the usable loci and their bases."""
        options = self._options
        key: list[object] = [self._alignments.folder.name, options.softmask, options.filters]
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
        for index, (locus, found) in zip(again, self._all.read(self._chosen[index] for index in indices), strict=True):
            problem = first_of_mode[found.mode] + int(self._all.model_of[locus])
            yield Entry(int(index), found.locus, problem, found.skip, {**found.statistics._asdict(), "scf": found.scf})
