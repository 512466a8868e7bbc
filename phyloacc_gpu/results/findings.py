"""What a run's numbers say under given cutoffs. Only q-values and scores are held for all loci."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts.masks import often_masked
from phyloacc_gpu.common.threads import mapped_ahead
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.model.hypotheses import M1, M2, MODEL_NAMES
from phyloacc_gpu.results import discovery
from phyloacc_gpu.results.calibration import read_calibration
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.convergence import learned_factors
from phyloacc_gpu.results.reader import Selection, StoredRun
from phyloacc_gpu.results.rows import Rows
from phyloacc_gpu.results.store import OTHER_COPY
from phyloacc_gpu.results.targets import TargetTest

_LEAST_LIST = 50
"""Nobody takes fewer loci for a genome."""

_CHANCE_SHARE = 0.1


class Findings:
    def __init__(self, run: StoredRun, cutoffs: Cutoffs, threads: int = 1) -> None:
        self.run, self.cutoffs, self.threads = run, cutoffs, threads
        self.calibration = read_calibration(run.out, run.digest)

    @cached_property
    def discoveries(self) -> discovery.Discoveries:
        run, calibration = self.run, self.calibration
        null = calibration.fits[calibration.is_null] if calibration and calibration.is_null.any() else None
        is_st = run.file["mode"][:] == b"st"
        return discovery.discoveries(lambda: map(run.fits_of, run.blocks()), is_st, run.has_targets, null)

    @cached_property
    def _target_test(self) -> TargetTest:
        return TargetTest(self.run, self.threads)

    @cached_property
    def _origin_factors(self) -> NDArray[np.float64]:
        run, weights = self.run, self.discoveries.weights
        blocks = (
            (discovery.probabilities(run.fits_of(part), weights)[0], run.column("origin_count_probability", part))
            for part in run.blocks()
        )
        return learned_factors(run.problems[0], blocks)

    def rows(self, loci: Selection) -> Rows:
        later = (lambda: self._target_test.columns(loci)), (lambda: self._origin_factors)
        return Rows(self.run, self.cutoffs, self.discoveries, loci, *later)

    def blocks(self) -> Iterator[Rows]:
        return map(self.rows, self.run.blocks())

    def whole_blocks(self) -> Iterator[Rows]:
        """With their columns worked out already."""

        def whole(rows: Rows) -> Rows:
            _ = rows.columns
            return rows

        blocks = self.blocks()
        yield from map(whole, itertools.islice(blocks, 1))  # alone, since it also works out what all blocks share
        yield from mapped_ahead(whole, blocks, self.threads)

    @cached_property
    def counts(self) -> dict[str, int | None]:
        """None where no locus could be called that way."""
        is_possible = {
            "M1": self.run.has_targets,
            "M2": True,
            "q_value": not np.isnan(self.discoveries.q_target).all(),
            "q_value_any": not np.isnan(self.discoveries.q_any).all(),
        }
        totals: Counter[str] = Counter()
        for rows in self.blocks():
            totals.update({name: int(flags.sum()) for name, flags in rows.calls.items()})
        return {name: totals[name] if is_possible[name] else None for name in is_possible}

    @cached_property
    def gbgc_counts(self) -> dict[str, dict[str, int]]:
        """The calls of each model, with and without the loci that gene conversion alone explains."""
        totals = np.zeros((2, len(MODEL_NAMES)), int)
        for rows in self.blocks():
            is_call = np.equal.outer(rows.model_with_gbgc, range(len(MODEL_NAMES)))
            totals += is_call.sum(axis=0), is_call[~rows.is_gbgc].sum(axis=0)
        return {
            name: {MODEL_NAMES[model]: counts[model] for model in self.run.problems[0].models[1:]}
            for name, counts in zip(("calls_with_gbgc", "calls_without_gbgc"), totals.tolist(), strict=True)
        }

    @cached_property
    def null_table(self) -> Columns | None:
        return self.calibration.null_table(self.cutoffs, self.run.is_m1_m2) if self.calibration else None

    def notices(self) -> list[str]:
        """Why q-values are missing, or they or the calls are to be doubted."""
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
        if self.run.is_m1_m2:
            notices.append(
                "M1 and M2 are the same model, since every species outside species.outgroup is a target. So each call "
                "is M1, and log_bf2 says nothing. To ask whether other species sped up too, name a smaller outgroup."
            )
        notices += often_masked(self.run.mask_totals.loci_by_tip, self.run.species.tip_names)
        return notices + list(self._calls_by_copy()) + list(self._calls_by_chance())

    def _calls_by_copy(self) -> Iterator[str]:
        if OTHER_COPY in self.run.file and (count := sum(rows.hangs_on_copy.sum() for rows in self.blocks())):
            yield (
                f"The calls of {count:,} loci hang on which copy of a species is the orthologue. In loci.tsv, their "
                "best_model_other_copy differs from best_model."
            )

    def _calls_by_chance(self) -> Iterator[str]:
        if not self.null_table or not len(null := self.null_table["best_model"]):
            return
        fitted = np.count_nonzero(~np.isnan(self.discoveries.q_any))
        for name in ("M1", "M2"):
            expected, calls = round(fitted * np.mean(null == name)), self.counts[name]
            if calls and expected > _CHANCE_SHARE * calls:
                yield (
                    f"By the simulated null, about {expected:,} loci would be called {name} without any acceleration, "
                    f"and {calls:,} are. Choose loci by their q-values, and not by best_model."
                )


class Totals:
    """Sums over the blocks of loci."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.accelerated, self.origins = np.zeros((2, len(run.species.names)))
        self.statuses: Counter[str] = Counter()
        self.modes: Counter[str] = Counter()

    def add(self, rows: Rows) -> Columns:
        """Returns the block's part of loci.tsv."""
        self.accelerated += rows.lineages.accelerated
        self.origins += rows.lineages.origins
        self.statuses.update(rows.columns["status"])
        self.modes.update(rows.columns["mode"])
        return rows.columns

    def branches(self) -> Columns:
        """The columns of branches.tsv."""
        species, free = self._run.species, self._run.problems[0].free
        return {
            "branch": np.array(species.names, object),
            "parent": np.array([*species.names, None], object)[species.parents],
            "group": np.select([free[M1], free[M2]], ["target", "other"], "outgroup").astype(object),
            "length": species.lengths,
            "accelerated_loci": self.accelerated,
            "origins": self.origins,
        }
