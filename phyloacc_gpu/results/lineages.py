"""Where the accelerations are, per locus and per branch: one pass over a run's largest datasets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.model.hypotheses import M0, M1, M2
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.results.substitutions import conversion_bias

LISTED_ORIGIN, MOST_ORIGINS = 0.2, 20
"""Beside the most probable origin, those are listed that reach this probability."""

_CELLS_AT_A_TIME = 2**23


@dataclass(frozen=True)
class Lineages:
    """`accelerated` and `origins` are expected numbers of loci, per branch."""

    columns: Columns
    accelerated: NDArray[np.float64]
    origins: NDArray[np.float64]


def find_lineages(run: StoredRun, p_model: NDArray[np.float64], called_model: NDArray[np.int64]) -> Lineages:
    """`called_model` is M1 or M2 for each locus that was called, and is that under which it is described."""
    names = np.array(run.species.names, object)
    totals = np.zeros((2, len(names)))
    expected = np.empty((run.loci, 3))
    lists = np.full((3, run.loci), None)
    origin_lists = np.full(run.loci, None)
    bias = _BiasColumns(run)
    for part in run.blocks():
        accelerated = run.file["state_probability"][part][..., ACCELERATED]
        origins = run.file["origin_probability"][part]
        weights = np.nan_to_num(p_model[part])
        totals += [np.einsum("lm,lmb->b", weights, np.nan_to_num(chances)) for chances in (accelerated, origins)]
        expected[part] = origins.sum(axis=2)
        for model in (M1, M2):
            lists[model, part] = np.where(
                np.isnan(expected[part, model]), np.array(None), name_lists(names, accelerated[:, model] > 0.5)
            )
        called = np.flatnonzero(called_model[part] > M0)
        models = called_model[part][called]
        origin_lists[part.start + called] = [_origin_list(names, chances) for chances in origins[called, models]]
        bias.add(part.start + called, accelerated[called, models] > 0.5)

    convergent = run.column("origin_count_probability")[:, :, 2]
    unless_fitted = np.where(run.fits.is_complete, 0, np.nan)
    columns = {
        "origins": origin_lists,
        "accelerations": np.nansum(p_model * expected, axis=1) + unless_fitted,
        "p_convergent": np.nansum(p_model * convergent, axis=1) + unless_fitted,
    }
    for model in (M1, M2):
        columns[f"accelerated_m{model}"] = lists[model]
        columns[f"accelerations_m{model}"] = expected[:, model]
        columns[f"p_convergent_m{model}"] = convergent[:, model]
    return Lineages(columns | bias.columns, *totals)


def name_lists(names: NDArray[np.object_], flags: NDArray[np.bool_], empty: str = "none") -> NDArray[np.object_]:
    """For each row of flags, the flagged names with commas between them. Most rows are alike."""
    packed = np.packbits(np.ascontiguousarray(flags), axis=1)
    _, firsts, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return np.array([",".join(names[flags[row]].tolist()) or empty for row in firsts], object)[kinds]


def _origin_list(names: NDArray[np.object_], chances: NDArray[np.float32]) -> str:
    count = min(max(np.count_nonzero(chances >= LISTED_ORIGIN), 1), MOST_ORIGINS)
    ranked = np.argsort(-chances, kind="stable")[:count]
    return ",".join(
        f"{name}:{chance:.2f}" for name, chance in zip(names[ranked], chances[ranked].tolist(), strict=True)
    )


class _BiasColumns:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.columns = {name: np.full(run.loci, None) for name in ("substitutions", "at_to_gc", "gc_to_at", "gbgc")}
        self.columns["gbgc_p_value"] = np.full(run.loci, np.nan)

    def add(self, indices: NDArray[np.int64], accelerated: NDArray[np.bool_]) -> None:
        run, has_branches = self._run, accelerated.any(axis=1)
        indices, accelerated = indices[has_branches], accelerated[has_branches]
        if not len(indices):
            return
        cells = run.sites[indices].cumsum() * len(run.species.tips)
        groups = run.problem_of[indices] + len(run.problems) * (cells // _CELLS_AT_A_TIME)
        for group in np.unique(groups):
            loci, problem = indices[groups == group], run.problems[group % len(run.problems)]
            bias = conversion_bias(problem, [run.alignments[index] for index in loci], accelerated[groups == group])
            for name in ("substitutions", "at_to_gc", "gc_to_at"):
                self.columns[name][loci] = getattr(bias, name)
            self.columns["gbgc"][loci] = np.where(bias.is_flagged, "yes", "no")
            self.columns["gbgc_p_value"][loci] = bias.p_value
