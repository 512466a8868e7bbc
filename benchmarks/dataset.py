"""Simulated loci as files that both phyloacc-gpu and PhyloAcc can read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from phyloacc_gpu.formats.fasta import write_alignment
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.theta.sizes import coalescent_tree


def groups(problem: Problem) -> tuple[list[str], list[str], list[str]]:
    """The target tips, the outgroup, and all others."""
    names = np.array(problem.species.tip_names)
    is_target, is_ingroup = problem.free[[M1, M2]][:, problem.species.tips]
    return names[is_target].tolist(), names[~is_ingroup].tolist(), names[is_ingroup & ~is_target].tolist()


def run_options(folder: Path, problem: Problem) -> list[str]:
    """Those of `run` that name what `write_dataset` wrote."""
    files = {"alignment": "loci.fa", "bed": "loci.bed", "model": "neutral.mod"}
    files |= {} if problem.thetas is None else {"coalescent_tree": "coalescent.tre"}
    species = zip(("targets", "outgroup"), groups(problem), strict=False)
    return [
        *(f"input.{key}='{folder / name}'" for key, name in files.items()),
        *(f"species.{key}=[{','.join(names)}]" for key, names in species),
    ]


def write_dataset(folder: Path, problem: Problem, loci: Sequence[Locus]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    species, model = problem.species, problem.substitution
    write_alignment(folder / "loci.fa", species.tip_names, np.hstack([locus.bases for locus in loci]))
    ends = np.cumsum([locus.bases.shape[1] for locus in loci])
    rows = zip(loci, [0, *ends], ends, strict=False)
    (folder / "loci.bed").write_text("".join(f"{locus.name}\t{start}\t{end}\n" for locus, start, end in rows))

    matrix = model.frequencies, *model.rate_matrices(model.frequencies)
    background, *rates = (" ".join(f"{value:.6f}" for value in row) for row in matrix)
    header = ["ALPHABET: A C G T", "ORDER: 0", "SUBST_MOD: REV", f"BACKGROUND: {background}", "RATE_MAT:", *rates]
    (folder / "neutral.mod").write_text("\n".join([*header, f"TREE: {format_newick(species.as_tree())}\n"]))
    if problem.thetas is not None:
        (folder / "coalescent.tre").write_text(format_newick(coalescent_tree(species, problem.thetas)) + "\n")
