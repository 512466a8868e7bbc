"""All that is written from results.h5 at the end of a run."""

from pathlib import Path

from phyloacc_gpu.results.calls import DEFAULT_CUTOFFS, Cutoffs
from phyloacc_gpu.results.tables import write_loci_table

OUTPUT_FILES = ("loci.tsv", "branches.tsv", "report.html", "summary.json")


def write_outputs(out: Path, cutoffs: Cutoffs = DEFAULT_CUTOFFS) -> None:
    results, table = out / "results.h5", out / "loci.tsv"
    if not table.exists() or table.stat().st_mtime_ns < results.stat().st_mtime_ns:
        write_loci_table(results, table)
