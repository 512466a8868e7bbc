"""Run the validation studies. Each leaves a table and a plot, and fails if a figure misses its threshold."""

import argparse
import importlib
import math
import sys
import time
from pathlib import Path

from benchmarks.validation.study import Outcome, Plan, Threshold
from phyloacc_gpu.common.hardware import usable_cores

STUDIES = {
    path.stem: f"benchmarks.validation.{path.parent.name}.{path.stem}"
    for path in sorted(Path(__file__).parent.glob("*/[a-z]*.py"))
}
"""Files that start with an underscore hold what several studies share."""


def _cell(value: str | int | float) -> str:
    return ("NA" if math.isnan(value) else f"{value:.3g}") if isinstance(value, float) else str(value)


def _verdict(threshold: Threshold) -> str:
    bounds = {"at least": threshold.lowest, "at most": threshold.highest}
    limits = " and ".join(f"{name} {bound:g}" for name, bound in bounds.items() if math.isfinite(bound))
    return f"- {'ok' if threshold.passed else 'FAILED'}: {threshold.subject}: {threshold.value:.3g} ({limits})"


def as_markdown(outcome: Outcome) -> str:
    headings = list(outcome.table[0])
    rows = [headings, ["---"] * len(headings), *([_cell(row[name]) for name in headings] for row in outcome.table)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *map(_verdict, outcome.thresholds), ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=STUDIES, default=list(STUDIES), metavar="STUDY", help="%(choices)s"
    )
    parser.add_argument("--quick", action="store_true", help="the small size that CI runs")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("validation-results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in arguments.only:
        start = time.process_time()
        outcome = importlib.import_module(STUDIES[name]).study(Plan(arguments.quick, arguments.threads, arguments.seed))
        text = as_markdown(outcome)
        (arguments.out / f"{name}.md").write_text(text, encoding="utf-8")
        outcome.figure.savefig(arguments.out / f"{name}.png", dpi=110)
        print(f"## {name} ({time.process_time() - start:.0f} CPU seconds)\n\n{text}", flush=True)
        failed += [name] * (not outcome.thresholds or not all(each.passed for each in outcome.thresholds))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
