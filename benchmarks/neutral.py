"""The CPU time and the log-likelihood of `neutral` on simulated sites, beside those of PHAST's phyloFit.

python -m benchmarks.neutral FOLDER MODEL.mod --sites 10000 --phylofit
"""

import argparse
import re
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from phyloacc_gpu.formats.fasta import writing_columns
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.inputs.models import read_models
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import States, simulate_locus

_STRETCH = 1000


def write_sites(problem: Problem, path: Path, sites: int, missing: float, seed: int) -> None:
    """Each species lacks a share of the stretches."""
    random, species = np.random.default_rng(seed), problem.species
    with writing_columns(path, species.tip_names, sites) as append:
        for start in range(0, sites, _STRETCH):
            neutral = States(np.zeros(len(species.names), int))
            bases = simulate_locus(problem, neutral, min(_STRETCH, sites - start), random).bases
            bases[random.random(len(bases)) < missing] = MISSING
            append(bases)


def timed(name: str, command: list[str], result: Path, truth: Problem) -> None:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    (log_likelihood,) = re.findall(r"TRAINING_LNL: (\S+)", result.read_text())
    ratio = sum(filter(None, read_mod(result)[1].lengths)) / truth.species.lengths.sum()
    print(f"{name}: {seconds:.1f} s, log-likelihood {log_likelihood}, tree length {ratio:.4f} of the truth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the files")
    parser.add_argument("model", type=Path, help="to simulate under")
    parser.add_argument("--sites", type=int, default=10_000)
    parser.add_argument("--missing", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--phylofit", action="store_true")
    arguments = parser.parse_args()
    folder, (problem,) = arguments.folder, read_models(ModelOptions(model=arguments.model)).problems
    folder.mkdir(parents=True)
    sites, tree = folder / "sites.fa", folder / "topology.tre"
    write_sites(problem, sites, arguments.sites, arguments.missing, arguments.seed)
    tree.write_text(format_newick(replace(problem.species.as_tree(), lengths=[None] * len(problem.species.names))))

    ours = ["neutral", f"input.alignment={sites}", f"input.tree={tree}", "threads=1", f"out={folder}"]
    timed("neutral", [sys.executable, "-m", "phyloacc_gpu", *ours], folder / "neutral.mod", problem)
    print(f"Its peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")
    if arguments.phylofit:
        starts = {"our model": ["--init-model", str(folder / "neutral.mod")], "the tree": ["--tree", str(tree)]}
        for name, start in starts.items():
            theirs = [*start, "--subst-mod", "REV", "--quiet", "--out-root", str(folder / "phast"), str(sites)]
            timed(f"phyloFit, from {name}", ["phyloFit", *theirs], folder / "phast.mod", problem)


if __name__ == "__main__":
    main()
