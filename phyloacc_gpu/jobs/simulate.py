"""Simulated loci with known truth, written as inputs for a run."""

import itertools
import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing
from phyloacc_gpu.common.messages import progress
from phyloacc_gpu.common.provenance import identity_of
from phyloacc_gpu.common.record import is_finished, recording
from phyloacc_gpu.formats.bed import Region, write_bed
from phyloacc_gpu.formats.fasta import writing_columns
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.inputs.models import read_models
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.inputs.settings import settings
from phyloacc_gpu.model.hypotheses import M1, MODEL_NAMES
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import States, draw_states, scenario_states, simulate_locus
from phyloacc_gpu.theta.sources import find_thetas

log = logging.getLogger(__name__)

MAX_SITES, MAX_BASES = 10**6, 10**11
STATES = ("scenario", *MODEL_NAMES)


@dataclass(frozen=True, kw_only=True)
class Design:
    """conf/simulate.yaml documents these."""

    loci: int = 100
    sites: int | tuple[int, int] = 200
    states: str = "scenario"
    accelerated_share: float = 0.05


@dataclass(frozen=True)
class Simulated:
    """The files of a simulation. The model and the coalescent tree are copies of those that it was given."""

    alignment: Path
    bed: Path
    truth: Path
    model: Path
    coalescent_tree: Path | None


def simulate(options: ModelOptions, design: Design, out: Path, overwrite: bool = False) -> Simulated:
    if options.mode not in ("gt", "st"):
        raise InputError(f"mode={options.mode}: expected gt or st, to simulate under.")
    models = read_models(options)
    if models.paths != [options.model]:
        raise InputError(f"{options.model} is a table of models. Give one of them to simulate under.")
    (problem,) = models.problems if options.mode == "st" else find_thetas(options, models).problems(models)
    random = np.random.default_rng(options.seed)
    lengths = _lengths(design, len(problem.species.tips), random)
    scenarios = _scenarios(design, problem, random)

    tree = options.coalescent_tree and out / "coalescent.tre"
    files = Simulated(out / "loci.fa", out / "loci.bed", out / "truth.tsv", out / "neutral.mod", tree)
    pairs = ((files.model, options.model), (tree, options.coalescent_tree))
    copies = {copy: path for copy, path in pairs if copy and path and not (copy.exists() and copy.samefile(path))}
    record, wanted = out / "simulation.json", identity_of(settings(options) | vars(design))
    if is_finished(record, wanted, [files.alignment, files.bed, files.truth, *copies], overwrite):
        log.info("%s holds these results already.", out)
        return files
    with recording(record, wanted):
        _write_loci(problem, lengths, scenarios, random, files)
        for copy, path in copies.items():
            with replacing(copy) as partial:
                shutil.copyfile(path, partial)
    log.info("Wrote %s loci to %s", f"{len(lengths):,}", out)
    return files


def _lengths(design: Design, tips: int, random: np.random.Generator) -> NDArray[np.int64]:
    bounds = list(design.sites) if isinstance(design.sites, list | tuple) else [design.sites] * 2
    if [type(bound) for bound in bounds] != [int, int] or not 1 <= bounds[0] <= bounds[1] <= MAX_SITES:
        raise InputError(f"sites={design.sites}: expected a whole number up to {MAX_SITES:,}, or [shortest,longest].")
    lengths = np.exp(random.uniform(np.log(bounds[0]), np.log(bounds[1]), design.loci)).round().astype(int)
    if tips * lengths.sum() > MAX_BASES:
        raise InputError(f"loci={design.loci} sites={design.sites}: over {MAX_BASES:,} bases. Simulate it in parts.")
    return lengths


def _scenarios(design: Design, problem: Problem, random: np.random.Generator) -> list[str]:
    has_targets = M1 in problem.models
    if design.states not in STATES:
        raise InputError(f"states={design.states}: expected one of {', '.join(STATES)}.")
    if design.states == "M1" and not has_targets:
        raise InputError("states=M1 needs targets. Set species.targets, or choose other states.")
    if design.states != "scenario":
        return [design.states] * design.loci
    if not has_targets:
        log.info("There are no species.targets, so no locus is accelerated.")
    is_accelerated = (random.permutation(design.loci) < round(design.accelerated_share * design.loci)) & has_targets
    return ["target" if flag else "null" for flag in is_accelerated]


def _write_loci(
    problem: Problem, lengths: NDArray[np.int64], scenarios: list[str], random: np.random.Generator, files: Simulated
) -> None:
    names = np.array(problem.species.names)

    def regions() -> Iterator[Region]:
        edges = itertools.pairwise(itertools.accumulate(map(int, lengths), initial=0))
        return (Region(f"L{index}", start, end) for index, (start, end) in enumerate(edges))

    def truth(region: Region, scenario: str) -> dict[str, Cell]:
        states = _states(problem, scenario, random)
        locus = simulate_locus(problem, states, region.end - region.start, random)
        append(locus.bases)
        return {
            "locus": region.name,
            "scenario": scenario,
            **{name: getattr(locus, name) for name in ("r1", "r2", "pi_a")},
            **{name: getattr(states, name) for name in ("alpha", "beta", "beta2")},
            "accelerated": ",".join(names[states.of_branch == ACCELERATED]) or "none",
            "background": ",".join(names[states.of_branch == BACKGROUND]) or "none",
            "gene_tree": format_newick(locus.gene_tree),
        }

    with replacing(files.alignment) as fasta, replacing(files.bed) as bed, replacing(files.truth) as table:
        with writing_columns(fasta, problem.species.tip_names, int(lengths.sum())) as append:
            write_table(table, map(truth, regions(), progress("Simulating", scenarios)))
        write_bed(bed, regions())


def _states(problem: Problem, scenario: str, random: np.random.Generator) -> States:
    if scenario in MODEL_NAMES:
        return draw_states(problem, MODEL_NAMES.index(scenario), random)
    return scenario_states(problem, accelerated=scenario == "target")
