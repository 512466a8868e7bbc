"""The Python interface. It needs no Hydra, and the commands call the same code. docs/api.md has examples."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.figures import FIGURE_FORMATS, figure_bytes
from phyloacc_gpu.common.files import replacing
from phyloacc_gpu.common.hardware import BACKENDS
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.drivers.traces import Trace
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.inputs.options import MODES, InputOptions, ModelOptions
from phyloacc_gpu.inputs.settings import settings
from phyloacc_gpu.jobs import limits
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs import simulate as simulation
from phyloacc_gpu.jobs.calibrate import calibrate
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.jobs.twins import CalibrationDesign
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results import export, outputs
from phyloacc_gpu.results.calls import DEFAULT_CUTOFFS, Cutoffs
from phyloacc_gpu.results.export_folders import making_folders
from phyloacc_gpu.results.findings import Findings, Totals
from phyloacc_gpu.results.locus import LocusView
from phyloacc_gpu.results.phyloacc_tables import write_tables
from phyloacc_gpu.results.reader import ALL, StoredRun
from phyloacc_gpu.sampler.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]
EXPORT_FORMATS = ("phyloacc", "phyloacc_post", "bed", "newick", "traces")


def run(
    alignment: AnyPath,
    model: AnyPath,
    *,
    bed: AnyPath | None = None,
    coalescent_tree: AnyPath | None = None,
    targets: Sequence[str] = (),
    outgroup: Sequence[str] = (),
    mode: str = "gt",
    out: AnyPath = "results",
    sampler: Settings | None = None,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
    backend: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    **more: Any,
) -> "Results":
    """`phyloacc-gpu run`. `more` takes the other fields of `InputOptions`, such as `seed`, `priors` and `ids`."""
    shared = {"model": model, "coalescent_tree": coalescent_tree, "targets": targets, "outgroup": outgroup}
    inputs = InputOptions(**_typed(alignment=alignment, bed=bed, mode=_choice("mode", mode, MODES), **shared, **more))
    _choice("backend", backend, BACKENDS)
    job = running.Job(
        inputs, _path(out), sampler or Settings(), cutoffs, backend=backend, threads=threads, overwrite=overwrite
    )
    limits.check({**job.settings(), **_keys_of(cutoffs), "threads": threads})
    return Results(running.run(job), cutoffs)


def simulate(
    model: AnyPath,
    *,
    coalescent_tree: AnyPath | None = None,
    targets: Sequence[str] = (),
    outgroup: Sequence[str] = (),
    loci: int = 100,
    sites: int | tuple[int, int] = 200,
    states: str = "scenario",
    accelerated_share: float = 0.05,
    out: AnyPath = "simulated",
    overwrite: bool = False,
    **more: Any,
) -> simulation.Simulated:
    """`phyloacc-gpu simulate`. `more` takes the other fields of `ModelOptions`. Returns the paths of the files."""
    shared = {"model": model, "coalescent_tree": coalescent_tree, "targets": targets, "outgroup": outgroup}
    options = ModelOptions(**_typed(**shared, **more))
    design = simulation.Design(**_typed(loci=loci, sites=sites, states=states, accelerated_share=accelerated_share))
    limits.check(settings(options) | vars(design))
    return simulation.simulate(options, design, _path(out), overwrite)


def open_results(out: AnyPath = "results", cutoffs: Cutoffs | None = None) -> "Results":
    """A finished run. By default, its calls follow the cutoffs with which loci.tsv was written."""
    limits.check(_keys_of(cutoffs or DEFAULT_CUTOFFS))
    return Results(_path(out), cutoffs)


class Results:
    """A finished run. It keeps results.h5 open until `close`, or the end of a `with` block."""

    def __init__(self, out: Path, cutoffs: Cutoffs | None = None) -> None:
        self._run = StoredRun(out)
        self.out = self._run.out
        self.cutoffs = cutoffs or outputs.saved_cutoffs(self.out)
        self._findings = Findings(self._run, self.cutoffs)

    def __enter__(self) -> "Results":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Results of {self._run.loci:,} loci in {self.out}>"

    def close(self) -> None:
        self._run.file.close()

    def loci(self) -> "pd.DataFrame":
        """The columns of loci.tsv, unrounded, indexed by locus."""
        blocks = [rows.columns for rows in self._findings.blocks()]
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return _frame(columns).set_index("locus")

    def branches(self) -> "pd.DataFrame":
        """The columns of branches.tsv, indexed by branch."""
        totals = Totals(self._run)
        for rows in self._findings.blocks():
            totals.add(rows)
        return _frame(totals.branches()).set_index("branch")

    def notices(self) -> list[str]:
        """Why q-values are missing, or are to be doubted."""
        return self._findings.notices()

    def array(self, name: str, locus: str | None = None) -> NDArray[Any]:
        """A dataset of results.h5, whole or for one locus. `axes` names its axes, and their labels are arrays too."""
        if locus is not None and name == "alignment":
            return self._run.alignments[self._index(locus)].T
        if self.axes(name)[:1] != ("locus",) or locus is None:
            return self._run.column(name)
        return self._run.column(name, np.array([self._index(locus)]))[0, ...]

    def axes(self, name: str) -> tuple[str, ...]:
        known: list[str] = []
        self._run.file.visititems(lambda path, item: known.append(path) if hasattr(item, "dims") else None)
        if name not in known:
            raise InputError(f"{self.out}: has no dataset '{name}'. The nearest are {nearest(name, known)}.")
        return tuple(dimension.label or name for dimension in self._run.file[name].dims)

    def locus(self, locus: str, model: str | None = None) -> LocusView:
        """Its states, rates, alignment and trees. By default, under its call, or the model with the most evidence."""
        return next(self._findings.rows(np.array([self._index(locus)])).views(self._model(model)))

    def plot(
        self, locus: str, file: AnyPath | None = None, *, model: str | None = None, overwrite: bool = False
    ) -> "Figure":
        """With a `file` that ends in .pdf, .svg or .png, save the figure there, and its trees beside it as Newick."""
        from phyloacc_gpu.results.figure import draw_locus

        view = self.locus(locus, model)
        figure = draw_locus(view)
        if file is not None:
            path = _path(file)
            kind = _choice("the file's ending", path.suffix[1:].lower(), FIGURE_FORMATS)
            trees = {".rates.nwk": view.rate_newick(), ".gene.nwk": view.gene_newick()}
            beside = {path.with_suffix(ending): f"{tree}\n".encode() for ending, tree in trees.items() if tree}
            _save({path: figure_bytes(figure, kind), **beside}, overwrite)
        return figure

    def trace(self, locus: str, model: str | None = None, draws: int = 1000) -> Trace:
        """Sample the locus again, and keep its draws in order: a posterior for `arviz.from_dict`."""
        limits.check({"draws": draws})
        return export.trace(self._findings, self._index(locus), self._model(model), draws)[1]

    def report(self, overwrite: bool = False) -> Path:
        """Bring the tables and the report into line with `cutoffs`. Returns the report's path."""
        with RunFolder(self.out).locked():
            outputs.write_outputs(Path(self._run.file.filename), self.cutoffs, overwrite)
        return self.out / outputs.REPORT

    def calibrate(
        self,
        design: CalibrationDesign | None = None,
        *,
        backend: str = "auto",
        threads: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Simulate a null distribution and a power curve. This gives q-values to loci in st mode."""
        design = design or CalibrationDesign()
        limits.check({**vars(design), "power.loci": design.power_loci, "theta.value": design.theta_value})
        limits.check({"threads": threads})
        calibrate(self._run, design, _choice("backend", backend, BACKENDS), threads, overwrite)
        self._findings = Findings(self._run, self.cutoffs)
        self.report()

    def export(
        self,
        formats: Sequence[str] = EXPORT_FORMATS[:-1],
        folder: AnyPath | None = None,
        *,
        prefix: str = "phyloacc",
        loci: Sequence[str] | None = None,
        model: str | None = None,
        draws: int = 1000,
        overwrite: bool = False,
    ) -> Path:
        """Write each format into a folder of its own, in `folder`, which is returned. conf/export.yaml has the rest."""
        findings, root = self._findings, self.out / "export" if folder is None else _path(folder)
        formats = [_choice("formats", name, EXPORT_FORMATS) for name in _names(formats) or [""]]
        limits.check({"draws": draws})
        if export.file_stem(prefix) != prefix:
            raise InputError(f"prefix={prefix}: expected letters, digits, '.', '-' and '_'. For a path, set folder.")
        if loci is None and "traces" in formats:
            raise InputError("Traces need new sampling, so they are for chosen loci. Name some, with loci=[...].")
        called = np.flatnonzero(findings.rows(ALL).is_called & self._run.fits.is_complete)
        indices = called if loci is None else self._run.fitted_indices(_names(loci))
        number, chosen = self._model(model), {"loci": None if loci is None else indices.tolist(), "model": model}
        own: dict[str, Any] = {"phyloacc": {"prefix": prefix}, "newick": chosen, "traces": chosen | {"draws": draws}}
        stamps = {name: outputs.stamp(findings) | own.get(name, {}) for name in formats}
        with making_folders(root, stamps, overwrite) as wanted:
            if "phyloacc" in wanted or "phyloacc_post" in wanted:
                write_tables(findings, wanted.get("phyloacc"), wanted.get("phyloacc_post"), prefix)
            if "bed" in wanted:
                export.write_beds(findings, wanted["bed"])
            if "newick" in wanted:
                export.write_trees(findings, wanted["newick"], indices, number)
            if "traces" in wanted:
                export.write_traces(findings, wanted["traces"], indices, number, draws)
        return root

    def _index(self, locus: str) -> int:
        return int(self._run.fitted_indices([locus])[0])

    def _model(self, name: str | None) -> int | None:
        fitted = [MODEL_NAMES[model] for model in self._run.problems[0].models]
        return None if name is None else MODEL_NAMES.index(_choice("model", name, fitted))


def _choice(key: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"{key}: expected one of {', '.join(choices)}, and found '{value}'.")
    return value


def _path(path: AnyPath) -> Path:
    return Path(path).expanduser()


def _names(names: Sequence[str]) -> list[str]:
    """A lone name must not be taken for a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def _typed(**options: Any) -> dict[str, Any]:
    return {key: _typed_value(key, value) for key, value in options.items() if value is not None}


def _typed_value(key: str, value: Any) -> Any:
    if key in ("alignment", "bed", "model", "coalescent_tree", "gene_trees"):
        if not _path(value).exists():
            raise InputError(f"{key}: {value} does not exist. Check the path, which starts from {Path.cwd()}.")
        return _path(value)
    if key in ("targets", "target_branches", "outgroup", "ids"):
        return _names(value)
    return value.item() if isinstance(value, np.generic) else value


def _keys_of(cutoffs: Cutoffs) -> dict[str, Any]:
    return dict(dotted(vars(cutoffs), "calls."))


def _save(contents: dict[Path, bytes], overwrite: bool) -> None:
    changed = {path: new for path, new in contents.items() if not path.is_file() or path.read_bytes() != new}
    for existing in [path for path in changed if path.exists() and not overwrite]:
        raise InputError(f"{existing} exists, and is different. Choose another file, or set overwrite=true.")
    for path, content in changed.items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    log.info("%s %s", "Wrote" if changed else "Up to date:", ", ".join(map(str, contents)))


def _frame(columns: Columns) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(dict(columns))
    counts = [name for name in ("substitutions", "at_to_gc", "gc_to_at", "start", "end") if name in frame]
    return frame.astype(dict.fromkeys(counts, "Int64"))
