"""Simulated genomes, each taken through `simulate` and `run` at their default settings."""

import dataclasses
import functools
import logging
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import phyloacc_gpu
from benchmarks.validation.rate_shifts._design import paper_problem
from benchmarks.validation.study import Plan
from phyloacc_gpu.formats.mod import format_mod
from phyloacc_gpu.model.hypotheses import free_branches
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.synthetic import synthetic_problem
from phyloacc_gpu.results.discovery import Evidence
from phyloacc_gpu.results.reader import StoredRun

HAZARDS = (
    *("patch", "patch_elsewhere", "inversion", "gbgc", "weak_gbgc"),
    *("site_rates", "branch_noise", "double_hits", "cpg"),
)
"""Those that the calls must survive. No test of sequences can tell a paralog from one fast species."""

THETA = 0.03
LINEAGE_LENGTH = 0.07
"""About that of the manatee, of two whales, or of two seals."""


class Genome(NamedTuple):
    """`loci` has the columns of loci.tsv and of truth.tsv."""

    loci: pd.DataFrame
    fits: Evidence


@functools.cache
def lineages(tips: int) -> list[str]:
    """Three small clades that lie far apart: the paper's kiwis, rheas and ostrich, or the like in a made-up tree."""
    if tips == 16:
        return ["A", "C", "strCam"]
    species = synthetic_problem(tips, "st").species
    sizes = np.arange(len(species.names)) - species.clade_starts + 1
    sums = np.cumsum([0, *species.lengths])
    misfit = np.where(sizes <= 3, abs(sums[1:] - sums[species.clade_starts] - LINEAGE_LENGTH), np.inf)
    thirds = np.array_split(np.arange(species.root - 1), 3)
    return [species.names[third[misfit[third].argmin()]] for third in thirds]


def outgroup(tips: int) -> list[str]:
    return ["outgroup"] if tips == 16 else [f"s{tips - 1}"]


def problem_of(tips: int, mode: str) -> Problem:
    problem = paper_problem("A", mode) if tips == 16 else synthetic_problem(tips, mode)
    return dataclasses.replace(problem, free=free_branches(problem.species, lineages(tips), outgroup(tips)))


def genome(plan: Plan, tips: int, mode: str, *parts: dict[str, Any]) -> Genome:
    """Each part holds options of `simulate`. They are fitted in one run, which has all three lineages as targets."""
    problem = problem_of(tips, mode)
    with tempfile.TemporaryDirectory() as name:
        folder, truths, ranges, sequences = Path(name), [], [], dict.fromkeys(problem.species.tip_names, "")
        (model := folder / "neutral.mod").write_text(
            format_mod("REV", problem.substitution, problem.species.as_tree(), None), encoding="utf-8"
        )
        common: dict[str, Any] = {"model": model, "targets": lineages(tips), "outgroup": outgroup(tips), "mode": mode}
        common |= {"theta_value": THETA} if mode == "gt" else {}
        for number, part in enumerate(parts):
            seed = zlib.crc32(repr((plan.seed, tips, mode, part)).encode()) % 2**31
            files = phyloacc_gpu.simulate(**common | part, seed=seed, out=folder / str(number))
            truths.append(pd.read_csv(files.truth, sep="\t", keep_default_na=False).assign(part=number))
            ranges.append(np.loadtxt(files.bed, int, usecols=(1, 2), ndmin=2) + len(next(iter(sequences.values()))))
            for record in files.alignment.read_text().split(">")[1:]:
                tip, *lines = record.split()
                sequences[tip] += "".join(lines)
        alignment, bed = folder / "loci.fa", folder / "loci.bed"
        alignment.write_text("".join(f">{tip}\n{text}\n" for tip, text in sequences.items()))
        bed.write_text("".join(f"L{row}\t{start}\t{end}\n" for row, (start, end) in enumerate(np.concatenate(ranges))))
        logging.disable(logging.WARNING)  # the notices that these odd genomes earn
        try:
            options = {"bed": bed, "out": folder / "run", "threads": plan.threads, "backend": "cpu", **common}
            with phyloacc_gpu.run(alignment, **options) as results, StoredRun(results.out) as run:
                truth = pd.concat(truths, ignore_index=True).reindex(
                    columns=["part", "scenario", "hazard", "hazard_place"]
                )
                return Genome(
                    results.loci().reset_index().join(truth.astype(object).fillna({"hazard": "none"})), run.fits
                )
        finally:
            logging.disable(logging.NOTSET)


@functools.cache
def hazardous(plan: Plan, tips: int, mode: str, null: int, accelerated: int) -> Genome:
    """So many loci with each hazard, and as many without any."""
    parts = [
        {"loci": count, "sites": 150, "accelerated_share": share, "hazards": hazards}
        for hazards in ((), *((hazard,) for hazard in HAZARDS))
        for count, share in ((null, 0), (accelerated, 1))
    ]
    return genome(plan, tips, mode, *parts)


def birds(plan: Plan) -> Genome:
    return hazardous(plan, 16, "st", 40, 10) if plan.is_quick else hazardous(plan, 16, "gt", 400, 50)
