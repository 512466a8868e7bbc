"""Thetas as a job of their own, written in the forms that a run and other programs take."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing, write_text
from phyloacc_gpu.common.provenance import identity_of
from phyloacc_gpu.common.record import is_finished, recording
from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.inputs.cache import cache_for
from phyloacc_gpu.inputs.models import Models, read_models
from phyloacc_gpu.inputs.options import InputOptions, ModelOptions
from phyloacc_gpu.inputs.settings import settings
from phyloacc_gpu.inputs.source import AllLoci
from phyloacc_gpu.theta.sizes import interval_factor
from phyloacc_gpu.theta.sources import COALESCENT_TREE, Sizes, find_thetas, has_thetas

log = logging.getLogger(__name__)


def write_thetas(
    options: ModelOptions, out: Path, threads: int = 1, cache: Path | None = None, overwrite: bool = False
) -> Path:
    """Give `InputOptions` for an estimate from the alignments. Returns the table of thetas."""
    models = read_models(options)
    table, record, wanted = out / "thetas.tsv", out / "thetas.json", identity_of(settings(options), cache)
    if is_finished(record, wanted, [table, out / COALESCENT_TREE], overwrite):
        log.info("%s holds these results already.", out)
        return table
    if has_thetas(options, models):
        sizes = find_thetas(options, models, cache)
    elif isinstance(options, InputOptions):
        with cache_for(out, cache) as folder:
            sizes = find_thetas(options, models, folder, AllLoci(options, models, folder), threads)
    else:
        raise InputError("There is nothing to estimate thetas from. Give input.alignment or input.gene_trees.")
    with recording(record, wanted):
        write_text(out / COALESCENT_TREE, sizes.coalescent_tree(models.species))
        with replacing(table) as partial:
            write_table(partial, _rows(sizes, models))
    log.info("Wrote %s and %s", table, out / COALESCENT_TREE)
    return table


def _rows(sizes: Sizes, models: Models) -> Iterator[dict[str, Cell]]:
    for path, problem, thetas in zip(models.paths, models.problems, sizes.by_model, strict=True):
        species = problem.species
        for branch in np.flatnonzero(~np.isnan(thetas.values)):
            value, factor = thetas.values[branch], interval_factor(thetas.log_errors[branch])
            length = np.nan if branch == species.root else species.lengths[branch]
            yield {
                **({"model": path.name} if len(models.paths) > 1 else {}),
                "branch": species.names[branch],
                "theta": value,
                "theta_low": value / factor,
                "theta_high": value * factor,
                "informed": "yes" if thetas.is_informed[branch] else "no",
                "length": length,
                "coalescent_length": 2 * length / value,
            }
