"""What the rate-shift commands read, and how."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import Paths, option, seed_option
from phyloacc_gpu.formats.mod import read_model_table
from phyloacc_gpu.formats.newick import TREE_SUFFIXES
from phyloacc_gpu.formats.text import files_in
from phyloacc_gpu.model.priors import Priors

FASTA_SUFFIXES = (".fa", ".fasta", ".fna", ".fas", ".fsa", ".afa", ".mfa", ".aln")
MAF_SUFFIX = ".maf"
MIN_THETA_LOCI = 200
SHARE, THETA_LIMITS = (0, 1), (1e-9, 1)
_COUNT = (0, 10**9)


def alignment_files(path: Path) -> Paths:
    if not path.is_dir():
        return [path]
    suffixes = (*FASTA_SUFFIXES, MAF_SUFFIX)
    if not (paths := files_in(path, suffixes)):
        raise InputError(f"{path}: no file in this folder ends in {', '.join(suffixes)}. Subfolders are not searched.")
    return paths


def gene_tree_files(path: Path) -> list[Path]:
    if not (paths := list(files_in(path, TREE_SUFFIXES)) if path.is_dir() else [path]):
        raise InputError(f"{path}: no file in this folder ends in {', '.join(TREE_SUFFIXES)}. Rename or join them.")
    return paths


def model_files(path: Path) -> list[Path]:
    """A model, or a table and the models that it names."""
    return [path, *dict.fromkeys((read_model_table(path) or {}).values())]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Path = option(
        MISSING, "the neutral model from phyloFit, or a table of them", key="input.model", files=model_files
    )
    coalescent_tree: Path | None = option(None, "the species tree in coalescent units", key="input.coalescent_tree")
    gene_trees: Path | None = option(
        None, "Newick trees to estimate thetas from", key="input.gene_trees", folder=True, files=gene_tree_files
    )
    theta_value: float | None = option(None, "one theta for all branches", THETA_LIMITS, key="theta.value")
    theta_scale: float = option(1.0, "a factor on every theta", (1e-3, 1e3), key="theta.scale")
    theta_loci: int = option(5000, "the most loci to estimate thetas from", (MIN_THETA_LOCI, 10**5), key="theta.loci")
    targets: Sequence[str] = option((), "tips or named clades; without any, M1 is not fitted", key="species.targets")
    target_branches: Sequence[str] = option((), "single branches, not those below", key="species.target_branches")
    outgroup: Sequence[str] = option((), "no acceleration may begin on or above these", key="species.outgroup")
    mode: str = option(
        "gt", "gene trees vary, or are the species tree, or either by a locus's sCF", choices=("gt", "st", "adaptive")
    )
    priors: Priors = option(Priors(), "", key="prior")
    seed: int = seed_option()


@dataclass(frozen=True, kw_only=True)
class Filters:
    """By default, none applies."""

    min_sites: int = option(0, "skip a locus with fewer columns", _COUNT)
    min_species: int = option(0, "skip a locus with fewer species that have data", _COUNT)
    min_informative_sites: int = option(0, "skip a locus with fewer parsimony-informative sites", _COUNT)
    gappy_columns: float | None = option(None, "skip a locus if this share of its columns are half gaps", SHARE)
    gappy_species: float | None = option(None, "skip a locus if this share of its species are half unknown", SHARE)
    conserved_deleted: float | None = option(None, "skip a locus lost in over this share of conserved species", SHARE)
    trim_columns: float | None = option(None, "first drop the columns with over this share unknown", SHARE)


@dataclass(frozen=True, kw_only=True)
class Routing:
    """Which loci take `gt` in adaptive mode."""

    scf_cutoff: float = option(0.5, "a locus takes gt if its mean site concordance factor is below this", SHARE)
    low_share: float | None = option(None, "or, if set, if this share of its branches are below the cutoff", SHARE)
    quartets: int = option(100, "the most quartets per branch", (1, 10_000))


@dataclass(frozen=True, kw_only=True)
class InputOptions(ModelOptions):
    alignment: Path = option(
        MISSING, "FASTA or MAF, or a folder of either", key="input.alignment", folder=True, files=alignment_files
    )
    bed: Path | None = option(None, "the loci: columns of a FASTA, or genome coordinates for MAF", key="input.bed")
    ids: Sequence[str] | None = option(None, "the loci to run; by default, all", key="input.ids")
    reference: str | None = option(None, "the species of a MAF's bed; by default, the first", key="input.reference")
    softmask: bool = option(False, "true reads lower case as missing data", key="input.softmask")
    deleted_share: float = option(0.8, "over this share of '-', an element is lost", SHARE, key="input.deleted_share")
    filters: Filters = option(Filters(), "", key="filter")
    routing: Routing = option(Routing(), "", key="adaptive")
