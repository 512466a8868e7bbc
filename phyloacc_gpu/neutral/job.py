"""Fitting the neutral model: as a command of its own, or as the first step of one that was given no model."""

import dataclasses
import logging
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.idle import refuse_idle
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.common.options import deciding_values
from phyloacc_gpu.common.outputs import Outputs, recorded_in, write_record
from phyloacc_gpu.common.provenance import fingerprint, identity_of
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.mod import MAX_MODELS, format_mod
from phyloacc_gpu.formats.newick import read_tree
from phyloacc_gpu.inputs.cache import cache_for, cached
from phyloacc_gpu.inputs.models import ANY_CHROMOSOME
from phyloacc_gpu.inputs.options import GENOME, MIN_NEUTRAL_SITES, InputOptions, alignment_files
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.neutral.fit import NeutralFit, fit_model, with_gc_share
from phyloacc_gpu.neutral.options import NeutralOptions
from phyloacc_gpu.neutral.sites import NeutralSites, neutral_sites
from phyloacc_gpu.neutral.topology import has_root, topology, unrooted

log = logging.getLogger(__name__)

MODEL, TABLE, RECORD = "neutral.mod", "neutral-models.tsv", "neutral.json"
MIN_CHROMOSOME_SITES = 5 * MIN_NEUTRAL_SITES
"""With fewer, a chromosome's own lengths would be noisier than those of the whole genome are biased."""


def write_neutral_model(options: NeutralOptions) -> Path:
    """Returns what a run takes as `input.model`."""
    out, identity = options.out, identity_of(options, "rate shifts")
    outputs = Outputs(out, "neutral", options, lambda: recorded_in(out / RECORD, [MODEL], "fit"))
    result = out / _result_name(options)
    if outputs.is_done(identity, dict.fromkeys((MODEL, result.name, RECORD)), options.overwrite):
        log.info("%s holds this model already.", out)
        return result
    if has_root(read_tree(options.tree)):
        refuse_idle(options, ["species.outgroup"], f"on the model, since {options.tree} is rooted already")
    with outputs.writing(identity, options.overwrite) as drafts, cache_for(out, None) as cache:
        write_record(drafts / RECORD, {**identity, "fit": _fit_into(drafts, options, cache)})
    log.info("Wrote %s", result)
    return result


def with_model[Inputs: InputOptions](options: Inputs, cache: Path, threads: int | None) -> Inputs:
    """Without `input.model`, one is fitted into the cache, once for all the jobs that share it."""
    if options.model:
        return options
    assert options.tree and options.annotation
    shared = {field.name for field in dataclasses.fields(NeutralOptions)} - {"bed", "counted_from", "threads"}
    own = NeutralOptions(**{name: value for name, value in vars(options).items() if name in shared}, threads=threads)
    settings = {key: value for key, value in deciding_values(own).items() if not isinstance(value, Path)}
    key = fingerprint([*alignment_files(options.alignment), options.tree, options.annotation], settings)

    def fill(folder: Path) -> None:
        _check_before_fitting(options, own.tree)
        _fit_into(folder, own, cache)

    return dataclasses.replace(options, model=cached(cache / f"neutral-{key}", fill) / _result_name(own))


def _check_before_fitting(options: InputOptions, path: Path) -> None:
    """A fault in a small file should not have to wait for the genome to be read."""
    if options.bed is None and not options.alignment.is_dir():
        raise InputError(
            "input.bed is not set, so there are no elements to test. To make some, fit the model with "
            "'phyloacc-gpu neutral', and give it to PHAST's phastCons."
        )
    if options.bed:
        read_regions(options.bed, is_genomic=True)
    tree = read_tree(path)
    species = species_tree(dataclasses.replace(tree, lengths=[1.0] * len(tree.lengths)), options.outgroup, str(path))
    free_branches(species, options.targets, options.outgroup, options.target_branches)


def _result_name(options: NeutralOptions) -> str:
    return TABLE if options.neutral.by_chromosome else MODEL


def _fit_into(folder: Path, options: NeutralOptions, cache: Path) -> dict[str, Any]:
    """Returns the number of sites and the log-likelihood of each model."""
    tree, settings = read_tree(options.tree), options.neutral
    tips = tree.tip_names()
    if len(tips) < 2:
        raise InputError(f"{options.tree}: the tree needs at least two species.")
    topology(tree, tips, options.outgroup, str(options.tree))  # a fault in the tree need not wait for the genome
    sites = neutral_sites(options, tips, cache)
    is_comparable = _is_comparable(sites, options)
    has_data = [(sites.bases[is_comparable, tip] != MISSING).any() for tip in range(len(tips))]
    column_of = {tip: column for column, tip in enumerate(tips) if has_data[column]}
    if absent := [tip for tip in tips if tip not in column_of]:
        log.warning("%d species have no neutral site, and are left out of the model: %s", len(absent), some(absent))
    species, is_rooted = topology(tree, column_of, options.outgroup, str(options.tree))
    order = [column_of[tip] for tip in species.tip_names]
    bases = sites.bases if order == list(range(len(tips))) else sites.bases.take(order, axis=1)
    gc = sites.genome_gc if settings.gc == GENOME else float(settings.gc or 0)
    summary = {}

    def write(name: str, fit: NeutralFit, count: int) -> None:
        model, log_likelihood = (with_gc_share(fit.model, gc), None) if gc else (fit.model, fit.log_likelihood)
        fitted = fit.species.as_tree() if is_rooted else unrooted(fit.species)
        (folder / name).write_text(format_mod(settings.substitution, model, fitted, log_likelihood), encoding="utf-8")
        summary[name] = {"sites": count, "log_likelihood": fit.log_likelihood}
        message = "%s: the tree is %.4g substitutions long, and the log-likelihood of its %s sites is %.2f."
        log.info(message, name, fit.species.lengths.sum(), f"{count:,}", fit.log_likelihood)

    with ThreadPoolExecutor(options.threads or usable_cores()) as pool:
        whole = fit_model(species, bases, settings.substitution, pool)
        write(MODEL, whole, len(bases))
        if settings.by_chromosome:
            lines = []
            for number in _large_chromosomes(sites.chromosomes[is_comparable], sites.names):
                own, chromosome = bases[sites.chromosomes == number], sites.names[number]
                name = f"neutral-{urllib.parse.quote(chromosome, safe='')}.mod"
                write(name, fit_model(species, own, settings.substitution, pool, whole), len(own))
                lines.append(f"{chromosome}\t{name}\n")
            (folder / TABLE).write_text("".join([*lines, f"{ANY_CHROMOSOME}\t{MODEL}\n"]), encoding="utf-8")
    return summary


def _is_comparable(sites: NeutralSites, options: NeutralOptions) -> NDArray[np.bool_]:
    """Whether each site has bases of two species. Too few such sites are refused."""
    is_comparable = (sites.bases != MISSING).sum(axis=1, dtype=np.uint16) >= 2
    count, kind = np.count_nonzero(is_comparable), "fourfold-degenerate sites" if options.annotation else "sites"
    is_sampled = len(sites.bases) == options.neutral.sites < sites.found
    if count < MIN_NEUTRAL_SITES:
        remedy = "Raise neutral.sites." if is_sampled else "Give more of the genome, or other neutral regions."
        raise InputError(
            f"{options.alignment}: found {count:,} {kind} with bases of two or more of the tree's species, and a "
            f"neutral model needs at least {MIN_NEUTRAL_SITES:,}. {remedy}"
        )
    sampled = f", drawn from {sites.found:,}" * is_sampled
    log.info("Fitting a neutral model to %s %s%s.", f"{len(sites.bases):,}", kind, sampled)
    return is_comparable


def _large_chromosomes(chromosomes: NDArray[np.int32], names: list[str]) -> list[int]:
    counts = np.bincount(chromosomes, minlength=len(names))
    largest = np.argsort(-counts, kind="stable")[: MAX_MODELS - 1].tolist()
    large = sorted(
        (one for one in largest if counts[one] >= MIN_CHROMOSOME_SITES and names[one]), key=names.__getitem__
    )
    if others := [name for number, name in enumerate(names) if number not in large]:
        message = "These have fewer than %s sites, and take the whole genome's model: %s"
        log.info(message, f"{MIN_CHROMOSOME_SITES:,}", some(others))
    return large
