"""The report's section on traits. It holds all that the page knows of them, so it can be renewed without the rest."""

import base64
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.outputs import read_record
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.listing import Listing, listed_in, packed_column
from phyloacc_gpu.results.reader import StoredRun

if TYPE_CHECKING:
    import jinja2
    import pandas as pd

TRAITS = "traits"
"""Their folder, in that of the run."""
PAGE = Path(__file__).parent / "page"

_SECTION = re.compile(r'<section id="traits">.*?</section>', re.DOTALL)
_NUMBERS, _TEXTS = ("q_value", "score", "gene_distance"), ("lineages", "direction", "category", "gene")
_ROWS_AT_A_TIME = 2**16
_APOSTROPHE = r"^'(?=\s*[=+\-@])"
"""That which keeps a table's text from being a formula."""


def rendered(template: str, **values: Any) -> str:
    return _compiled(template).render(**values)


@functools.cache
def _compiled(template: str) -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string((PAGE / template).read_text("utf-8"))


def trait_record(path: Path) -> dict[str, Any] | None:
    return read_record(path, "trait", "discoveries", "genome", "top", "made_from")


def traits_section(findings: Findings, listed: NDArray[np.int64]) -> str:
    """`listed` are the loci of the page's table. The section adds rows for other loci that follow a trait.

    Traits that were tested on an earlier run in the same folder are left out.
    """
    run, found = findings.run, [listed]
    traits: list[dict[str, Any]] = []
    for path in sorted((run.out / TRAITS).glob("*.json")):
        if (record := trait_record(path)) and record["made_from"].get("run") == run.digest:
            figure, table = path.with_suffix(".svg"), path.with_suffix(".tsv")
            picture = base64.b64encode(figure.read_bytes()).decode() if figure.is_file() else None
            hits = _hits(run, table, record["q_value"])
            found += [] if hits is None else [hits]
            traits.append(record | {"picture": picture, "table": table, "is_readable": hits is not None})

    added = np.setdiff1d(np.concatenate(found), listed)
    listing = Listing(findings, added)
    for part in run.blocks():
        if len(loci := added[slice(*np.searchsorted(added, [part.start, part.stop]))]):
            listing.add(findings.rows(loci))
    rows = np.concatenate([listed, added])
    data = [
        {"name": trait["trait"], "q_value": trait["q_value"], "columns": _columns(trait["table"], rows)}
        for trait in traits
        if trait["is_readable"]
    ]
    return rendered("traits.html", traits=traits, folder=TRAITS, data={"traits": data, "chunks": listing.chunks()})


def with_present_traits(page: str, findings: Findings) -> str:
    return _SECTION.sub(lambda _: traits_section(findings, listed_in(page)), page, count=1)


def _blocks(table: Path, names: tuple[str, ...]) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    kinds = {name: float if name in _NUMBERS else object for name in names}
    missing = {name: ["NA"] for name in names if name != "locus"}
    options = {"sep": "\t", "keep_default_na": False, "chunksize": _ROWS_AT_A_TIME, "usecols": kinds.__contains__}
    with pd.read_csv(table, dtype=kinds, na_values=missing, **options) as blocks:
        yield from blocks


def _hits(run: StoredRun, table: Path, q_value: float) -> NDArray[np.int64] | None:
    """None if the table is gone, or no longer has the run's loci in their order."""
    hits, end = [], 0
    try:
        for block in _blocks(table, ("locus", *_NUMBERS)):
            written, names = block["locus"].to_numpy(), run.column("locus", slice(end, end := end + len(block)))
            if (written[differ := written != names] != "'" + names[differ]).any():
                return None
            hits.append(block.index[block["q_value"] <= q_value].to_numpy())
    except (OSError, ValueError, KeyError):
        return None
    return np.concatenate(hits) if end == run.loci else None


def _columns(table: Path, rows: NDArray[np.int64]) -> dict[str, str]:
    import pandas as pd

    frame = pd.concat(block[block.index.isin(rows)] for block in _blocks(table, (*_NUMBERS, *_TEXTS))).loc[rows]
    for name in frame.columns.intersection(_TEXTS):
        frame[name] = frame[name].map(lambda text: re.sub(_APOSTROPHE, "", text), na_action="ignore").astype(object)
    return {
        name: packed_column(values.to_numpy() if name in _NUMBERS else values.to_numpy(object, na_value=None))
        for name, values in frame.items()
    }
