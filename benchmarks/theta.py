"""Thetas estimated from simulated alignments and from their true gene trees, against the truth.

python -m benchmarks.theta FOLDER neutral.mod coalescent.tre --loci 2000 --sites 500
python -m benchmarks.theta FOLDER neutral.mod 0.002 --loci 1500 --sites 150 --seeds 1 2 3
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import declared_by
from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.jobs.options import SimulateOptions
from phyloacc_gpu.jobs.simulate import simulate
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.theta.job import write_thetas
from phyloacc_gpu.theta.options import ThetaOptions


def _truth(text: str) -> dict[str, float | Path]:
    try:
        return {"theta_value": float(text)}
    except ValueError:
        return {"coalescent_tree": Path(text)}


def _estimates(true: ModelOptions, design: dict[str, Any], folder: Path) -> Iterator[pd.DataFrame]:
    """A table for each source, with a row for each branch but the root. The estimates use the default priors."""
    files = simulate(SimulateOptions(**vars(true), **design, out=folder))
    (folder / "genes.tre").write_text("\n".join(pd.read_table(files.truth)["gene_tree"]))
    truth = pd.read_table(write_thetas(ThetaOptions(**vars(true), out=folder / "true")), index_col="branch").dropna(
        subset="coalescent_length"
    )
    for source, options in (
        ("alignments", ThetaOptions(model=true.model, alignment=files.alignment, bed=files.bed)),
        ("gene_trees", ThetaOptions(model=true.model, gene_trees=folder / "genes.tre")),
    ):
        start = time.process_time()
        try:
            table = write_thetas(replace(options, out=folder / source, threads=1, overwrite=True))
        except InputError as error:
            print(error)
            continue
        found = pd.read_table(table, index_col="branch").loc[truth.index]
        yield truth[["coalescent_length"]].assign(
            source=source,
            seed=true.seed,
            seconds=time.process_time() - start,
            ratio=found["theta"] / truth["theta"],
            informed=found["informed"] == "yes",
            has_interval=found["theta_low"].notna(),
            covered=truth["theta"].between(found["theta_low"], found["theta_high"]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("truth", type=_truth, help="a coalescent tree, or one theta for all branches")
    parser.add_argument("--loci", type=int, default=2000)
    parser.add_argument("--sites", type=int, default=500)
    parser.add_argument("--targets", nargs="*", default=[], help="accelerated in 5%% of the loci")
    parser.add_argument("--states", choices=declared_by(SimulateOptions)["states"].choices, default="scenario")
    parser.add_argument("--r1-scale", type=float, default=Priors().r1.scale, help="of the simulation alone")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], help="one simulation for each")
    arguments = parser.parse_args()
    priors = Priors(r1=replace(Priors().r1, scale=arguments.r1_scale))
    true = ModelOptions(model=arguments.model, targets=arguments.targets, priors=priors, **arguments.truth)
    design = {"loci": arguments.loci, "sites": arguments.sites, "states": arguments.states}
    table = pd.concat(
        part
        for seed in arguments.seeds
        for part in _estimates(replace(true, seed=seed), design, arguments.folder / f"seed-{seed}")
    )
    table.to_csv(arguments.folder / "branches.tsv", sep="\t")
    summary = table.groupby(["source", "informed"]).agg(
        branches=("ratio", "size"),
        lowest=("ratio", "min"),
        geometric_mean=("ratio", lambda ratios: np.exp(np.log(ratios).mean())),
        highest=("ratio", "max"),
        intervals=("has_interval", "sum"),
        covered=("covered", "sum"),
    )
    print("Estimate / truth:", summary.to_string(float_format="%.2f"), sep="\n")
    print("Mean CPU seconds:", table.groupby("source")["seconds"].mean().round(1).to_dict())


if __name__ == "__main__":
    main()
