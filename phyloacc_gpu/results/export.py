"""Calls as BED, trees as Newick, and traces for ArviZ."""

import logging
import urllib.parse
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.drivers.traces import Trace, trace_locus
from phyloacc_gpu.formats.netcdf import write_trace
from phyloacc_gpu.formats.table import joined_rows, line
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.bulk_text import newick_texts
from phyloacc_gpu.results.calls import model_names
from phyloacc_gpu.results.findings import Findings
from phyloacc_gpu.results.locus import scaled_lengths
from phyloacc_gpu.results.reader import ALL
from phyloacc_gpu.results.store import read_settings
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)

_LONGEST_STEM = 150


def file_stem(name: str) -> str:
    """A locus's name as that of a file in one folder. Different names stay different."""
    stem = urllib.parse.quote(name, safe="")
    return stem if len(stem) <= _LONGEST_STEM else f"{stem[:_LONGEST_STEM]}-{zlib.crc32(name.encode()):08x}"


def write_beds(findings: Findings, folder: Path) -> None:
    """A file for each way of calling, and one of all fitted loci, as the background for tests of enrichment."""
    run, counts = findings.run, findings.counts
    chromosomes, starts, ends = (run.column(name) for name in ("chromosome", "start", "end"))
    names = np.array(["_".join(name.split()) for name in run.names], object)  # many readers split at any space
    if (is_unplaced := starts < 0).any():
        log.info(
            "%s loci have no genome coordinates, so in BED each is a sequence of its own.", f"{is_unplaced.sum():,}"
        )
        chromosomes[is_unplaced], starts[is_unplaced], ends[is_unplaced] = names[is_unplaced], 0, run.sites[is_unplaced]
    order = np.lexsort((ends, starts, np.unique(chromosomes.astype(str), return_inverse=True)[1]))
    scores = (10 * np.nan_to_num(run.log_bf)).clip(0, 1000).round().astype(int)
    sets = {name: flags for name, flags in findings.rows(ALL).calls.items() if counts[name] is not None}
    for name, flags in (sets | {"tested": run.fits.has_numbers}).items():
        rows, score = order[flags[order]], scores[:, 0 if name in ("M1", "q_value") else 2]
        columns = (column[rows].tolist() for column in (chromosomes, starts, ends, names, score))
        with (folder / f"{name}.bed").open("w", encoding="utf-8") as file:
            file.writelines("{}\t{}\t{}\t{}\t{}\n".format(*row) for row in zip(*columns, strict=True))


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
    factory = ChainFactory(
        run.problems[run.problem_of[index]], read_settings(run.file), run.attribute("config")["seed"]
    )
    return model, trace_locus(factory, run.locus(index), model, draws)


def write_traces(findings: Findings, folder: Path, indices: NDArray[np.int64], model: int | None, draws: int) -> None:
    for index in indices:
        name, (traced, variables) = findings.run.names[index], trace(findings, index, model, draws)
        write_trace(
            folder / f"{file_stem(name)}.nc",
            variables,
            findings.run.species.names,
            locus=name,
            model=MODEL_NAMES[traced],
        )
