"""All that is written from results.h5 at the end of a run, and again when a cutoff changes."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from phyloacc_gpu import __version__
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing, write_text
from phyloacc_gpu.formats.table import write_blocks, write_columns
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.calibration import CALIBRATION
from phyloacc_gpu.results.calls import DEFAULT_CUTOFFS, Cutoffs
from phyloacc_gpu.results.findings import Findings, Totals
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.results.report import report_html

log = logging.getLogger(__name__)

SUMMARY, REPORT = "summary.json", "report.html"
OUTPUT_FILES = ("loci.tsv", "branches.tsv", REPORT, SUMMARY, CALIBRATION, "null.tsv", "power.tsv")
"""All that belongs to one results.h5, and goes when that does."""


def write_outputs(out: Path, cutoffs: Cutoffs = DEFAULT_CUTOFFS, overwrite: bool = False) -> None:
    """Does nothing if they are up to date."""
    with StoredRun(out) as run:
        findings, summary = Findings(run, cutoffs), _read_summary(run.out)
        is_whole = all((run.out / name).exists() for name in summary.get("files", ()))
        if overwrite or not is_whole or summary.get("made_from") != stamp(findings):
            summary = _write(findings)
            log.info("Wrote %s in %s", ", ".join(summary["files"]), run.out)
    counts = summary["calls"]
    calls = [f"{counts[name]:,} {name}" for name in ("M1", "M2") if counts[name] is not None]
    calls += [
        f"{counts[name]:,} with {name} <= {cutoffs.q_value:g}"
        for name in ("q_value", "q_value_any")
        if counts[name] is not None
    ]
    log.info("Calls among %s loci: %s", f"{summary['loci']:,}", ", ".join(calls))
    for notice in summary["notices"]:
        log.warning("%s", notice)


def stamp(findings: Findings) -> dict[str, Any]:
    """All that decides the findings."""
    return {
        "run": findings.run.digest,
        "cutoffs": dataclasses.asdict(findings.cutoffs),
        "calibration": findings.calibration and findings.calibration.settings,
        "version": __version__,
    }


def saved_cutoffs(out: Path) -> Cutoffs:
    """Those with which loci.tsv was written."""
    return Cutoffs(**_read_summary(out).get("made_from", {}).get("cutoffs", {}))


def _read_summary(out: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((out / SUMMARY).read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{out / SUMMARY} is damaged. Delete it, and run 'phyloacc-gpu report'.") from error


def _write(findings: Findings) -> dict[str, Any]:
    run, cutoffs, found = findings.run, findings.cutoffs, findings.discoveries
    (run.out / SUMMARY).unlink(missing_ok=True)  # it comes back last, to vouch for the others
    totals = Totals(run)
    with replacing(run.out / "loci.tsv") as partial:
        write_blocks(partial, map(totals.add, findings.blocks()))
    tables = {"branches.tsv": totals.branches()}
    if calibration := findings.calibration:
        tables |= {"null.tsv": calibration.null_table(cutoffs)}
        tables |= {"power.tsv": calibration.power_table(cutoffs, run.has_targets)}
    for name, columns in tables.items():
        with replacing(run.out / name) as partial:
            write_columns(partial, columns)
    write_text(run.out / REPORT, report_html(findings, totals))
    summary = {
        "loci": run.loci,
        "calls": findings.counts,
        "mixture_weights": dict(zip(MODEL_NAMES, found.weights.tolist(), strict=True)),
        "notices": findings.notices(),
        "files": ["loci.tsv", *tables, REPORT],
        "made_from": stamp(findings),
    }
    write_text(run.out / SUMMARY, json.dumps(summary, indent=2) + "\n")
    return summary
