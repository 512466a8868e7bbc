"""The options of `neutral`."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import option, out_option, overwrite_option, seed_option, threads_option
from phyloacc_gpu.inputs.options import AlignmentOptions, NeutralSettings


@dataclass(frozen=True, kw_only=True)
class NeutralOptions(AlignmentOptions):
    bed: Path | None = option(None, "fit these neutral regions; by default, every column", key="input.bed")
    annotation: Path | None = option(
        None, "or the fourfold-degenerate sites of these genes, in GFF3 or GTF", key="input.annotation"
    )
    tree: Path = option(MISSING, "the species tree in Newick format, with or without lengths", key="input.tree")
    outgroup: Sequence[str] = option((), "where to root a tree that is unrooted", key="species.outgroup")
    neutral: NeutralSettings = option(NeutralSettings(), "")
    seed: int = seed_option()
    threads: int | None = threads_option()
    out: Path = out_option("neutral")
    overwrite: bool = overwrite_option()

    def check(self, prefix: str) -> None:
        super().check(prefix)
        if self.bed and self.annotation:
            raise InputError(
                "input.annotation and input.bed each say which sites are neutral. Keep input.annotation for "
                "fourfold-degenerate sites, or input.bed if it lists neutral regions, and not your elements."
            )
