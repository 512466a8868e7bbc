"""`phyloacc-gpu run`."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.output import identity, replacing, require_absent, require_same
from phyloacc_gpu.commands.problem import MAX_SEED, read_problem
from phyloacc_gpu.errors import InputError, nearest
from phyloacc_gpu.formats.bed import Region, read_bed
from phyloacc_gpu.formats.fasta import read_alignment
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.locus import INVALID, MISSING, Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.pipeline.backends import BACKENDS, choose_device, usable_cores
from phyloacc_gpu.pipeline.run import fit_loci
from phyloacc_gpu.results.store import stored_identity, write_results
from phyloacc_gpu.results.tables import write_loci_table
from phyloacc_gpu.sampler.chain import MAX_BLOCKS, MODELS
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    options = Options(config)
    factory = ChainFactory(read_problem(options), _settings(options), options.whole("seed", 0, MAX_SEED))
    alignment, bed, ids = options.file("input.alignment"), options.optional_file("input.bed"), _ids(options)
    backend = options.choice("backend", BACKENDS)
    threads = usable_cores() if options.get("threads") is None else options.whole("threads", 1, 4096)
    out, overwrite = options.path("out"), options.flag("overwrite")
    options.refuse_unread()

    results, table = out / "results.h5", out / "loci.tsv"
    wanted = identity(options)
    if results.exists() and not overwrite:
        require_same(stored_identity(results), wanted, results)
        log.info("%s holds this run already.", results)
    else:
        if not overwrite:
            require_absent(table)
        loci = _read_loci(alignment, bed, ids, factory.problem)
        device = choose_device(backend)
        log.info("%s loci of %d species, in %s mode", f"{len(loci):,}", len(loci[0].bases), factory.problem.mode)
        provenance = {"identity": wanted, "config": options.nested, "device": device.name if device else "cpu"}
        with replacing(results) as partial:
            write_results(partial, factory.problem, loci, fit_loci(factory, loci, device, threads), provenance)
            table.unlink(missing_ok=True)
    if not table.exists():
        with replacing(table) as partial:
            write_loci_table(results, partial)
        log.info("Wrote %s and %s", table, results)


def _settings(options: Options) -> Settings:
    max_effort = options.number("sampler.max_effort", 1, 1e6)
    return Settings(
        site_blocks=options.whole("sampler.site_blocks", 1, MAX_BLOCKS),
        replicates=options.whole("sampler.replicates", MODELS, 64),
        draws=options.whole("sampler.draws", 100, 100_000),
        bayes_factor_se=options.number("sampler.bayes_factor_se"),
        evidence_se=options.number("sampler.evidence_se"),
        relative_se=options.number("sampler.relative_se"),
        min_effort=options.number("sampler.min_effort", 0, max_effort),
        max_effort=max_effort,
    )


def _ids(options: Options) -> list[str] | None:
    value = options.get("input.ids")
    if isinstance(value, str) and options.path("input.ids").is_file():
        return [name for line in read_text(options.path("input.ids")).splitlines() if (name := line.strip())]
    return None if value is None else options.names("input.ids")


def _read_loci(path: Path, bed: Path | None, ids: list[str] | None, problem: Problem) -> list[Locus]:
    species = problem.species
    alignment = read_alignment(path, species.tip_names)
    _require_dna(alignment, path, species.tip_names)
    _warn_if_targets_lack_data(alignment, path, problem)
    columns = alignment.shape[1]
    regions = read_bed(bed, columns) if bed else [Region(Path(path.name.removesuffix(".gz")).stem, 0, columns)]
    if ids is not None:
        names, wanted = {region.name for region in regions}, set(ids)
        if not ids:
            raise InputError("input.ids names no locus. Name some, or leave it out to run all.")
        for name in sorted(wanted - names):
            raise InputError(
                f"input.ids: '{name}' is no locus and no file. The nearest loci are {nearest(name, names)}."
            )
        regions = [region for region in regions if region.name in wanted]
    return [Locus(name, alignment[:, start:end]) for name, start, end in regions]


def _require_dna(alignment: NDArray[np.uint8], path: Path, names: list[str]) -> None:
    """A stray symbol spoils one locus. Many mean that the file is of another kind."""
    for name, bases in zip(names, alignment, strict=True):
        if np.count_nonzero(bases == INVALID) > len(bases) / 4:
            raise InputError(
                f"{path}: over a quarter of {name} is not DNA, from column {bases.argmin() + 1:,} on. "
                "Use IUPAC codes for bases, and '-', 'N', '?' or '*' for missing data."
            )


def _warn_if_targets_lack_data(alignment: NDArray[np.uint8], path: Path, problem: Problem) -> None:
    is_target = problem.free[M1, problem.species.tips]
    if is_target.any() and all((alignment[row] == MISSING).all() for row in np.flatnonzero(is_target)):
        log.warning("%s: no target species has any data, so log_bf1 can only be 0.", path)
