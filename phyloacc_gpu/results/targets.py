"""What the tests of traits read from a run, and the test of its own targets, which goes into loci.tsv."""

from collections.abc import Iterator

import numpy as np

from phyloacc_gpu.common.threads import mapped_ahead
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.results.reader import Selection, StoredRun
from phyloacc_gpu.traits.history import find_history
from phyloacc_gpu.traits.options import TraitOptions
from phyloacc_gpu.traits.scan import Signal, TraitScan, signal_of
from phyloacc_gpu.traits.trait import YES, YES_OR_NO, Trait, UntestableError

TOO_FEW_CONTROLS = "too_few_controls"
_COLUMNS = ("score", "p_value", "q_value", "lineages")


def signals(run: StoredRun, threads: int = 1) -> Iterator[Signal]:
    def signal(part: slice) -> Signal:
        accelerated = run.column("state_probability", part)[:, M2, :, ACCELERATED]
        return signal_of(run.indices(part), accelerated, run.column("log_bf", part)[:, 2])

    return mapped_ahead(signal, run.blocks(), threads)


class TargetTest:
    """The targets as a trait that arose where M1 first lets an acceleration begin. It holds 13 bytes for a locus."""

    def __init__(self, run: StoredRun, threads: int = 1) -> None:
        self._run = run
        self._scan: TraitScan | None = None
        species, free = run.species, run.problems[0].free
        lineages: list[int] = []
        for branch in np.flatnonzero(free[M1])[::-1].tolist():  # a clade is a range, which its own branch ends
            if not lineages or branch < species.clade_starts[lineages[-1]]:
                lineages.append(branch)
        if not lineages:
            return
        trait = Trait("the targets", YES_OR_NO, {}, dict.fromkeys(lineages, YES))
        try:
            history = find_history(trait, species, free[M2], TraitOptions.controls, TraitOptions.seed)
        except UntestableError:  # all but the outgroup are targets
            return
        self._scan = TraitScan(history, signals(run, threads), run.loci, threads=threads)

    def columns(self, loci: Selection) -> Columns:
        count = len(self._run.indices(loci))
        if self._scan:
            found = self._scan.columns(loci)
        else:
            found = dict.fromkeys(_COLUMNS, np.full(count, np.nan)) | {"lineages": np.full(count, None)}
        lacks_controls = self._run.has_targets and not (self._scan and self._scan.history.has_enough_controls)
        note = np.full(count, TOO_FEW_CONTROLS if lacks_controls else None, object)
        return {f"trait_{name}": found[name] for name in _COLUMNS} | {"trait_note": note}
