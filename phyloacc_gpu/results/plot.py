"""One locus's figure, saved with its two trees beside it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.figures import figure_bytes
from phyloacc_gpu.common.outputs import Outputs, Written, refuse, vouching
from phyloacc_gpu.common.provenance import METHOD
from phyloacc_gpu.results.export import file_stem
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.locus import LocusView
from phyloacc_gpu.results.options import PlotOptions
from phyloacc_gpu.results.reader import StoredRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


def view_of(findings: Findings, locus: str, model: str | None) -> LocusView:
    indices = findings.run.fitted_indices([locus])
    return next(findings.rows(indices).views(findings.run.model_number(model)))


def plot(findings: Findings, options: PlotOptions, saves: bool = True) -> "Figure":
    from phyloacc_gpu.results.figure import draw_locus  # Matplotlib is slow to import

    view = view_of(findings, options.locus, options.model)
    figure = draw_locus(view)
    if saves:
        name = ".".join(filter(None, [file_stem(options.locus), options.model, options.format]))
        path = options.file or findings.run.out / "plots" / name
        trees = {".rates.nwk": view.rate_newick(), ".gene.nwk": view.gene_newick()}
        beside = {path.with_suffix(ending).name: f"{tree}\n".encode() for ending, tree in trees.items() if tree}
        contents = {path.name: figure_bytes(figure, path.suffix[1:].lower()), **beside}
        _save(findings.run, path, contents, options.overwrite)
    return figure


def _save(run: StoredRun, path: Path, contents: dict[str, bytes], overwrite: bool) -> None:
    """A figure's formats share its trees, so they share a ledger too."""

    def stored() -> Written | None:
        is_of_first_release = METHOD not in run.attribute("identity")
        is_beside_results = path.parent.resolve() == (run.out / "plots").resolve()
        return vouching({}, contents) if is_of_first_release and is_beside_results else None

    outputs = Outputs(path.parent, f"plot-{path.stem}", stored=stored)
    refuse(outputs.obstacles(contents))
    paths = {path.parent / name: content for name, content in contents.items()}
    found = {path: path.read_bytes() for path in paths if path.exists()}
    if not overwrite and (others := [str(path) for path in found if not paths[path].startswith(found[path])]):
        raise InputError(f"{others[0]} exists, and is different. Choose another file, or set overwrite=true.")
    if found != paths:
        with outputs.writing({}, overwrite=True, adding=True) as drafts:
            for name, content in contents.items():
                (drafts / name).write_bytes(content)
    log.info("%s %s", "Wrote" if found != paths else "Up to date:", ", ".join(map(str, paths)))
