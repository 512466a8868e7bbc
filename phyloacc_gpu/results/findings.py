"""What a run's numbers say under given cutoffs. Each part is worked out when it is first asked for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.model.hypotheses import M0, M1, M2, MODEL_NAMES
from phyloacc_gpu.model.tree import tree_from_parents
from phyloacc_gpu.results import discovery
from phyloacc_gpu.results.calibration import read_calibration
from phyloacc_gpu.results.calls import NO_MODEL, Cutoffs, model_names
from phyloacc_gpu.results.lineages import Lineages, find_lineages
from phyloacc_gpu.results.locus import LocusView
from phyloacc_gpu.results.reader import StoredRun
from phyloacc_gpu.sampler.posterior import PARAMETERS

_RATES = ((M0, "r1"), (M1, "r1"), (M1, "r2"), (M2, "r1"), (M2, "r2"))
_VIEWS_AT_A_TIME = 256
_LEAST_LIST = 50
"""Nobody takes fewer loci for a genome."""


class Findings:
    def __init__(self, run: StoredRun, cutoffs: Cutoffs) -> None:
        self.run, self.cutoffs = run, cutoffs
        self.calibration = read_calibration(run.out, run.digest)

    @cached_property
    def best_model(self) -> NDArray[np.int64]:
        return self.cutoffs.best_models(self.run.log_bf)

    @cached_property
    def shown_model(self) -> NDArray[np.int64]:
        """Of the models with draws: `best_model` if that is M1 or M2, and otherwise that with the most evidence."""
        fits = self.run.fits
        is_call = np.equal.outer(self.best_model, [M0, M1, M2]) & [False, True, True]
        merit = np.where(fits.has_draws, np.where(is_call, np.inf, fits.log_evidence), -np.inf)
        return np.where(fits.has_draws.any(axis=1), merit.argmax(axis=1), NO_MODEL)

    @cached_property
    def discoveries(self) -> discovery.Discoveries:
        run, calibration = self.run, self.calibration
        null = calibration.fits[calibration.is_null] if calibration and calibration.is_null.any() else None
        return discovery.discoveries(run.fits, run.file["mode"][:] == b"st", run.has_targets, null)

    @cached_property
    def calls(self) -> dict[str, NDArray[np.bool_]]:
        """A flag per locus, for each way of calling."""
        return {
            "M1": self.best_model == M1,
            "M2": self.best_model == M2,
            "q_value": self.discoveries.q_target <= self.cutoffs.q_value,
            "q_value_any": self.discoveries.q_any <= self.cutoffs.q_value,
        }

    def counts(self) -> dict[str, int | None]:
        """None where no locus could be called that way."""
        is_possible = {
            "M1": self.run.has_targets,
            "M2": True,
            "q_value": not np.isnan(self.discoveries.q_target).all(),
            "q_value_any": not np.isnan(self.discoveries.q_any).all(),
        }
        return {name: int(flags.sum()) if is_possible[name] else None for name, flags in self.calls.items()}

    @property
    def is_called(self) -> NDArray[np.bool_]:
        return np.logical_or.reduce(list(self.calls.values()))

    @cached_property
    def lineages(self) -> Lineages:
        return find_lineages(self.run, self.discoveries.p_model, np.where(self.is_called, self.shown_model, M0))

    @cached_property
    def loci(self) -> Columns:
        """The columns of loci.tsv."""
        run, found = self.run, self.discoveries
        columns: dict[str, NDArray[Any]] = {"locus": run.names, "status": run.column("status")}
        columns |= {"mode": run.column("mode"), "best_model": model_names(self.best_model)}
        columns |= {"q_value": found.q_target, "q_value_any": found.q_any, "q_value_note": found.notes}
        for dataset, prefix, first in (("log_bf", "log_bf", 1), ("log_evidence", "loglik_m", 0)):
            values, errors = run.column(dataset), run.column(f"{dataset}_se")
            for index in range(3):
                name = f"{prefix}{first + index}"
                columns[name], columns[f"{name}_se"] = values[:, index], errors[:, index]
        columns |= {"p_target": found.p_target, "p_any": found.p_any}
        columns |= self.lineages.columns
        means = np.concatenate([run.file["parameters"][part][..., 0].copy() for part in run.blocks()])
        columns |= {f"{name}_m{model}": means[:, model, PARAMETERS.index(name)] for model, name in _RATES}
        chromosomes = run.column("chromosome")
        if (is_placed := chromosomes != "").any():
            columns["chromosome"] = np.where(is_placed, chromosomes, np.array(None))
            columns |= {name: np.where(is_placed, run.column(name), np.array(None)) for name in ("start", "end")}
        return columns | {"sites": run.sites, **run.statistics(), "effort": run.column("effort")}

    @cached_property
    def branches(self) -> Columns:
        """The columns of branches.tsv."""
        species, free = self.run.species, self.run.problems[0].free
        return {
            "branch": np.array(species.names, object),
            "parent": np.array([*species.names, None], object)[species.parents],
            "group": np.select([free[M1], free[M2]], ["target", "other"], "outgroup").astype(object),
            "length": species.lengths,
            "accelerated_loci": self.lineages.accelerated,
            "origins": self.lineages.origins,
        }

    def notices(self) -> list[str]:
        """Why q-values are missing, or are to be doubted."""
        found, notices = self.discoveries, []
        if found.accelerated_share > discovery.MAX_SHARE and self.run.loci >= _LEAST_LIST:
            notices.append(
                f"About {found.accelerated_share:.0%} of these loci look accelerated, so they are unlike a genome. If "
                "they were picked for being accelerated, their q-values are too low: take those from a run of all loci."
            )
        if count := np.count_nonzero(found.notes == discovery.TOO_FEW):
            notices.append(f"q-values are NA: they need at least {discovery.MIN_LOCI} loci, and there are {count}.")
        if count := np.count_nonzero(found.notes == discovery.NEEDS_NULL):
            notices.append(
                f"q-values are NA for {count:,} loci, since st mode can take lineage sorting for acceleration. Use "
                "mode=gt, or simulate a null distribution with 'phyloacc-gpu calibrate'."
            )
        return notices

    def models_of(self, indices: NDArray[np.int64], model: int | None) -> NDArray[np.int64]:
        """The model under which to describe each locus: `model`, or by default its `shown_model`."""
        models = self.shown_model[indices] if model is None else np.full(len(indices), model)
        for index in indices[~self.run.fits.has_draws[indices, models]]:
            raise InputError(
                f"The locus {self.run.names[index]} was stopped before it had draws from "
                f"{'any model' if model is None else MODEL_NAMES[model]}. Run it with a higher sampler.max_effort."
            )
        return models

    def views(self, indices: NDArray[np.int64], model: int | None = None) -> Iterator[LocusView]:
        """Of loci in ascending order."""
        run, found = self.run, self.discoveries
        q_values = found.q_target if run.has_targets else found.q_any
        trees = [f"gene_tree_{part}" for part in ("probability", "parent", "length") if run.has_gene_trees]
        for start in range(0, len(indices), _VIEWS_AT_A_TIME):
            chosen = indices[start : start + _VIEWS_AT_A_TIME]
            models = self.models_of(chosen, model)
            datasets = (run.file[name][chosen] for name in ("state_probability", "parameters", *trees))
            rows = (values[np.arange(len(chosen)), models] for values in datasets)
            for index, shown, states, parameters, *genes in zip(chosen, models, *rows, strict=True):
                probability, tree = float(genes[0][0]) if genes else np.nan, None
                if not np.isnan(probability):
                    tree = tree_from_parents(genes[1][0].tolist(), run.species.tip_names, genes[2][0].tolist())
                yield LocusView(
                    name=run.names[index],
                    model=MODEL_NAMES[shown],
                    problem=run.problems[run.problem_of[index]],
                    bases=run.alignments[index],
                    log_bf=run.log_bf[index],
                    q_value=q_values[index],
                    states=states,
                    rates=np.array([1, *parameters[:2, 0]], float),
                    gene_tree=tree,
                    gene_tree_probability=probability,
                )
