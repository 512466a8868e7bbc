"""The peak memory and the time of whole `phyloacc-gpu run` commands, as the number of loci grows."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.dataset import groups, write_dataset
from phyloacc_gpu.formats.fasta import writing_columns
from phyloacc_gpu.model.synthetic import THETA, synthetic_loci, synthetic_problem

HEADER = ("Loci", "Peak memory, MB", "CPU seconds", "CPU ms a locus", "results.h5, MB")
LOWEST_PRECISION = [
    *("sampler.max_effort=1", "sampler.replicates=3", "sampler.draws=100"),
    *("sampler.bayes_factor_se=100", "sampler.evidence_se=100"),
]
DISTINCT_LOCI = 1000
"""Their data repeat. Their results do not, since each locus's random numbers follow from its name."""

WITH_SHORT_ROUNDS = """
from phyloacc_gpu.commands.main import main
from phyloacc_gpu.sampler.schedule import Schedule

def shortened(self, *arguments, start=Schedule.__init__):
    start(self, *arguments)
    self._round, self._unit, self._cap = 8, 32, 32

Schedule.__init__ = shortened
main()
"""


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
    files = ["input.alignment=loci.fa", "input.bed=loci.bed", "input.model=neutral.mod"]
    return [*files, f"theta.value={THETA}", f"species.targets=[{','.join(groups(problem)[0])}]"]


def measure(folder: Path, program: list[str], options: list[str]) -> tuple[float, float]:
    """Megabytes and CPU seconds, from reading the FASTA file to writing the report."""
    process = subprocess.Popen([sys.executable, *program, "run", *options, "out=out"], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loci", nargs="+", type=int, default=[3000, 30_000, 300_000])
    parser.add_argument("--tips", type=int, default=43)
    parser.add_argument("--sites", type=int, default=200)
    parser.add_argument(
        "--short-rounds", action="store_true", help="cut the sampler's rounds to 8 sweeps, to save time"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the inputs and the results")
    parser.add_argument("options", nargs="*", help="more options of run")
    arguments = parser.parse_args()
    program = ["-c", WITH_SHORT_ROUNDS] if arguments.short_rounds else ["-m", "phyloacc_gpu"]
    options = ["mode=st", "backend=cpu", "threads=1", *LOWEST_PRECISION, *arguments.options]

    print(f"| {' | '.join(HEADER)} |\n|{'---|' * len(HEADER)}")
    for row, loci in enumerate([20, *arguments.loci]):  # the first run compiles
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.keep or Path(temporary)) / str(loci)
            inputs = write_inputs(folder, arguments.tips, loci, arguments.sites)
            memory, seconds = measure(folder, program, [*inputs, *options])
            size = (folder / "out" / "results.h5").stat().st_size / 1e6
        if row:
            print(f"| {loci:,} | {memory:.0f} | {seconds:.0f} | {1000 * seconds / loci:.1f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
