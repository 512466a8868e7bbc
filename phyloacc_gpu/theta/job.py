"""Thetas as a job of their own, written in the forms that a run and other programs take."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import write_text
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.outputs import Outputs, recorded_in, write_record
from phyloacc_gpu.common.provenance import identity_of
from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.inputs.cache import cache_for
from phyloacc_gpu.inputs.models import Models, read_models
from phyloacc_gpu.inputs.source import AllLoci
from phyloacc_gpu.neutral.job import with_model
from phyloacc_gpu.neutral.scale import require_alignable, require_scale
from phyloacc_gpu.theta.options import ThetaOptions
from phyloacc_gpu.theta.sizes import interval_factor
from phyloacc_gpu.theta.sources import COALESCENT_TREE, Sizes, find_thetas, has_thetas

log = logging.getLogger(__name__)


_TABLE, THETAS_RECORD = "thetas.tsv", "thetas.json"


def write_thetas(options: ThetaOptions) -> Path:
    """Returns the table of thetas."""
    out, names = options.out, (_TABLE, COALESCENT_TREE, THETAS_RECORD)
    identity = identity_of(options, "rate shifts", options.cache)
    outputs = Outputs(out, "theta", options, lambda: recorded_in(out / THETAS_RECORD, names))
    if outputs.is_done(identity, dict.fromkeys(names), options.overwrite):
        log.info("%s holds these results already.", out)
        return out / _TABLE
    with outputs.writing(identity, options.overwrite) as drafts, cache_for(out, options.cache) as cache:
        sizes, models = _sizes(options, cache)
        write_text(drafts / COALESCENT_TREE, sizes.coalescent_tree(models.species))
        write_table(drafts / _TABLE, _rows(sizes, models))
        write_record(drafts / THETAS_RECORD, identity)
    log.info("Wrote %s and %s", out / _TABLE, out / COALESCENT_TREE)
    return out / _TABLE


def _sizes(options: ThetaOptions, cache: Path) -> tuple[Sizes, Models]:
    models = read_models(options := with_model(options, cache, options.threads))
    if options.check_scale:
        require_alignable(models)
    if has_thetas(options, models):
        return find_thetas(options, models, cache), models
    if options.alignment is None:
        raise InputError("There is nothing to estimate thetas from. Give input.alignment or input.gene_trees.")
    loci = AllLoci(options, models, cache)
    if options.check_scale:
        require_scale(options, models, loci)
    return find_thetas(options, models, cache, loci, options.threads or usable_cores()), models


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
