"""Time PhyloAcc's own binaries, and phyloP: CPU seconds a locus, on one thread."""

import resource
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.dataset import groups, write_dataset
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem

_SETTINGS = {
    # The chain lengths that PhyloAcc's interface sets.
    "BURNIN": 500,
    "MCMC": 1000,
    "THIN": 1,
    "CHAIN": 1,
    "NUM_THREAD": 1,
    # Our default priors: uniform, and Dollo.
    "HYPER_GRATE_A": 1,
    "HYPER_GRATE_B": 1,
    "HYPER_LRATE_A": 1,
    "HYPER_LRATE_B": 1,
    "HYPER_LRATE2_A": 0,
    "INIT_LRATE2": 0,
    "MIN_LEN": 1,
    "PHYTREE_FILE": "neutral.mod",
    "ALIGN_FILE": "loci.fa",
    "SEG_FILE": "loci.bed",
    "ID_FILE": "ids.txt",
    "RESULT_FOLDER": ".",
    "PREFIX": "peer",
}


def _timed(command: Sequence[str | Path], folder: Path) -> tuple[float, str]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def phylop_seconds(folder: Path, problem: Problem, loci: Sequence[Locus]) -> float:
    """Its likelihood-ratio test for acceleration on the branches that are free under M1."""
    write_dataset(folder, problem, [Locus("loci", locus.bases) for locus in loci])
    # It counts positions along the first species, without its gaps.
    lines = (folder / "loci.fa").read_text().splitlines(keepends=True)
    (folder / "loci.fa").write_text("".join(line if line[0] == ">" else line.replace("-", "N") for line in lines))
    branches = ",".join(np.array(problem.species.names)[problem.free[M1]])
    test = ["--method", "LRT", "--mode", "ACC", "--branch", branches]
    seconds, output = _timed(["phyloP", *test, "--features", "loci.bed", "neutral.mod", "loci.fa"], folder)
    if (tested := len(output.splitlines()) - 1) != len(loci):
        raise RuntimeError(f"phyloP tested {tested} of {len(loci)} loci")
    return seconds / len(loci)


def phyloacc_seconds(binaries: Path, folder: Path, problem: Problem, loci: Sequence[Locus]) -> float:
    write_dataset(folder, problem, loci)
    (folder / "ids.txt").write_text("".join(f"{row}\n" for row in range(len(loci))))
    names = zip(("TARGETSPECIES", "OUTGROUP", "CONSERVE"), groups(problem), strict=True)
    settings = _SETTINGS | {key: ";".join(tips) for key, tips in names}
    if problem.mode == "gt":
        settings["TREE_IN_COALESCENT_UNIT"] = "coalescent.tre"
    (folder / "peer.cfg").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))

    program = binaries.absolute() / f"PhyloAcc-{problem.mode.upper()}"
    seconds, _ = _timed([program, "peer.cfg"], folder)
    # It writes zeros for a locus that it skips.
    fitted = sum(float(line.split()[2]) < 0 for line in (folder / "peer_elem_lik.txt").read_text().splitlines()[1:])
    if fitted != len(loci):
        raise RuntimeError(f"{program} fitted {fitted} of {len(loci)} loci")
    return seconds / len(loci)
