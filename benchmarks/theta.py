"""Thetas estimated from simulated alignments and from their true gene trees, against the truth.

python -m benchmarks.theta FOLDER neutral.mod coalescent.tre --loci 2000 --sites 500
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from phyloacc_gpu.inputs.options import InputOptions, ModelOptions
from phyloacc_gpu.jobs.simulate import Design, simulate
from phyloacc_gpu.jobs.theta import write_thetas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "model", "coalescent_tree"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--loci", type=int, default=2000)
    parser.add_argument("--sites", type=int, default=500)
    parser.add_argument("--targets", nargs="*", default=[], help="accelerated in 5%% of the loci")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder, model, tree = arguments.folder, arguments.model, arguments.coalescent_tree
    true = ModelOptions(model=model, coalescent_tree=tree, targets=arguments.targets, seed=arguments.seed)
    files = simulate(true, Design(loci=arguments.loci, sites=arguments.sites), folder)
    (folder / "genes.tre").write_text("\n".join(pd.read_table(files.truth)["gene_tree"]))

    table = pd.read_table(write_thetas(true, folder / "true"), index_col="branch")[["coalescent_length", "theta"]]
    for name, options in (
        ("alignments", InputOptions(model=model, alignment=files.alignment, bed=files.bed)),
        ("gene_trees", ModelOptions(model=model, gene_trees=folder / "genes.tre")),
    ):
        start = time.process_time()
        found = pd.read_table(write_thetas(options, folder / name, overwrite=True), index_col="branch")
        print(f"From {name}: {time.process_time() - start:.1f} CPU seconds")
        table[name], table[f"{name}_informed"] = found["theta"] / table["theta"], found["informed"]
        table[f"{name}_covered"] = table["theta"].between(found["theta_low"], found["theta_high"])
    print("Estimate / truth:", table.sort_values("coalescent_length").to_string(float_format="%.3f"), sep="\n")


if __name__ == "__main__":
    main()
