"""Run the same loci under many seeds: is the real spread what the standard errors say?

With a table of expected values, also show how far the runs fall from them, in units of the promised error.
In gt mode, loglik_m0 needs the option sampler.evidence_se.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

COLUMNS = ("loglik_m0", "log_bf1", "log_bf2", "log_bf3")
Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def numbers(rows: Sequence[Row], suffix: str = "") -> NDArray[np.float64]:
    return np.array([[float(row[column + suffix].replace("NA", "nan")) for column in COLUMNS] for row in rows])


def show(label: str, values: NDArray[np.float64]) -> None:
    print(f"{label:48}" + "".join(f"{value:11.2f}" for value in values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--expected", type=Path, help=f"a table with the columns locus, mode, {', '.join(COLUMNS)}")
    parser.add_argument("options", nargs="+", help="for phyloacc-gpu run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["--multirun", f"seed=range({arguments.seeds})", f"out='{folder}'"]
        done = subprocess.run(
            [sys.executable, "-m", "phyloacc_gpu", "run", *arguments.options, *sweep], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        runs = [read_rows(path) for path in Path(folder).glob("*/loci.tsv")]

    values, errors = (np.array([numbers(rows, suffix) for rows in runs]) for suffix in ("", "_se"))
    capped = sum(row["status"] == "effort_cap" for rows in runs for row in rows)
    print(
        f"{f'{len(runs)} seeds x {len(runs[0])} loci, {capped} at the cap':48}" + "".join(f"{c:>11}" for c in COLUMNS)
    )
    ratios = values.std(axis=0, ddof=1) / np.sqrt(np.square(errors).mean(axis=0))
    show("spread / reported error, over all loci", np.sqrt(np.square(ratios).mean(axis=0)))
    show("  lowest locus", ratios.min(axis=0))
    show("  highest locus", ratios.max(axis=0))
    if arguments.expected:
        by_locus = {(row["locus"], row["mode"]): row for row in read_rows(arguments.expected)}
        expected = numbers([by_locus[row["locus"], row["mode"]] for row in runs[0]])
        promised = np.maximum(0.2, 0.05 * np.abs(expected))
        promised[:, 0] = np.maximum(1, 0.05 * np.abs(expected[:, 1:]).max(axis=1))
        misses = (values - expected) / promised
        show("(found - expected) / promised error, mean", misses.mean(axis=(0, 1)))
        show("  root mean square", np.sqrt(np.square(misses).mean(axis=(0, 1))))
        show("  largest", np.abs(misses).max(axis=(0, 1)))


if __name__ == "__main__":
    main()
