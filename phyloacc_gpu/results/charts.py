"""The report's charts, as data that page/report.js draws. Their size does not grow with the number of loci."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.results.calibration import Calibration
from phyloacc_gpu.results.findings import Findings

Chart = dict[str, Any]
Array = NDArray[np.float64]


def charts(findings: Findings, top: NDArray[np.int64]) -> dict[str, list[Chart]]:
    """By the section of the page that they go into. `top` holds the loci of the table, in its order."""
    run, cutoffs, loci = findings.run, findings.cutoffs, findings.loci
    evidence = [_histogram("Accelerated anywhere?", loci["log_bf3"], "log_bf3 (M2 against M0)", cutoffs.log_bf3)]
    evidence[0]["wide"] = True
    if run.has_targets:
        evidence.insert(0, _bayes_factor_map(findings, top))
    number = 1 if run.has_targets else 3
    quality = [
        _histogram("Monte Carlo error", loci[f"log_bf{number}_se"], f"Standard error of log_bf{number}"),
        _histogram("Work spent", loci["effort"], "Effort (a typical null locus takes 1)"),
        _histogram("Agreement with the species tree", loci["mean_scf"], "Mean site concordance factor (sCF)"),
    ]
    calibration = _calibration_charts(findings, findings.calibration) if findings.calibration else []
    return {"evidence": evidence, "quality": quality, "calibration": calibration}


def _axis(values: Array, label: str, cutoff: float | None = None) -> Chart:
    ends = np.concatenate([values, [0, 1, cutoff or 0]])
    low, high = float(ends.min()), float(ends.max())
    if cutoff is not None:
        low, high = 1.1 * low - 0.5, 1.1 * high + 0.5
    return {"label": label, "low": low, "high": high, "compressed": high - low > 10, "cutoff": cutoff}


def _edges(axis: Chart, bins: int) -> Array:
    low, high = axis["low"], axis["high"]
    if not axis["compressed"]:
        return np.linspace(low, high, bins + 1)
    edges = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), bins + 1))
    edges[[0, -1]] = low, high
    return edges


def _histogram(title: str, values: Array, label: str, cutoff: float | None = None) -> Chart:
    values = values[np.isfinite(values)]
    x = _axis(values, label, cutoff)
    counts, edges = np.histogram(values, _edges(x, 40))
    bars = np.column_stack([edges[:-1], edges[1:], counts])[counts > 0]
    y = _axis(np.append(counts, 5), "Loci") | {"compressed": bool(counts.max() > 100)}
    return {"title": title, "x": x, "y": y, "bars": bars.round(4).tolist()}


def _bayes_factor_map(findings: Findings, top: NDArray[np.int64]) -> Chart:
    """All loci as shaded cells, and the table's called loci as points."""
    bf1, bf2 = findings.run.log_bf[findings.run.fits.has_numbers, :2].T
    x = _axis(bf1, "log_bf1 (M1 against M0)", findings.cutoffs.log_bf1)
    y = _axis(bf2, "log_bf2 (M1 against M2)", findings.cutoffs.log_bf2)
    points = [
        [*findings.run.log_bf[index, :2].round(3).tolist(), int(findings.best_model[index]), row]
        for row, index in enumerate(top)
        if findings.best_model[index] > M0
    ]
    counts, across, up = np.histogram2d(bf1, bf2, (_edges(x, 90), _edges(y, 48)))
    columns, rows = np.nonzero(counts)
    cells = np.column_stack([across[columns], across[columns + 1], up[rows], up[rows + 1], counts[columns, rows]])
    title, series = "Accelerated in the targets?", ["top loci called M2", "top loci called M1"]
    return {
        "title": title,
        "x": x,
        "y": y,
        "cells": cells.round(4).tolist(),
        "points": points,
        "series": series,
        "wide": True,
    }


def _calibration_charts(findings: Findings, calibration: Calibration) -> list[Chart]:
    cutoffs, has_targets = findings.cutoffs, findings.run.has_targets
    name = "log_bf1" if has_targets else "log_bf3"
    null = _histogram("Loci without acceleration", calibration.null_table(cutoffs)[name], name, getattr(cutoffs, name))
    table = calibration.power_table(cutoffs, has_targets)
    lines: dict[str, list[list[float]]] = {}
    columns = (table[key].tolist() for key in ("min_sites", "max_sites", "rate", "power"))
    for shortest, longest, rate, power in zip(*columns, strict=True):
        sites = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        lines.setdefault(f"{sites} sites", []).append([rate, power])
    curves = {
        "title": "Power",
        "x": _axis(table["rate"], "Accelerated rate, relative to neutral"),
        "y": _axis(table["power"], "Share called M1" if has_targets else "Share called M2"),
        "lines": list(lines.values()),
        "series": list(lines),
    }
    return [chart | {"wide": True} for chart in (null, curves) if chart.get("bars") or chart.get("lines")]
