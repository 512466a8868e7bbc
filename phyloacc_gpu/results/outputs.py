"""All that is written from results.h5 at the end of a run, and again when a cutoff changes."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from phyloacc_gpu import __version__
from phyloacc_gpu.common.files import write_text
from phyloacc_gpu.common.outputs import Outputs, Written, read_record, vouching, write_record
from phyloacc_gpu.common.provenance import METHOD, Identity
from phyloacc_gpu.formats.table import write_blocks, write_columns
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.calibration import CALIBRATION
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.findings import Findings, Totals
from phyloacc_gpu.results.reader import StoredRun, stored_attribute
from phyloacc_gpu.results.report import Report
from phyloacc_gpu.results.trait_page import with_present_traits

log = logging.getLogger(__name__)

SUMMARY, REPORT = "summary.json", "report.html"
REPORT_FILES, CALIBRATION_TABLES = ("loci.tsv", "branches.tsv", REPORT, SUMMARY), ("null.tsv", "power.tsv")


def report_outputs(out: Path, options: Any = None) -> Outputs:
    def stored() -> Written | None:
        if summary := read_record(out / SUMMARY, "made_from", "files"):
            listed = [name for name in CALIBRATION_TABLES if name in summary["files"]]
            return vouching(summary["made_from"], [*listed, *REPORT_FILES])
        if (identity := stored_attribute(out, "identity")) and METHOD not in identity:  # of version 0.1.0
            return vouching({}, [*(CALIBRATION_TABLES if (out / CALIBRATION).exists() else ()), *REPORT_FILES])
        return None

    return Outputs(out, "report", options, stored)


def write_outputs(out: Path, cutoffs: Cutoffs | None = None, overwrite: bool = False, threads: int = 1) -> None:
    """Does nothing if they are up to date. Without `cutoffs`, they keep their own."""
    with StoredRun(out) as run:
        saved = saved_cutoffs(run)
        if (cutoffs := cutoffs or saved) != saved and report_outputs(run.out).has_shorter_file():
            _bring_up_to_date(Findings(run, saved), overwrite=False)  # only its own text tells a cut from an edit
        summary = _bring_up_to_date(Findings(run, cutoffs, threads), overwrite)
    counts = summary["calls"]
    calls = [f"{counts[name]:,} {name}" for name in ("M1", "M2") if counts[name] is not None]
    calls += [
        f"{counts[name]:,} with {name} <= {cutoffs.q_value:g}"
        for name in ("q_value", "q_value_any")
        if counts[name] is not None
    ]
    log.info("Calls among %s loci: %s", f"{summary['loci']:,}", ", ".join(calls))
    if (kept := summary["calls_with_gbgc"]) != (left := summary["calls_without_gbgc"]):
        texts = (", ".join(f"{count:,} {name}" for name, count in each.items()) for each in (kept, left))
        log.info("With the loci that gene conversion alone explains: %s. Without them: %s", *texts)
    for notice in summary["notices"]:
        log.warning("%s", notice)


def _bring_up_to_date(findings: Findings, overwrite: bool) -> dict[str, Any]:
    """Returns the summary."""
    out, outputs = findings.run.out, report_outputs(findings.run.out)
    identity, summary = (
        identity_of_findings(findings),
        read_record(out / SUMMARY, "calls", "calls_without_gbgc", "loci", "notices"),
    )
    if summary and not overwrite and outputs.holds(identity, overwrite=True) and outputs.is_whole():
        return summary
    with outputs.writing(identity, overwrite) as drafts:
        summary = _write(findings, drafts)
    log.info("Wrote %s in %s", ", ".join(summary["files"]), out)
    return summary


def show_traits(run: StoredRun) -> None:
    """Renews their section of the report. The rest, which takes far longer, is written only if it is out of date."""
    findings = Findings(run, saved_cutoffs(run))
    _bring_up_to_date(findings, overwrite=False)
    page = (run.out / REPORT).read_text("utf-8", errors="replace")
    if (renewed := with_present_traits(page, findings)) != page:
        outputs = report_outputs(run.out)
        if not outputs.obstacles({REPORT: None}):  # or else it is the user's now, which they were just told
            with outputs.writing(identity_of_findings(findings), overwrite=True, adding=True) as drafts:
                write_text(drafts / REPORT, renewed)
            log.info("Wrote %s", run.out / REPORT)


def identity_of_findings(findings: Findings) -> Identity:
    return {
        "run": findings.run.digest,
        "cutoffs": dataclasses.asdict(findings.cutoffs),
        "calibration": findings.calibration and findings.calibration.identity,
        "version": __version__,
    }


def saved_cutoffs(run: StoredRun) -> Cutoffs:
    """Those with which loci.tsv was written, or else those that the run was given."""
    written = report_outputs(run.out).written()
    return Cutoffs(**(written and written.identity.get("cutoffs")) or run.attribute("config")["calls"])


def _write(findings: Findings, drafts: Path) -> dict[str, Any]:
    run, cutoffs, found = findings.run, findings.cutoffs, findings.discoveries
    totals, page = Totals(run), Report(findings)
    write_blocks(drafts / "loci.tsv", map(totals.add, map(page.listing.add, findings.whole_blocks())))
    tables = {"branches.tsv": totals.branches()}
    if calibration := findings.calibration:
        tables |= {"null.tsv": calibration.null_table(cutoffs, run.is_m1_m2)}
        tables |= {"power.tsv": calibration.power_table(cutoffs, run.has_targets, run.is_m1_m2)}
    for name, columns in tables.items():
        write_columns(drafts / name, columns)
    write_text(drafts / REPORT, page.html(totals))
    summary = {
        "loci": run.loci,
        "calls": findings.counts,
        **findings.gbgc_counts,
        "masked": {
            "loci": run.mask_totals.loci,
            "bases": int(run.mask_totals.bases_by_tip.sum()),
            "loci_by_species": dict(zip(run.species.tip_names, run.mask_totals.loci_by_tip.tolist(), strict=True)),
        },
        "mixture_weights": dict(zip((*MODEL_NAMES, "gbgc"), found.weights.tolist(), strict=True)),
        "notices": findings.notices(),
        "files": ["loci.tsv", *tables, REPORT],
        "made_from": identity_of_findings(findings),
    }
    write_record(drafts / SUMMARY, summary)
    return summary
