"""The peak memory and the time of whole `phyloacc-gpu run` commands, as the number of loci grows."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from phyloacc_gpu.formats.fasta import writing_columns
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.synthetic import THETA, synthetic_loci, synthetic_problem

HEADER = ("Loci", "Peak memory, MB", "CPU seconds", "CPU ms a locus", "results.h5, MB")
LOWEST_PRECISION = ["sampler.max_effort=1", "sampler.replicates=3", "sampler.draws=100", "sampler.bayes_factor_se=100"]
DISTINCT_LOCI = 1000
"""Their data repeat. Their results do not, since each locus's random numbers follow from its name."""


def write_inputs(folder: Path, tips: int, loci: int, sites: int) -> list[str]:
    """Returns the options that name them."""
    problem = synthetic_problem(tips, "gt")
    species, model = problem.species, problem.substitution
    distinct = synthetic_loci(problem, min(loci, DISTINCT_LOCI), sites)
    with writing_columns(folder / "loci.fa", species.tip_names, loci * sites) as append:
        for index in range(loci):
            append(distinct[index % len(distinct)].bases)
    with (folder / "loci.bed").open("w", encoding="utf-8") as bed:
        bed.writelines(f"element{index}\t{index * sites}\t{(index + 1) * sites}\n" for index in range(loci))
    background, *rates = (
        " ".join(map(str, row)) for row in (model.frequencies, *model.rate_matrices(model.frequencies))
    )
    lines = ["ALPHABET: A C G T", "ORDER: 0", "SUBST_MOD: REV", f"BACKGROUND: {background}", "RATE_MAT:", *rates]
    (folder / "neutral.mod").write_text("\n".join([*lines, f"TREE: {format_newick(species.as_tree())}\n"]))
    targets = ",".join(np.array(species.tip_names)[problem.free[M1, species.tips]])
    files = ["input.alignment=loci.fa", "input.bed=loci.bed", "input.model=neutral.mod"]
    return [*files, f"theta.value={THETA}", f"species.targets=[{targets}]"]


def measure(folder: Path, options: list[str]) -> tuple[float, float]:
    """Megabytes and CPU seconds, from reading the FASTA file to writing the report."""
    process = subprocess.Popen([sys.executable, "-m", "phyloacc_gpu", "run", *options, "out=out"], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loci", nargs="+", type=int, default=[3000, 30_000, 300_000])
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the inputs and the results")
    parser.add_argument("options", nargs="*", help="more options of run")
    arguments = parser.parse_args()
    options = ["mode=st", "backend=cpu", "threads=1", *LOWEST_PRECISION, *arguments.options]

    print(f"| {' | '.join(HEADER)} |\n|{'---|' * len(HEADER)}")
    for row, loci in enumerate([20, *arguments.loci]):  # the first run compiles
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.keep or Path(temporary)) / str(loci)
            folder.mkdir(parents=True)
            memory, seconds = measure(folder, [*write_inputs(folder, arguments.tips, loci, arguments.sites), *options])
            size = (folder / "out" / "results.h5").stat().st_size / 1e6
        if row:
            print(f"| {loci:,} | {memory:.0f} | {seconds:.0f} | {1000 * seconds / loci:.1f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
