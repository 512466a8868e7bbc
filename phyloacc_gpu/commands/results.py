"""The commands that read a finished run."""

from phyloacc_gpu.api import open_results
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.results import export as exporting
from phyloacc_gpu.results import plot as plotting
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.options import ExportOptions, PlotOptions, ReportOptions
from phyloacc_gpu.results.outputs import saved_cutoffs, show_traits
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.results.trait_outputs import write_traits
from phyloacc_gpu.traits.options import TraitOptions


def report(options: ReportOptions) -> None:
    with open_results(options.out, options.cutoffs) as results:
        results.report(options.overwrite)


def traits(options: TraitOptions) -> None:
    with StoredRun(options.out) as run:
        for _ in write_traits(run, options, wants_all=False):
            pass  # one trait's tables are held at a time
        with RunFolder(run.out).locked():
            show_traits(run)


def plot(options: PlotOptions) -> None:
    with StoredRun(options.out) as run:
        plotting.plot(Findings(run, saved_cutoffs(run)), options)


def export(options: ExportOptions) -> None:
    with StoredRun(options.out) as run:
        exporting.export(Findings(run, saved_cutoffs(run)), options)
