"""What to read, and how. conf/model.yaml and conf/input document these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.model.priors import Priors

MODES = ("gt", "st", "adaptive")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Path
    coalescent_tree: Path | None = None
    gene_trees: Path | None = None
    theta_value: float | None = None
    theta_scale: float = 1.0
    theta_loci: int = 5000
    targets: Sequence[str] = ()
    target_branches: Sequence[str] = ()
    outgroup: Sequence[str] = ()
    mode: str = "gt"
    priors: Priors = field(default_factory=Priors)
    seed: int = 1

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError(f"mode={self.mode}: expected one of {', '.join(MODES)}.")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """By default, none applies."""

    min_sites: int = 0
    min_species: int = 0
    min_informative_sites: int = 0
    gappy_columns: float | None = None
    gappy_species: float | None = None
    conserved_deleted: float | None = None
    trim_columns: float | None = None


@dataclass(frozen=True, kw_only=True)
class Routing:
    """Which loci take `gt` in adaptive mode."""

    scf_cutoff: float = 0.5
    low_share: float | None = None
    quartets: int = 100


@dataclass(frozen=True, kw_only=True)
class InputOptions(ModelOptions):
    alignment: Path
    bed: Path | None = None
    ids: Sequence[str] | None = None
    reference: str | None = None
    softmask: bool = False
    deleted_share: float = 0.8
    filters: Filters = Filters()
    routing: Routing = Routing()
