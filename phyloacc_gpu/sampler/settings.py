"""How hard the sampler works."""

from dataclasses import dataclass

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import option

MAX_BLOCKS = 32


@dataclass(frozen=True)
class Settings:
    site_blocks: int = option(1, "blocks of sites in the ladder; 1 tempers the whole likelihood", (1, MAX_BLOCKS))
    replicates: int = option(4, "independent chains per locus, at least one for each model", (3, 64))
    draws: int = option(2048, "the most posterior draws kept for a locus's summaries", (100, 100_000))
    bayes_factor_se: float = option(0.2, "a locus runs until the errors of its log Bayes factors are within this")
    evidence_se: float | None = option(
        None, "and those of its log evidences within this; without it, gt mode skips them"
    )
    relative_se: float = option(0.05, "or until they are within this share of its log Bayes factors")
    min_effort: float = option(0.0, "in units of the work of a typical null locus of the same size")
    max_effort: float = option(200.0, "in the same units", (1, 1e6))

    def check(self, prefix: str) -> None:
        if self.min_effort > self.max_effort:
            raise InputError(
                f"{prefix}min_effort={self.min_effort:g}: expected a number from 0 to {self.max_effort:g}."
            )
