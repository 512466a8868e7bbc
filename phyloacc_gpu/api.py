"""The Python interface. It needs no Hydra, and the commands call the same code. docs/api.md has examples."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.options import from_keywords
from phyloacc_gpu.drivers.traces import Trace
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs import simulate as simulation
from phyloacc_gpu.jobs.calibrate import calibrate
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.jobs.options import CalibrateOptions, CalibrationDesign, RunOptions, SimulateOptions
from phyloacc_gpu.neutral.job import write_neutral_model
from phyloacc_gpu.neutral.options import NeutralOptions
from phyloacc_gpu.results import export, outputs
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.findings import Findings, Totals
from phyloacc_gpu.results.locus import LocusView
from phyloacc_gpu.results.options import ExportOptions, PlotOptions, ReportOptions
from phyloacc_gpu.results.plot import plot, view_of
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.results.store import ALIGNMENTS
from phyloacc_gpu.results.trait_findings import TraitFindings
from phyloacc_gpu.results.trait_outputs import write_traits
from phyloacc_gpu.traits.options import TraitOptions

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

AnyPath = str | PathLike[str]
_COUNTS_WITH_GAPS = ("substitutions", "at_to_gc", "gc_to_at", "start", "end", "lineage_count", "gene_distance")


def run(alignment: AnyPath, model: AnyPath | None = None, **options: Any) -> "Results":
    """`phyloacc-gpu run`. The `options` are the fields of `RunOptions`, such as `bed`, `targets` and `out`."""
    checked = from_keywords(RunOptions, alignment=alignment, model=model, **options)
    return Results(running.run(checked), checked.cutoffs)


def fit_neutral(alignment: AnyPath, tree: AnyPath, **options: Any) -> Path:
    """`phyloacc-gpu neutral`. The `options` are the fields of `NeutralOptions`. Returns the `model` for a run."""
    return write_neutral_model(from_keywords(NeutralOptions, alignment=alignment, tree=tree, **options))


def simulate(model: AnyPath, **options: Any) -> simulation.Simulated:
    """`phyloacc-gpu simulate`. The `options` are the fields of `SimulateOptions`. Returns the paths of the files."""
    return simulation.simulate(from_keywords(SimulateOptions, model=model, **options))


def open_results(out: AnyPath = ReportOptions.out, cutoffs: Cutoffs | None = None) -> "Results":
    """A finished run. By default, its calls follow the cutoffs with which loci.tsv was written."""
    checked = from_keywords(ReportOptions, out=out, cutoffs=cutoffs)
    return Results(checked.out, cutoffs and checked.cutoffs)


class Results:
    """A finished run. It keeps results.h5 open until `close`, or the end of a `with` block."""

    def __init__(self, out: Path, cutoffs: Cutoffs | None = None) -> None:
        self._run = StoredRun(out)
        self.out = self._run.out
        self.cutoffs = cutoffs or outputs.saved_cutoffs(self._run)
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
        if locus is not None and name in ALIGNMENTS:
            self.axes(name)
            alignments = self._run.alignments
            return (alignments.original if name == "alignment" else alignments.reasons)(self._index(locus)).T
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
        return view_of(self._findings, locus, model)

    def plot(self, locus: str, file: AnyPath | None = None, **options: Any) -> "Figure":
        """With a `file` that ends in .pdf, .svg or .png, save the figure there, and its trees beside it as Newick."""
        checked = from_keywords(PlotOptions, out=self.out, locus=locus, file=file, **options)
        return plot(self._findings, checked, saves=file is not None)

    def trace(self, locus: str, model: str | None = None, draws: int = ExportOptions.draws) -> Trace:
        """Sample the locus again, and keep its draws in order: a posterior for `arviz.from_dict`."""
        draws = from_keywords(ExportOptions, out=self.out, draws=draws).draws
        return export.trace(self._findings, self._index(locus), self._run.model_number(model), draws)[1]

    def report(self, overwrite: bool = False) -> Path:
        """Bring the tables and the report into line with `cutoffs`. Returns the report's path."""
        with RunFolder(self.out).locked():
            outputs.write_outputs(Path(self._run.file.filename), self.cutoffs, overwrite, usable_cores())
        return self.out / outputs.REPORT

    def calibrate(self, design: CalibrationDesign | None = None, **options: Any) -> None:
        """Simulate a null distribution and a power curve. This gives q-values to loci in st mode."""
        options = {**vars(design or CalibrationDesign()), **options}
        calibrate(from_keywords(CalibrateOptions, out=self._run.file.filename, **options), self.cutoffs)
        self._findings = Findings(self._run, self.cutoffs)

    def export(self, formats: Sequence[str] | None = None, folder: AnyPath | None = None, **options: Any) -> Path:
        """Write each format into a folder of its own, in `folder`, which is returned. See `ExportOptions`."""
        checked = from_keywords(ExportOptions, out=self.out, formats=formats, folder=folder, **options)
        return export.export(self._findings, checked)

    def traits(self, table: AnyPath | None = None, **options: Any) -> dict[str, "TraitResults"]:
        """`phyloacc-gpu traits`, with the results by each trait's name. See `TraitOptions`."""
        checked = from_keywords(TraitOptions, out=self.out, table=table, **options)
        found = {one.history.trait.name: TraitResults(one) for one in write_traits(self._run, checked, wants_all=True)}
        with RunFolder(self.out).locked():
            outputs.show_traits(self._run)
        return found

    def _index(self, locus: str) -> int:
        return int(self._run.fitted_indices([locus])[0])


class TraitResults:
    """One trait's tables, unrounded, and each indexed by its names. `summary` holds what TRAIT.json does."""

    def __init__(self, findings: TraitFindings) -> None:
        self._findings, self.summary = findings, findings.summary()

    def __repr__(self) -> str:
        return f"<TraitResults of {self.summary['trait']}>"

    def loci(self) -> "pd.DataFrame":
        return self._table("loci", "locus")

    def branches(self) -> "pd.DataFrame":
        return self._table("branches", "branch")

    def genes(self) -> "pd.DataFrame":
        return self._table("genes", "gene")

    def gene_sets(self) -> "pd.DataFrame":
        return self._table("gene_sets", "gene_set")

    def plot(self) -> "Figure":
        """Where the trait changed, and the genome against the controls."""
        from phyloacc_gpu.results.trait_figure import draw_trait

        return draw_trait(self._findings)

    def _table(self, name: str, index: str) -> "pd.DataFrame":
        if name not in self._findings.tables:
            raise InputError(f"For {name}, give traits() {'an annotation' if name == 'genes' else 'gene_sets'}.")
        return _frame(self._findings.tables[name]).set_index(index)


def _frame(columns: Columns) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(dict(columns))
    return frame.astype({name: "Int64" for name in _COUNTS_WITH_GAPS if name in frame})
