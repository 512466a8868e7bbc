"""The neutral model, the groups of species and the thetas, from their files."""

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.model.theta import thetas_from_coalescent_tree, uniform_thetas


def load_problem(options: ModelOptions) -> Problem:
    substitution, tree = read_mod(options.model)
    species = species_tree(tree, options.outgroup, str(options.model))
    free = free_branches(species, options.targets, options.outgroup)
    if options.mode == "st":
        thetas = None
    elif options.theta_value is not None:
        thetas = uniform_thetas(species, options.theta_value)
    elif path := options.coalescent_tree:
        thetas = thetas_from_coalescent_tree(species, parse_newick(read_text(path), str(path)), str(path))
    else:
        raise InputError(
            f"mode={options.mode} needs population sizes. Give input.coalescent_tree, or one theta for all branches "
            "with theta.value, or use mode=st."
        )
    return Problem(
        species, substitution, None if thetas is None else thetas * options.theta_scale, free, options.priors
    )
