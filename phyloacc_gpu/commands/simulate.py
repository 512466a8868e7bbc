"""`phyloacc-gpu simulate`."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.output import identity, replacing, require_absent, require_same
from phyloacc_gpu.commands.problem import MAX_SEED, read_problem
from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.bed import Region, write_bed
from phyloacc_gpu.formats.fasta import write_alignment
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.model.hypotheses import M1, MODEL_NAMES
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import States, draw_states, scenario_states, simulate_locus

log = logging.getLogger(__name__)

MAX_LOCI, MAX_SITES, MAX_BASES = 10**7, 10**6, 2 * 10**10
_COPIES = {"input.model": "neutral.mod", "input.coalescent_tree": "coalescent.tre"}


def main(config: DictConfig) -> None:
    options = Options(config)
    problem = read_problem(options)
    random = np.random.default_rng(options.whole("seed", 0, MAX_SEED))
    lengths = _lengths(options, len(problem.species.tips), random)
    kind, share = options.choice("states", ("scenario", *MODEL_NAMES)), options.number("accelerated_share", 0, 1)
    out, overwrite = options.path("out"), options.flag("overwrite")
    options.refuse_unread()
    if kind == "M1" and M1 not in problem.models:
        raise InputError("states=M1 needs targets. Set species.targets, or choose other states.")

    record, wanted = out / "simulation.json", identity(options)
    copies = {out / name: path for key, name in _COPIES.items() if (path := options.optional_file(key))}
    copies = {copy: path for copy, path in copies.items() if not (copy.exists() and copy.samefile(path))}
    outputs = [out / name for name in ("loci.fa", "loci.bed", "truth.tsv")]
    if not overwrite:
        if record.exists() and all(path.exists() for path in outputs):
            require_same(json.loads(read_text(record)), wanted, record)
            log.info("%s holds this simulation already.", out)
            return
        require_absent(*outputs, *copies)

    if kind == "scenario":
        if M1 not in problem.models:
            log.info("There are no species.targets, so no locus is accelerated.")
        is_accelerated = (random.permutation(len(lengths)) < round(share * len(lengths))) & (M1 in problem.models)
        scenarios = ["target" if flag else "null" for flag in is_accelerated]
    else:
        scenarios = [kind] * len(lengths)
    record.unlink(missing_ok=True)
    _write_loci(problem, lengths, scenarios, random, outputs)
    for copy, path in copies.items():
        shutil.copyfile(path, copy)
    record.write_text(json.dumps(wanted, indent=2) + "\n", encoding="utf-8")
    log.info("Wrote %s loci to %s", f"{len(lengths):,}", out)


def _lengths(options: Options, tips: int, random: np.random.Generator) -> list[int]:
    loci, sites = options.whole("loci", 1, MAX_LOCI), options.get("sites")
    bounds = sites if isinstance(sites, list) else [sites, sites]
    if [type(bound) for bound in bounds] != [int, int] or not 1 <= bounds[0] <= bounds[1] <= MAX_SITES:
        raise InputError(f"sites={sites}: expected a whole number up to {MAX_SITES:,}, or [shortest,longest].")
    lengths = np.exp(random.uniform(np.log(bounds[0]), np.log(bounds[1]), loci)).round().astype(int)
    if tips * lengths.sum() > MAX_BASES:
        raise InputError(f"loci={loci} sites={sites}: that is over {MAX_BASES:,} bases. Simulate it in parts.")
    return lengths.tolist()


def _write_loci(
    problem: Problem, lengths: list[int], scenarios: list[str], random: np.random.Generator, outputs: list[Path]
) -> None:
    ends = np.cumsum(lengths).tolist()
    regions = [Region(f"L{index}", end - lengths[index], end) for index, end in enumerate(ends)]
    alignment = np.empty((len(problem.species.tips), ends[-1]), np.uint8)

    def truth(region: Region, scenario: str) -> dict[str, Cell]:
        states = _states(problem, scenario, random)
        locus = simulate_locus(problem, states, region.end - region.start, random)
        alignment[:, region.start : region.end] = locus.bases
        names = np.array(problem.species.names)
        return {
            "locus": region.name,
            "scenario": scenario,
            **{name: getattr(locus, name) for name in ("r1", "r2", "pi_a")},
            **{name: getattr(states, name) for name in ("alpha", "beta", "beta2")},
            "accelerated": ",".join(names[states.of_branch == ACCELERATED]) or "none",
            "background": ",".join(names[states.of_branch == BACKGROUND]) or "none",
            "gene_tree": format_newick(locus.gene_tree),
        }

    with replacing(outputs[0]) as fasta, replacing(outputs[1]) as bed, replacing(outputs[2]) as table:
        write_table(table, map(truth, regions, scenarios))
        write_alignment(fasta, problem.species.tip_names, alignment)
        write_bed(bed, regions)


def _states(problem: Problem, scenario: str, random: np.random.Generator) -> States:
    if scenario in MODEL_NAMES:
        return draw_states(problem, MODEL_NAMES.index(scenario), random)
    return scenario_states(problem, accelerated=scenario == "target")
