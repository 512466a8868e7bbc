"""The model's options and files, which `run` and `simulate` share."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.priors import Beta, CutGamma, Priors
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree, species_tree
from phyloacc_gpu.model.theta import thetas_from_coalescent_tree, uniform_thetas

MAX_SEED = 2**64 - 1


def read_problem(options: Options) -> Problem:
    priors = _priors(options)
    targets, outgroup = options.names("species.targets"), options.names("species.outgroup")
    model = options.file("input.model")
    substitution, tree = read_mod(model)
    species = species_tree(tree, outgroup, str(model))
    free = free_branches(species, targets, outgroup)
    return Problem(species, substitution, _thetas(options, species), free, priors)


def _thetas(options: Options, species: SpeciesTree) -> NDArray[np.float64] | None:
    path, value = options.optional_file("input.coalescent_tree"), options.get("theta.value")
    if options.choice("mode", ("gt", "st")) == "st":
        return None
    if value is not None:
        return uniform_thetas(species, options.number("theta.value", 1e-9, 1))
    if path is None:
        raise InputError(
            "mode=gt needs population sizes. Give input.coalescent_tree, or one theta for all branches with "
            "theta.value, or use mode=st."
        )
    return thetas_from_coalescent_tree(species, parse_newick(read_text(path), str(path)), str(path))


def _priors(options: Options) -> Priors:
    alpha, beta, beta2, pi = (
        Beta(*(options.number(f"prior.{name}.{shape}", 1e-3, 1e6) for shape in "ab"))
        for name in ("alpha", "beta", "beta2", "pi")
    )
    r1, r2 = (_cut_gamma(options, f"prior.{name}") for name in ("r1", "r2"))
    return Priors(alpha, beta, beta2, r1, r2, pi, options.flag("prior.reversal"))


def _cut_gamma(options: Options, key: str) -> CutGamma:
    prior = CutGamma(
        options.number(f"{key}.shape", 0.1, 1e6),
        options.number(f"{key}.scale", 1e-9, 1e3),
        options.number(f"{key}.lower"),
        options.number(f"{key}.upper"),
    )
    if prior.kept_mass() < 1e-6:
        raise InputError(
            f"{key}: a gamma with mean {prior.shape * prior.scale:g} has next to no mass from {prior.lower:g} to "
            f"{prior.upper:g}. Check that {key}.scale is a scale and not a rate, or move {key}.lower or {key}.upper."
        )
    return prior
