"""The report's section on traits. It is made from their files alone, so it can be renewed without the rest."""

import base64
import re
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.outputs import read_record
from phyloacc_gpu.results.reader import StoredRun

TRAITS = "traits"
"""Their folder, in that of the run."""

_TEMPLATE = Path(__file__).parent / "page" / "traits.html"
_SECTION = re.compile(r'<section id="traits">.*?</section>', re.DOTALL)


def trait_record(path: Path) -> dict[str, Any] | None:
    return read_record(path, "trait", "discoveries", "genome", "top", "made_from")


def traits_section(run: StoredRun) -> str:
    """Traits that were tested on an earlier run in the same folder are left out."""
    import jinja2

    traits = []
    for path in sorted((run.out / TRAITS).glob("*.json")):
        if (record := trait_record(path)) and record["made_from"].get("run") == run.digest:
            figure = path.with_suffix(".svg")
            picture = base64.b64encode(figure.read_bytes()).decode() if figure.is_file() else None
            traits.append(record | {"picture": picture, "table": f"{TRAITS}/{path.stem}.tsv"})
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(_TEMPLATE.read_text("utf-8")).render(traits=traits)


def with_present_traits(page: str, run: StoredRun) -> str:
    return _SECTION.sub(lambda _: traits_section(run), page, count=1)
