"""report.html: one file that needs no network. page/ holds its template, its style, and the script that draws."""

import base64
import json
import math
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0, M1, M2
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.tree import Tree
from phyloacc_gpu.provenance import dotted
from phyloacc_gpu.results.calls import NO_MODEL
from phyloacc_gpu.results.charts import charts
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.locus import MARK_COLOURS, STATE_COLOURS, LocusView, discordant_nodes, tree_layout
from phyloacc_gpu.results.substitutions import marks

MOST_LOCI, MOST_TIP_ROWS, MOST_VIEW_BYTES, MOST_VIEW_CELLS = 1000, 100_000, 12_000_000, 500_000
"""Bounds on the table and its views, which keep the page small and quick for any run."""

_PAGE = Path(__file__).parent / "page"
_LONGEST_SETTING = 2000
_COLUMNS = {
    "locus": "Name",
    "best_model": "The call, by the Bayes-factor cutoffs",
    "q_value": "False-discovery rate for acceleration in the targets alone",
    "q_value_any": "False-discovery rate for acceleration anywhere",
    "log_bf1": "M1 against M0",
    "log_bf2": "M1 against M2",
    "log_bf3": "M2 against M0",
    "accelerations": "Expected number of independent accelerations",
    "p_convergent": "Probability of two or more",
    "origins": "The branches on which they begin, with probabilities",
    "gbgc": "Do the substitutions look like biased gene conversion?",
    "sites": "Length",
    "status": "ok, or effort_cap if the numbers are less certain",
}
_STATUSES = {
    "ok": "reached the precision asked for",
    "effort_cap": "reached sampler.max_effort first, so their numbers are less certain",
    "failed": "met an error in the arithmetic, so they have no numbers",
}


def report_html(findings: Findings) -> str:
    import jinja2

    run = findings.run
    top, views = _top_loci(findings)
    columns = {name: findings.loci[name] for name in _COLUMNS if any(map(_is_known, findings.loci[name][top]))}
    species = run.species
    data = {
        "loci": run.loci,
        "colours": {"states": STATE_COLOURS, "marks": MARK_COLOURS},
        "tree": _tree(species, species.as_tree())
        | {"names": species.names, "targets": run.problems[0].free[M1].tolist()},
        "totals": {
            "loci": findings.lineages.accelerated.round(2).tolist(),
            "origins": findings.lineages.origins.round(2).tolist(),
        },
        "columns": [_column(name, values) for name, values in columns.items()],
        "rows": list(zip(*(map(_cell, values[top].tolist()) for values in columns.values()), strict=True)),
        "views": views,
        "charts": charts(findings, top),
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template, style, script = ((_PAGE / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    return environment.from_string(template).render(data=data, style=style, script=script, **_texts(findings))


def _is_known(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _cell(value: Any) -> Any:
    return None if not _is_known(value) else float(f"{value:.5g}") if isinstance(value, float) else value


def _column(name: str, values: NDArray[Any]) -> dict[str, Any]:
    is_number = values.dtype != object
    is_q_value = name.startswith("q_")
    decimals = 2 if values.dtype.kind == "f" and not is_q_value else None
    look = {"is_number": is_number, "largest_first": is_number and not is_q_value, "decimals": decimals}
    return {"name": name, "meaning": _COLUMNS[name], **look}


def _top_loci(findings: Findings) -> tuple[NDArray[np.int64], list[str]]:
    """The strongest loci, and each one's view. The calls of M1 and of M2 share the room, and the rest follow."""
    run, best = findings.run, findings.best_model
    strength = np.fmax(run.log_bf[:, 0], run.log_bf[:, 2])
    ranked = np.argsort(-strength, kind="stable")
    ranked = ranked[findings.shown_model[ranked] != NO_MODEL]
    turn = np.empty(len(ranked))
    for model in (M0, M1, M2):
        members = best[ranked] == model
        turn[members] = np.arange(members.sum()) + len(ranked) * (model == M0)
    wanted = ranked[np.argsort(turn, kind="stable")][: min(MOST_LOCI, MOST_TIP_ROWS // len(run.species.tips))]

    indices = np.sort(wanted)
    view_of = dict(zip(indices.tolist(), map(_packed_view, findings.views(indices)), strict=True))
    kept = wanted[np.cumsum([len(view_of[index]) for index in wanted]) <= MOST_VIEW_BYTES]
    kept = kept[np.lexsort((-strength[kept], best[kept] != M2, best[kept] != M1))]
    return kept, [view_of[index] for index in kept]


def _tree(species: SpeciesTree, tree: Tree) -> dict[str, Any]:
    x, y = tree_layout(tree, species.tip_names)
    tips = [node for node, below in enumerate(tree.children()) if not below]
    branch_of = dict(zip(species.tip_names, species.tips.tolist(), strict=True))
    branches = [branch_of[name] for name in tree.tip_names()]
    return {"parents": tree.parents, "x": _rounded(x), "y": y.round(2).tolist(), "tips": tips, "branches": branches}


def _rounded(depths: NDArray[np.float64]) -> list[float]:
    return depths.round(3 - math.floor(math.log10(depths.max() or 1))).tolist()


def _packed_view(view: LocusView) -> str:
    """Compressed JSON, which the page opens only when the locus is chosen."""
    species = view.problem.species
    tips, sites = view.bases.shape
    shown = min(sites, MOST_VIEW_CELLS // tips)
    rates = [f"{name} {rate:.2f}" for name, rate in zip(("conserved", "accelerated"), view.rates[1:], strict=True)]
    caption = f"{view.evidence()}. Rates: {', '.join(rates[: 1 + (not math.isnan(view.rates[2]))])}."
    content = {
        "caption": caption + f" Only the first {shown:,} of {sites:,} sites are drawn." * (shown < sites),
        "x": _rounded(tree_layout(view.rate_tree(), species.tip_names)[0]),
        "states": view.states.argmax(axis=1).tolist(),
        "accelerated": view.states[:, ACCELERATED].astype(float).round(2).tolist(),
        "marks": [row.tobytes().decode() for row in marks(species, view.bases[:, :shown]) + ord("0")],
    }
    if tree := view.gene_tree:
        notes = {"probability": view.gene_tree_probability, "discordant": discordant_nodes(species, tree)}
        content["gene"] = _tree(species, tree) | notes
    return base64.b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 4)).decode()


def _texts(findings: Findings) -> dict[str, Any]:
    run = findings.run
    settings = dict(dotted(run.attribute("config")))
    settings |= dict(dotted({"calls": vars(findings.cutoffs)}))
    is_main = ("input.alignment", "input.bed", "input.model", "input.coalescent_tree", "species.", "mode", "seed")
    inputs = {key: value for key, value in settings.items() if key.startswith(is_main) and value not in (None, [])}
    notes = dict(dotted(run.attribute("notes")))
    checksums = {key: value for key, value in run.attribute("identity").items() if str(value).startswith("sha256:")}
    modes = ", ".join(f"{count:,} in {mode} mode" for mode, count in Counter(findings.loci["mode"]).most_common())
    statuses = (dict.fromkeys(_STATUSES, 0) | Counter(findings.loci["status"])).items()
    return {
        "title": run.out.resolve().name,
        "subtitle": f"{run.loci:,} loci of {len(run.species.tips):,} species: {modes}",
        "has_targets": run.has_targets,
        "notices": findings.notices(),
        "cards": _cards(findings),
        "statuses": [(name, f"{count:,}", _STATUSES.get(name, "skipped")) for name, count in statuses],
        "calibration": _calibration_text(findings),
        "inputs": _pairs(inputs | {key: value for key, value in notes.items() if value and "." not in key}),
        "notes": _pairs({key: value for key, value in notes.items() if "." in key}),
        "settings": _pairs(settings),
        "provenance": _pairs(checksums | run.attribute("versions") | {"device": run.attribute("device")}),
    }


def _pairs(values: dict[str, Any]) -> list[tuple[str, str]]:
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in values.items()
    }
    return [(key, text[:_LONGEST_SETTING] + " ..." * (len(text) > _LONGEST_SETTING)) for key, text in texts.items()]


def _cards(findings: Findings) -> list[tuple[str, str, str]]:
    cutoffs, counts, loci = findings.cutoffs, findings.counts(), findings.loci
    is_called = findings.is_called
    cards = [
        (counts["M1"], "accelerated in the targets", f"M1: {cutoffs.rule(M1)}"),
        (
            counts["M2"],
            f"accelerated {'elsewhere' if findings.run.has_targets else 'anywhere'}",
            f"M2: {cutoffs.rule(M2)}",
        ),
        (counts["q_value"], "discoveries in the targets", f"q_value ≤ {cutoffs.q_value:g}"),
        (counts["q_value_any"], "discoveries anywhere", f"q_value_any ≤ {cutoffs.q_value:g}"),
        (np.count_nonzero(loci["p_convergent"][is_called] > 0.5), "convergent calls", "p_convergent > 0.5"),
        (np.count_nonzero(loci["gbgc"] == "yes"), "may be gene conversion", "mostly A/T to G/C"),
    ]
    return [(f"{count:,}", label, rule) for count, label, rule in cards if count is not None]


def _calibration_text(findings: Findings) -> str:
    if findings.calibration is None:
        return ""
    calls = findings.calibration.null_table(findings.cutoffs)["best_model"].tolist()
    return (
        f"Simulated under the coalescent, with this run's tree, lengths and missing data. Of {len(calls):,} loci "
        f"without acceleration, {calls.count('M1'):,} were called M1 and {calls.count('M2'):,} M2."
    )
