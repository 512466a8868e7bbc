"""The options of `traits`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import backend_option, option, out_option, overwrite_option, seed_option


@dataclass(frozen=True, kw_only=True)
class TraitOptions:
    out: Path = out_option("results", "the folder of a finished run")
    table: Path | None = option(None, "a species on each row, and a trait in each column")
    traits: Sequence[str] | None = option(None, "the traits to test; by default, all", decides=False)
    branches: Path | None = option(None, "a table of the branches on which traits arose, if you know them")
    annotation: Path | None = option(None, "genes, in GFF3, GTF or BED format")
    gene_sets: Path | None = option(None, "sets of those genes, in GMT format")
    controls: int = option(1000, "the number of control traits for each trait", (100, 5000))
    q_value: float = option(0.05, "the false-discovery rate at which loci, genes and sets are counted", (0, 1))
    seed: int = seed_option()
    backend: str = backend_option()
    overwrite: bool = overwrite_option("true replaces the results of a trait with other values or options")

    def check(self, _: str) -> None:
        if not self.table and not self.branches:
            raise InputError("table is not set. Add table=FILE, with a species on each row and a trait in each column.")
        if self.gene_sets and not self.annotation:
            raise InputError("gene_sets needs to know where the genes are. Add annotation=FILE.")
