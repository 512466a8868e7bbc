"""Small problems, and ways to run the sampler on them."""

import numpy as np

from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.drivers.threaded import fit_on_threads
from phyloacc_gpu.formats.newick import parse_newick
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.model.synthetic import synthetic_problem
from phyloacc_gpu.sampler.posterior import Fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

SUBSTITUTION = synthetic_problem(2, "st").substitution


def make_species(newick, outgroup=()):
    return species_tree(parse_newick(newick, "test"), outgroup, "test")


def make_problem(newick, thetas=None, targets=(), outgroup=(), **priors):
    """`thetas` maps each internal branch's name to its theta."""
    species = make_species(newick)
    by_branch = None if thetas is None else np.array([thetas.get(name, np.nan) for name in species.names])
    return Problem(species, SUBSTITUTION, by_branch, free_branches(species, targets, outgroup), Priors(**priors))


def make_locus(*sequences):
    bits = {"A": 1, "C": 2, "G": 4, "T": 8, "R": 5, "-": 15}
    return Locus("locus", np.array([[bits[base] for base in sequence] for sequence in sequences], np.uint8))


def make_tasks(problem, loci, seed=1, batch=64, **settings):
    """Of up to `batch` loci each, which are numbered from 0."""
    whole = task_of(Sampler(problem, Settings(**settings), seed), loci)
    return [whole.part(whole.indices[first : first + batch]) for first in range(0, len(loci), batch)]


def collected(results):
    """What a driver yields for loci of one mode, as one Fits in the order of their indices."""
    indices, parts = zip(*results, strict=True)
    order = np.concatenate(indices).argsort()
    return Fits._make(np.concatenate(fields)[order] for fields in zip(*parts, strict=True))


def fit(problem, loci, seed=1, threads=2, **settings):
    return collected(fit_on_threads(make_tasks(problem, loci, seed, **settings), threads))


def fits_at(fits, loci):
    """`loci` is a position, a slice or a list."""
    return Fits._make(field[loci] for field in fits)


def assert_same_results(found, expected):
    np.testing.assert_equal(found._asdict(), expected._asdict())
