"""The neutral models and the groups of species, from their files."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.common.tree import bits_of
from phyloacc_gpu.formats.mod import read_mod, read_model_table
from phyloacc_gpu.inputs.catalogue import AnyTexts
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree, species_tree

log = logging.getLogger(__name__)

ANY_CHROMOSOME = "*"


@dataclass(frozen=True)
class Models:
    """A problem in `st` mode for each neutral model. Their trees differ in nothing but their lengths."""

    source: Path
    paths: list[Path]
    problems: list[Problem]
    of_chromosome: dict[str, int]

    @property
    def species(self) -> SpeciesTree:
        return self.problems[0].species

    def scales(self) -> NDArray[np.float64]:
        """How much faster than the first each model is."""
        return np.array([problem.species.lengths.sum() for problem in self.problems]) / self.species.lengths.sum()

    def of_loci(self, chromosomes: AnyTexts) -> NDArray[np.int16]:
        default = self.of_chromosome.get(ANY_CHROMOSOME)
        if default is None and (without := sorted(set(chromosomes) - self.of_chromosome.keys())):
            fault = (
                f"has no model for {some(without)}" if all(without) else "needs each locus's chromosome in input.bed"
            )
            raise InputError(f"{self.source}: the table {fault}. Add that, or a line for all others, named '*'.")
        if default is not None and (
            unused := sorted((self.of_chromosome.keys() - {ANY_CHROMOSOME}).difference(chromosomes))
        ):
            log.warning(
                "%s: no locus lies on %s. Check that the BED file has the same names.", self.source, some(unused)
            )
        return np.fromiter((self.of_chromosome.get(name, default) for name in chromosomes), np.int16)


def read_models(options: ModelOptions) -> Models:
    table = read_model_table(options.model) or {ANY_CHROMOSOME: options.model}
    paths = list(dict.fromkeys(table.values()))
    problems: list[Problem] = []
    for path in paths:
        substitution, tree = read_mod(path)
        species = species_tree(tree, options.outgroup, str(path))
        if problems:
            species = _with_lengths_of(problems[0].species, species, f"{path} and {paths[0]}")
        free = free_branches(species, options.targets, options.outgroup, options.target_branches)
        problems.append(Problem(species, substitution, None, free, options.priors))
    return Models(options.model, paths, problems, {name: paths.index(path) for name, path in table.items()})


def _with_lengths_of(first: SpeciesTree, other: SpeciesTree, sources: str) -> SpeciesTree:
    remedy = "Fit all the models on one rooted tree."
    if different := sorted(set(first.tip_names) ^ set(other.tip_names)):
        raise InputError(f"{sources}: only one of them has {some(different)}. {remedy}")
    bits = bits_of(first.tip_names)
    clades, lengths = first.as_tree().clades(bits), dict(zip(other.as_tree().clades(bits), other.lengths, strict=True))
    if different := [name for name, clade in zip(first.names, clades, strict=True) if clade not in lengths]:
        raise InputError(f"{sources}: only the second has the clade {different[0]}. {remedy}")
    return replace(first, lengths=np.array([lengths[clade] for clade in clades]))
