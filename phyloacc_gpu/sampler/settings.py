"""How hard the sampler works."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """conf/sampler documents these."""

    site_blocks: int = 1
    replicates: int = 4
    draws: int = 2048
    bayes_factor_se: float = 0.2
    evidence_se: float = 1.0
    relative_se: float = 0.05
    min_effort: float = 0.0
    max_effort: float = 200.0
