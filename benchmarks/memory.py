"""The peak memory and the time of whole `phyloacc-gpu run` commands, as the number of loci grows."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.dataset import run_options, write_dataset
from benchmarks.timed_run import CHECKOUT, cost_of_run
from phyloacc_gpu.formats.fasta import writing_columns
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem

HEADER = ("Loci", "Peak memory, MB", "CPU seconds", "CPU ms a locus", "results.h5, MB")
DISTINCT_LOCI = 1000
"""Their data repeat. Their results do not, since each locus's random numbers follow from its name."""


def write_inputs(folder: Path, tips: int, loci: int, sites: int) -> list[str]:
    """Returns the options that name them."""
    problem = synthetic_problem(tips, "gt")
    distinct = synthetic_loci(problem, min(loci, DISTINCT_LOCI), sites)
    write_dataset(folder, problem, distinct[:1])
    with writing_columns(folder / "loci.fa", problem.species.tip_names, loci * sites) as append:
        for index in range(loci):
            append(distinct[index % len(distinct)].bases)
    with (folder / "loci.bed").open("w", encoding="utf-8") as bed:
        bed.writelines(f"element{index}\t{index * sites}\t{(index + 1) * sites}\n" for index in range(loci))
    return run_options(folder, problem)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loci", nargs="+", type=int, default=[3000, 30_000, 300_000])
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--sites", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the inputs and the results")
    parser.add_argument("options", nargs="*", help="more options of run")
    arguments = parser.parse_args()
    options = ["mode=st", "backend=cpu", "threads=1", *arguments.options]

    print(f"| {' | '.join(HEADER)} |\n|{'---|' * len(HEADER)}")
    for row, loci in enumerate([20, *arguments.loci]):  # the first run compiles
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.keep or Path(temporary)) / str(loci)
            inputs = write_inputs(folder, arguments.tips, loci, arguments.sites)
            cost = cost_of_run(CHECKOUT, [*inputs, *options, f"out='{folder / 'out'}'"])
            size = (folder / "out" / "results.h5").stat().st_size / 1e6
        if row and cost:
            memory, seconds = cost.peak_bytes / 1e6, cost.cpu
            print(f"| {loci:,} | {memory:.0f} | {seconds:.0f} | {1000 * seconds / loci:.1f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
