"""Calls as BED, trees as Newick, and traces for ArviZ."""

import contextlib
import logging
import urllib.parse
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.outputs import Outputs, Written, read_record, refuse, vouching
from phyloacc_gpu.common.provenance import Identity
from phyloacc_gpu.drivers.traces import Trace, trace_locus
from phyloacc_gpu.formats.netcdf import write_trace
from phyloacc_gpu.formats.table import joined_rows, line
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.bed import write_bed_files
from phyloacc_gpu.results.bulk_text import newick_texts
from phyloacc_gpu.results.calls import model_names
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.locus import scaled_lengths
from phyloacc_gpu.results.options import ExportOptions
from phyloacc_gpu.results.outputs import identity_of_findings
from phyloacc_gpu.results.phyloacc_tables import write_tables
from phyloacc_gpu.results.reader import ALL
from phyloacc_gpu.results.store import read_settings
from phyloacc_gpu.sampler.sampler import Sampler

log = logging.getLogger(__name__)

_LONGEST_STEM = 150


def file_stem(name: str) -> str:
    """A locus's name as that of a file in one folder. Different names stay different."""
    stem = urllib.parse.quote(name, safe="")
    return stem if len(stem) <= _LONGEST_STEM else f"{stem[:_LONGEST_STEM]}-{zlib.crc32(name.encode()):08x}"


def export(findings: Findings, options: ExportOptions) -> Path:
    """Write each format into a folder of its own. Returns the folder that holds them."""
    run, root = findings.run, options.folder or findings.run.out / "export"
    if file_stem(options.prefix) != options.prefix:
        raise InputError(
            f"prefix={options.prefix}: expected letters, digits, '.', '-' and '_'. For a path, set folder."
        )
    called = np.flatnonzero(findings.rows(ALL).is_called & run.fits.is_complete)
    indices = called if options.loci is None else run.fitted_indices(options.loci)
    model = run.model_number(options.model)
    chosen = {"loci": None if options.loci is None else indices.tolist(), "model": options.model}
    own: dict[str, Identity] = {
        "phyloacc": {"prefix": options.prefix},
        "newick": chosen,
        "traces": chosen | {"draws": options.draws},
    }
    identities = {name: identity_of_findings(findings) | own.get(name, {}) for name in options.formats}
    outputs = {name: _outputs(root / name) for name in options.formats}
    # Only the traces take long, and the other formats name their files as they write them.
    plans = {"traces": dict.fromkeys(map(_trace_file, run.names[indices]))} if "traces" in outputs else {}
    wanted = [
        name for name in outputs if not outputs[name].is_done(identities[name], plans.get(name, {}), options.overwrite)
    ]

    with contextlib.ExitStack() as stack:
        drafts = {
            name: stack.enter_context(outputs[name].writing(identities[name], options.overwrite)) for name in wanted
        }
        if "phyloacc" in drafts or "phyloacc_post" in drafts:
            write_tables(findings, drafts.get("phyloacc"), drafts.get("phyloacc_post"), options.prefix)
        if "bed" in drafts:
            write_beds(findings, drafts["bed"])
        if "newick" in drafts:
            write_trees(findings, drafts["newick"], indices, model)
        refuse(
            [
                fault
                for name in drafts
                for fault in outputs[name].obstacles_to_drafts(identities[name], options.overwrite)
            ]
        )
        if "traces" in drafts:
            write_traces(findings, drafts["traces"], indices, model, options.draws)
    for name in outputs:
        log.info("Wrote %s" if name in wanted else "%s is up to date.", root / name)
    return root


def _outputs(folder: Path) -> Outputs:
    def stored() -> Written | None:
        """Version 0.1.0 listed an export's files in a record of its own."""
        record = read_record(path := folder / ".made_from.json", "made_from", "files")
        return (
            vouching(record["made_from"], [*(Path(name).name for name in record["files"]), path.name])
            if record
            else None
        )

    return Outputs(folder, "export", stored=stored)


def _trace_file(locus: str) -> str:
    return f"{file_stem(locus)}.nc"


def write_beds(findings: Findings, folder: Path) -> None:
    """A file for each way of calling, and one of all fitted loci, as the background for tests of enrichment."""
    run, counts = findings.run, findings.counts
    if unplaced := np.count_nonzero(run.column("start") < 0):
        log.info("%s loci have no genome coordinates, so in BED each is a sequence of its own.", f"{unplaced:,}")
    sets = {name: flags for name, flags in findings.rows(ALL).calls.items() if counts[name] is not None}
    scores = 10 * np.nan_to_num(run.log_bf)
    files = {
        folder / f"{name}.bed": (flags, scores[:, 0 if name in ("M1", "q_value") else 2])
        for name, flags in (sets | {"tested": run.fits.has_numbers}).items()
    }
    write_bed_files(run, files)


def write_trees(findings: Findings, folder: Path, indices: NDArray[np.int64], model: int | None) -> None:
    """A table of each locus's species tree, scaled by rate, and of its most frequent gene tree."""
    run, species = findings.run, findings.run.species
    with (folder / "trees.tsv").open("wb") as file:
        file.write(line(["locus", "model", "gene_tree_probability", "rate_tree", "gene_tree"]).encode())
        for part in run.blocks():
            if not len(loci := indices[slice(*np.searchsorted(indices, [part.start, part.stop]))]):
                continue
            models = findings.rows(loci).models(model)
            span, place = slice(loci[0], loci[-1] + 1), (loci - loci[0], models)
            states, parameters = run.file["state_probability"][span][place], run.file["parameters"][span][place]
            neutral = np.array([run.problems[index].species.lengths for index in run.problem_of[loci]])
            lengths = scaled_lengths(neutral, states, np.column_stack([np.ones(len(loci)), parameters[:, :2, 0]]))
            rate_trees = newick_texts(np.tile(species.parents, (len(loci), 1)), lengths, species.names)
            chances, gene_trees = np.full(len(loci), np.nan), np.full(len(loci), b"NA", object)
            if run.has_gene_trees:
                parts = ("probability", "parent", "length")
                chances, parents, lengths = (run.file[f"gene_tree_{name}"][span][place][:, 0] for name in parts)
                known = ~np.isnan(chances)
                gene_trees[known] = np.array(newick_texts(parents[known], lengths[known], species.tip_names), object)
            starts = map(str.encode, joined_rows([run.names[loci], model_names(models), chances]))
            file.writelines(b"%s\t%s\t%s\n" % row for row in zip(starts, rate_trees, gene_trees, strict=True))


def trace(findings: Findings, index: int, model: int | None, draws: int) -> tuple[int, Trace]:
    """The model that was traced, and its draws."""
    run = findings.run
    model = int(findings.rows(np.array([index])).models(None)[0]) if model is None else model
    sampler = Sampler(run.problems[run.problem_of[index]], read_settings(run.file), run.attribute("config")["seed"])
    return model, trace_locus(sampler, run.locus(index), model, draws)


def write_traces(findings: Findings, folder: Path, indices: NDArray[np.int64], model: int | None, draws: int) -> None:
    for index in indices:
        name, (traced, variables) = findings.run.names[index], trace(findings, index, model, draws)
        write_trace(
            folder / _trace_file(name),
            variables,
            findings.run.species.names,
            locus=name,
            model=MODEL_NAMES[traced],
        )
