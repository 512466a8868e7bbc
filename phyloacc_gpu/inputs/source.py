"""All the inputs of a run, opened: the problems, the list of loci, and a way to stream them."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError, nearest
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.inputs.cache import cached, fingerprint
from phyloacc_gpu.inputs.catalogue import Catalogue
from phyloacc_gpu.inputs.concatenated import pack_concatenated
from phyloacc_gpu.inputs.models import load_problem
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.packed import PackedAlignments, load_index
from phyloacc_gpu.inputs.screening import Screen
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem

log = logging.getLogger(__name__)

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


@dataclass(frozen=True)
class Source:
    """The problems differ in mode or in neutral model, and share their branches' names, free sets and priors.

    `notes` is what was found on opening, fit for JSON. `files` are texts for the output folder, by file name.
    """

    catalogue: Catalogue
    problems: list[Problem]
    notes: dict[str, Any]
    files: dict[str, str]
    _alignments: PackedAlignments
    _chosen: NDArray[np.int64]
    _screen: Screen

    def read(self, indices: Iterable[int]) -> Iterator[Entry]:
        """Lazy, in the order given. Several may run at once."""
        modes = [problem.mode for problem in self.problems]
        with self._alignments.reader() as read:
            for index in map(int, indices):
                found = self._screen(self.catalogue.names[index], read(self._chosen[index]))
                statistics = {**found.statistics._asdict(), "scf": found.scf}
                yield Entry(index, found.locus, modes.index(found.mode), found.skip, statistics)


def open_source(options: InputOptions, cache: Path, threads: int = 1) -> Source:
    """Many jobs may share one `cache` folder. It must stay while they read, and can be deleted afterwards."""
    problem = load_problem(options)
    problems = [problem]
    if options.mode == "adaptive":
        problems.append(Problem(problem.species, problem.substitution, None, problem.free, problem.priors))
    species = problem.species
    key = fingerprint(filter(None, [options.alignment, options.bed]), species.tip_names)
    folder = cached(
        cache / f"alignments-{key}",
        lambda into: pack_concatenated(options.alignment, options.bed, species.tip_names, into).save(into),
    )
    index = load_index(folder)
    if not index.rows:
        stranger = next(iter(index.sequences))[:80]
        raise InputError(
            f"{options.alignment}: no sequence is named like a tip of the model's tree. The tips nearest to "
            f"'{stranger}' are {nearest(stranger, species.tip_names)}. Use the same names in both files."
        )
    chosen = _choose(index.catalogue.names, options)
    is_target = problem.free[M1, species.tips]
    screen = Screen(options, species, is_target, problem.free[M2, species.tips] & ~is_target)
    alignments = PackedAlignments(folder, index, len(species.tips))
    files = {"species.tre": format_newick(species.as_tree()) + "\n"}
    return Source(index.catalogue.take(chosen), problems, {}, files, alignments, chosen, screen)


def _choose(names: list[str], options: InputOptions) -> NDArray[np.int64]:
    if options.ids is None:
        return np.arange(len(names))
    wanted = set(options.ids)
    if not wanted:
        raise InputError("input.ids names no locus. Name some, or leave it out to run all.")
    for name in sorted(wanted.difference(names)):
        raise InputError(f"input.ids: '{name}' is no locus and no file. The nearest loci are {nearest(name, names)}.")
    return np.flatnonzero([name in wanted for name in names])
