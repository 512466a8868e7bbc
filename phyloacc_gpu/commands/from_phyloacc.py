"""`from_phyloacc=FILE`: PhyloAcc's settings as our keys. docs/from-phyloacc.md has the table."""

import copy
import logging
import math
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.options import values_of
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.phyloacc import Setting, read_settings
from phyloacc_gpu.formats.text import read_text, split_names
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.presets import prior_preset

log = logging.getLogger(__name__)


def _flag(text: str) -> bool:
    return bool(["false", "true", "no", "yes", "0", "1"].index(text.lower()) % 2)


def _mode(text: str) -> str:
    return {mode: mode for mode in ("st", "gt", "adaptive")}[text.lower()]


_EXPECTED = {float: "a number", int: "a whole number", _flag: "true or false", _mode: "st, gt or adaptive"}
_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "PHYTREE_FILE": ("input.model", str),
    "ALIGN_FILE": ("input.alignment", str),
    "SEG_FILE": ("input.bed", str),
    "TREE_IN_COALESCENT_UNIT": ("input.coalescent_tree", str),
    "RESULT_FOLDER": ("out", str),
    "TARGETSPECIES": ("species.targets", split_names),
    "OUTGROUP": ("species.outgroup", split_names),
    "SEED": ("seed", int),
    "NUM_THREAD": ("threads", int),
    "CONSERVE_PRIOR_A": ("prior.r1.shape", float),
    "CONSERVE_PRIOR_B": ("prior.r1.scale", float),
    "CUB": ("prior.r1.upper", float),
    "ACCE_PRIOR_A": ("prior.r2.shape", float),
    "ACCE_PRIOR_B": ("prior.r2.scale", float),
    "NLB": ("prior.r2.lower", float),
    "HYPER_GRATE_A": ("prior.alpha.a", float),
    "HYPER_GRATE_B": ("prior.alpha.b", float),
    "HYPER_LRATE_A": ("prior.beta.a", float),
    "HYPER_LRATE_B": ("prior.beta.b", float),
    "HYPER_LRATE2_A": ("prior.beta2.a", float),
    "HYPER_LRATE2_B": ("prior.beta2.b", float),
    "CONSTOMIS": ("prior.deleted_weight", float),
    "GAP_PROP": ("input.deleted_share", float),
    "CONSERVE_PROP": ("filter.conserved_deleted", float),
    "TRIM_GAP_PERCENT": ("filter.trim_columns", float),
    "MIN_LEN": ("filter.min_sites", int),
    "aln_file": ("input.alignment", str),
    "aln_dir": ("input.alignment", str),
    "bed_file": ("input.bed", str),
    "id_file": ("input.ids", str),
    "mod_file": ("input.model", str),
    "coal_tree": ("input.coalescent_tree", str),
    "targets": ("species.targets", split_names),
    "outgroup": ("species.outgroup", split_names),
    "run_mode": ("mode", _mode),
    "out_dir": ("out", str),
    "softmask": ("input.softmask", _flag),
    "scf_branch_cutoff": ("adaptive.scf_cutoff", float),
    "scf_prop": ("adaptive.low_share", float),
}
_INDIRECT = "ID_FILE CONSERVE ROPT RATE_OPT conserved dollo_flag filter_alns theta_flag"
_WITHOUT_MEANING = {
    "each locus runs until it is precise enough: see sampler.*": (
        "BURNIN MCMC CHAIN THIN ADAPT_FREQ WL BLK_WL BL_WL SEEDS INIT_CONSERVE_RATE INIT_ACCE_RATE INIT_ACC_RATE "
        "INIT_GRATE INIT_LRATE INIT_LRATE2 BR_SAMPLE_THRESHOLD DEEP_COAL_BRANCH burnin mcmc chain thin"
    ),
    "work is shared out by threads, shards and launcher": (
        "BATCH batch_size num_procs procs_per_batch num_jobs cluster_part cluster_nodes cluster_mem cluster_time "
        "local_flag"
    ),
    "the model has no such option": (
        "SAMPLE_HYPER CONSERVE_RATE INDEL INDEL2 SAMPLE_INDEL PRUNE_TREE GAPCHAR THETA_CUTOFF"
    ),
    "no other program is called": "phyloacc_st_path phyloacc_gt_path iqtree_path coal_cmd depcheck",
    "give it to export, as prefix": "PREFIX",
    "results are replaced only by overwrite=true on the command line": "overwrite_flag",
    "see the commands simulate, summarize and export": (
        "SIMULATE VERBOSE VERBOSE_GENETREE labeltree summarize_flag options_flag test_cmd_flag append_log_flag "
        "info_flag version_flag quiet_flag"
    ),
}


def with_phyloacc_file(config: DictConfig, declared: Container[str]) -> DictConfig:
    """With those settings of the file `from_phyloacc` that the command has. Keys on the command line win."""
    config = copy.deepcopy(config)
    path, typed = Path(str(config.from_phyloacc)).expanduser(), _typed_keys()
    given = {key: OmegaConf.select(config, key) for key in typed}
    values = translate(path, {key: value for key, value in given.items() if not isinstance(value, DictConfig)})
    groups = tuple(prefix for group, prefix in (("prior", "prior."), ("input", "filter.")) if group in typed)
    changed = []
    for key, value in values.items():
        if (
            key in declared
            and key not in typed
            and not key.startswith(groups)
            and OmegaConf.select(config, key) != value
        ):
            OmegaConf.update(config, key, value.replace("${", r"\${") if isinstance(value, str) else value)
            changed.append(f"{key}={_short(value)}")
    log.info("From %s, with PhyloAcc's defaults for what it leaves out: %s", path, " ".join(changed))
    return config


def _typed_keys() -> set[str]:
    overrides = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    return {override.partition("=")[0].lstrip("+~") for override in overrides}


def _short(value: Any) -> str:
    return f"[{','.join(value[:20])}{',...' * (len(value) > 20)}]" if isinstance(value, list) else str(value)


def translate(path: Path, typed: dict[str, Any]) -> dict[str, Any]:
    """Our keys and their values. `typed` holds those of the command line, on which some of the others depend."""
    settings = read_settings(path)
    _report_unused(path, settings)

    def read(key: str, convert: Callable[[str], Any], default: Any = None) -> Any:
        try:
            return convert(settings[key].text) if key in settings else default
        except (ValueError, KeyError):
            text, line = settings[key]
            raise InputError(f"{path}, line {line}: {key} is '{text}'. Expected {_EXPECTED[convert]}.") from None

    if {"aln_file", "aln_dir"} <= settings.keys():
        raise InputError(f"{path}: has both aln_file and aln_dir. Keep one.")
    own = {ours: read(key, convert) for key, (ours, convert) in _KEYS.items() if key in settings} | typed
    own.setdefault("mode", "gt" if "TREE_IN_COALESCENT_UNIT" in settings else "st")
    is_st = own["mode"] == "st"
    defaults = dict(dotted({"prior": values_of(prior_preset("phyloacc_st" if is_st else "phyloacc_gt"))}))
    defaults |= {"filter.min_sites": 50, "filter.conserved_deleted": 0.8, "filter.trim_columns": None if is_st else 0.9}
    if any(key.islower() for key in settings):
        defaults["filter.min_informative_sites"] = 1
    values = defaults | own

    if typed.get("theta.value") or typed.get("input.gene_trees"):
        values.pop("input.coalescent_tree", None)
    if values["mode"] != "adaptive":
        values.pop("adaptive.low_share", None)
    if read("filter_alns", _flag):
        values |= {"filter.gappy_columns": 0.5, "filter.gappy_species": 0.5}
    if read("dollo_flag", _flag) or values["prior.beta2.a"] == 0:
        values["prior.reversal"] = False
    if not typed.get("prior.reversal", values["prior.reversal"]):
        del values["prior.beta2.a"], values["prior.beta2.b"]
    elif values["prior.beta2.a"] == 0:
        values["prior.beta2.a"] = defaults["prior.beta2.a"]
    if (rate_option := read("ROPT", int, read("RATE_OPT", int, 1))) == 0:
        values |= {"prior.r1.upper": math.inf, "prior.r2.lower": 0.0}
    elif rate_option != 1:
        log.warning("%s: ROPT %d has no counterpart. The rates are bounded by CUB and NLB.", path, rate_option)
    if "ID_FILE" in settings and "input.bed" in values and "input.ids" not in typed:
        values["input.ids"] = _names_of_rows(_path(settings["ID_FILE"].text), _path(values["input.bed"]))
    if (conserved := read("CONSERVE", split_names, read("conserved", split_names))) and "input.model" in values:
        _settle_targets(path, values, conserved, is_typed="species.targets" in typed)
    return values


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _report_unused(path: Path, settings: dict[str, Setting]) -> None:
    known = [*_KEYS, *" ".join([_INDIRECT, *_WITHOUT_MEANING.values()]).split()]
    if not settings.keys() & _KEYS.keys():
        raise InputError(
            f"{path}: found none of PhyloAcc's keys. Expected lines like 'PHYTREE_FILE neutral.mod', or YAML lines "
            "like 'mod_file: neutral.mod'."
        )
    for reason, keys in _WITHOUT_MEANING.items():
        if found := [key for key in settings if key in keys.split()]:
            log.warning("%s: no meaning here (%s): %s", path, reason, ", ".join(found))
    for key in [key for key in settings if key not in known]:
        place, like = f"{path}, line {settings[key].line}", nearest(key, known)
        log.warning("%s: %s is not a key of PhyloAcc, and is left out. The nearest are %s.", place, key, like)


def _names_of_rows(ids: Path, bed: Path) -> list[str]:
    names, rows = read_regions(bed).names, read_text(ids).split()
    for row in rows:
        if not row.isdecimal() or int(row) >= len(names):
            raise InputError(
                f"{ids}: '{row[:40]}' is no row of {bed}. ID_FILE lists rows from 0 to {len(names) - 1}. "
                "To choose loci by name, use input.ids."
            )
    return [names[int(row)] for row in rows]


def _settle_targets(path: Path, values: dict[str, Any], conserved: list[str], is_typed: bool) -> None:
    """PhyloAcc's binaries take for targets whatever the other two groups leave."""
    if is_typed:
        return
    outgroup, targets = list(values.get("species.outgroup") or []), values.get("species.targets", [])
    species = species_tree(read_mod(_path(values["input.model"]))[1], outgroup, values["input.model"])
    is_listed = species.clades([*conserved, *outgroup, *targets], str(path))
    rest = [species.names[tip] for tip in species.tips if not is_listed[tip]]
    if not targets:
        values["species.targets"] = rest
    elif rest:
        log.warning(
            "%s puts %s in no group. Here they are conserved, but PhyloAcc's binaries take them for targets.",
            path,
            ", ".join(rest),
        )
