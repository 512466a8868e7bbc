"""All the inputs of a run, opened: the problems, the list of loci, and a way to stream them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.inputs.alignments import open_alignments, report_coverage
from phyloacc_gpu.inputs.catalogue import AnyTexts, Catalogue
from phyloacc_gpu.inputs.models import Models, read_models
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.screening import Screen, Screened
from phyloacc_gpu.inputs.thetas import COALESCENT_TREE, Alignments, Sizes, find_thetas, has_thetas
from phyloacc_gpu.messages import nearest_of_many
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
        self._options, self._models, self._cache = options, models, cache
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

    def thetas(self, threads: int) -> Sizes:
        """From all loci, so that a locus's results do not depend on which others are run."""

        def usable(loci: Iterable[int]) -> Iterator[tuple[int, Locus]]:
            return ((self.model_of[locus], found.locus) for locus, found in self.read(loci) if not found.skip)

        options = self._options
        key = [self._alignments.folder.name, options.softmask, options.filters]
        if options.filters.conserved_deleted is not None:
            key += [options.deleted_share, options.targets, options.target_branches]
        return find_thetas(options, self._models, self._cache, Alignments(len(self.catalogue), usable, key), threads)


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


def open_source(options: InputOptions, cache: Path, threads: int = 1) -> Source:
    """Many jobs may share one `cache` folder. It must stay while they read, and can be deleted afterwards."""
    models = read_models(options)
    species = models.species
    # A fault in a small file should not have to wait for a large one to be read.
    sizes = find_thetas(options, models, cache) if options.mode != "st" and has_thetas(options, models) else None
    loci = AllLoci(options, models, cache)
    chosen = _choose(loci.catalogue.names, options)
    notes, files = dict(loci.coverage), {"species.tre": format_newick(species.as_tree()) + "\n"}
    problems: list[Problem] = []
    if options.mode != "st":
        sizes = sizes or loci.thetas(threads)
        problems += sizes.problems(models)
        notes |= {"theta_source": sizes.source, "theta_uninformed": sizes.uninformed(species)}
        if sizes.is_estimate:
            files[COALESCENT_TREE] = sizes.coalescent_tree(species)
    if options.mode != "gt":
        problems += models.problems
    catalogue = loci.catalogue if options.ids is None else loci.catalogue.take(np.array(chosen))
    return Source(catalogue, problems, notes, files, loci, chosen)


def _choose(names: AnyTexts, options: InputOptions) -> Sequence[int]:
    if options.ids is None:
        return range(len(names))
    wanted = set(options.ids)
    if not wanted:
        raise InputError("input.ids names no locus. Name some, or leave it out to run all.")
    for name in sorted(wanted.difference(names)):
        near = nearest_of_many(name[:200], names)
        raise InputError(f"input.ids: '{name[:200]}' is no locus and no file. The nearest loci are {near}.")
    return [index for index, name in enumerate(names) if name in wanted]
