"""A run's thetas, from the first that it has of: one value, a coalescent tree, gene trees, suffixes and alignments."""

import itertools
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import progress, some
from phyloacc_gpu.common.provenance import dotted, fingerprint
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.formats.mod import read_mod_thetas
from phyloacc_gpu.formats.newick import format_newick, parse_newick, read_tree, tree_texts
from phyloacc_gpu.inputs.cache import cached
from phyloacc_gpu.inputs.models import Models
from phyloacc_gpu.inputs.options import MIN_THETA_LOCI, ModelOptions, gene_tree_files
from phyloacc_gpu.inputs.source import AllLoci
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.problem import Problem, uniform_thetas
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.theta.quartets import discordance, thetas_from_discordance
from phyloacc_gpu.theta.sizes import (
    Thetas,
    coalescent_tree,
    first_guess,
    thetas_from_coalescent_tree,
    thetas_from_suffixes,
)

log = logging.getLogger(__name__)

COALESCENT_TREE = "coalescent.tre"

_OTHER_WAYS = "Give input.coalescent_tree, or one theta for all branches with theta.value, or use mode=st."


@dataclass(frozen=True)
class Sizes:
    """The thetas of each neutral model, and where they came from."""

    source: str
    by_model: list[Thetas]
    is_estimate: bool = False
    warnings: tuple[str, ...] = ()

    def scaled(self, factor: float) -> "Sizes":
        return replace(self, by_model=[replace(thetas, values=thetas.values * factor) for thetas in self.by_model])

    def coalescent_tree(self, species: SpeciesTree) -> str:
        """In Newick format. Given to a run, it gives these thetas again."""
        return format_newick(coalescent_tree(species, self.by_model[0].values)) + "\n"

    def problems(self, models: Models) -> list[Problem]:
        pairs = zip(models.problems, self.by_model, strict=True)
        return [replace(problem, thetas=thetas.values) for problem, thetas in pairs]

    def uninformed(self, species: SpeciesTree) -> list[str]:
        thetas = self.by_model[0]
        return [species.names[branch] for branch in np.flatnonzero(~thetas.is_informed & ~np.isnan(thetas.values))]


def has_thetas(options: ModelOptions, models: Models) -> bool:
    """Whether they need no estimate from the alignments."""
    return bool(
        options.theta_value or options.coalescent_tree or options.gene_trees or read_mod_thetas(models.paths[0])
    )


def needs_estimate(options: ModelOptions, models: Models) -> bool:
    """Whether they come from gene trees or from the alignments."""
    is_given = options.theta_value or options.coalescent_tree
    return not is_given and bool(options.gene_trees or not read_mod_thetas(models.paths[0]))


def find_thetas(
    options: ModelOptions, models: Models, cache: Path | None = None, loci: AllLoci | None = None, threads: int = 1
) -> Sizes:
    trees = [problem.species for problem in models.problems]
    if options.theta_value is not None:
        values = uniform_thetas(models.species, options.theta_value)
        return Sizes("theta.value", [Thetas(values * options.theta_scale, values > 0, values * np.nan)] * len(trees))
    if path := options.coalescent_tree:
        tree = read_tree(path)
        sizes = Sizes("the coalescent tree", [thetas_from_coalescent_tree(one, tree, str(path)) for one in trees])
    elif options.gene_trees:
        paths = gene_tree_files(options.gene_trees)
        sizes = _once(cache, options, models, paths, None, lambda: _from_gene_trees(options, models, paths))
    elif read_mod_thetas(models.paths[0]):
        sizes = Sizes("the model's #theta suffixes", list(map(_from_suffixes, trees, models.paths)))
    elif loci is None:
        raise InputError(f"mode={options.mode} needs population sizes. {_OTHER_WAYS}")
    else:
        _require_enough(len(loci.catalogue), "loci")
        key = (loci.key_of_usable(), [float(value) for _, value in dotted(asdict(options.priors))])
        sizes = _once(cache, options, models, [], key, lambda: _from_alignments(options, models, loci, threads))
    log.info("Thetas are from %s, with a median of %.3g.", sizes.source, np.nanmedian(sizes.by_model[0].values))
    for warning in sizes.warnings:
        log.warning("%s", warning)
    if names := sizes.uninformed(models.species):
        log.info("These branches are not informed, and take the mean theta or lean on it: %s", some(names, 50))
    return sizes.scaled(options.theta_scale)


def _once(
    cache: Path | None, options: ModelOptions, models: Models, files: list[Path], key: object, find: Callable[[], Sizes]
) -> Sizes:
    if cache is None:
        return find()

    def save(folder: Path) -> None:
        sizes = find()
        arrays = [[array.tolist() for array in vars(thetas).values()] for thetas in sizes.by_model]
        (folder / "thetas.json").write_text(json.dumps([sizes.source, arrays, *sizes.warnings]), encoding="utf-8")

    values = (key, models.of_chromosome, sorted(options.outgroup), options.seed, options.theta_loci)
    folder = cached(cache / f"thetas-{fingerprint([*models.paths, *files], *values)}", save)
    source, arrays, *warnings = json.loads((folder / "thetas.json").read_bytes())
    return Sizes(source, [Thetas(*map(np.array, fields)) for fields in arrays], True, tuple(warnings))


def _require_enough(count: int, what: str) -> None:
    if count < MIN_THETA_LOCI:
        raise InputError(
            f"Thetas cannot be estimated from fewer than {MIN_THETA_LOCI} {what}, and there are {count}. {_OTHER_WAYS}"
        )


def _from_suffixes(species: SpeciesTree, path: Path) -> Thetas:
    if (suffixes := read_mod_thetas(path)) is None:
        raise InputError(f"{path}: has no #theta suffixes, unlike the table's first model. Give them in all or none.")
    return thetas_from_suffixes(species, suffixes, str(path))


def _from_gene_trees(options: ModelOptions, models: Models, paths: list[Path]) -> Sizes:
    def texts() -> Iterator[tuple[str, str]]:
        return (text for path in paths for text in tree_texts(path))

    def trees() -> Iterator[Tree]:
        for number, text in zip(progress("Reading gene trees", range(count), " trees"), texts(), strict=True):
            if number in chosen:
                tree = parse_newick(*text)
                seen.update(tree.tip_names())
                yield tree

    count = sum(1 for _ in texts())
    _require_enough(count, f"gene trees in {options.gene_trees}")
    chosen = set(np.random.default_rng(options.seed).permutation(count)[: options.theta_loci].tolist())
    seen: set[str] = set()
    shares = discordance(models.species, trees())
    if absent := [tip for tip in models.species.tip_names if tip not in seen]:
        log.warning(
            "No gene tree has %s. Their names nearest to the first are %s.", some(absent), nearest(absent[0], seen)
        )
    found = [thetas_from_discordance(problem.species, shares) for problem in models.problems]
    if not all(found):
        raise InputError(
            f"{options.gene_trees}: the gene trees inform no branch. They may have other names than the model's tree, "
            f"or next to no discordance, or nothing else. {_OTHER_WAYS}"
        )
    return Sizes(f"the quartets of {len(chosen):,} gene trees", list(filter(None, found)))


def _from_alignments(options: ModelOptions, models: Models, loci: AllLoci, threads: int) -> Sizes:
    from phyloacc_gpu.theta.fit import ThetaFit  # brings in the sampler

    species, scales = models.species, models.scales()
    if not np.delete(species.lengths, species.tips).any():
        raise InputError(f"{models.source}: the tree has no internal branch to estimate a theta on. {_OTHER_WAYS}")
    guess = uniform_thetas(species, first_guess(species))
    free = free_branches(species, [], options.outgroup)  # without targets, so that all their choices share the estimate
    problems = [
        replace(one, thetas=guess * scale, free=free) for one, scale in zip(models.problems, scales, strict=True)
    ]
    usable = loci.usable(np.random.default_rng(options.seed).permutation(len(loci.catalogue)))
    fit = ThetaFit(problems, itertools.islice(usable, options.theta_loci), options.seed, MIN_THETA_LOCI)
    _require_enough(fit.loci, "usable loci")
    log.info("Estimating thetas from %s loci.", f"{fit.loci:,}")
    with progress("Estimating thetas", unit=" steps") as bar:
        found = fit.fit(threads, bar.update)
    by_model = [replace(found.thetas, values=found.thetas.values * scale) for scale in scales]
    left_out = f"{found.outlying:,} left out as outlying, and {fit.without_room:,} more for lack of memory"
    unsettled = (
        f"The estimate of thetas has not converged in {found.steps} steps, so it may be further off than its intervals "
        f"say. More or longer loci help. {_OTHER_WAYS}"
    )
    return Sizes(
        f"{fit.loci:,} alignments ({left_out})", by_model, warnings=() if found.has_converged else (unsettled,)
    )
