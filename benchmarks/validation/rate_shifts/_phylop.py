"""phyloP (PHAST) as a baseline: a likelihood-ratio test for acceleration on one given set of branches."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.dataset import write_dataset
from benchmarks.validation.rate_shifts._design import SPECIES, paper_problem
from benchmarks.validation.rate_shifts._fits import Array, Sample, simulated
from benchmarks.validation.study import Plan
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.locus import Locus


def has_phylop() -> bool:
    return shutil.which("phyloP") is not None


@functools.cache
def phylop_scores(plan: Plan, sample: Sample, count: int, targets: str) -> Array:
    """The log likelihood ratio for a faster rate on the branches that are free under M1, given the rate of the rest."""
    problem = paper_problem(targets, "st")
    branches = ",".join(np.array(SPECIES.names)[problem.free[M1]])
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Path(folder), problem, [Locus("loci", locus.bases) for locus in simulated(plan, sample, count)])
        command = f"phyloP --method LRT --mode ACC --branch {branches} --features loci.bed neutral.mod loci.fa"
        output = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True, check=True).stdout
    headings, *rows = (line.split("\t") for line in output.splitlines())
    return np.array([float(row[headings.index("lnlratio")]) for row in rows])
