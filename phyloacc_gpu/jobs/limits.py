"""The numbers that each option of the rate-shift jobs may take, from a command line or from Python."""

from collections.abc import Mapping
from typing import Any

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.bed import MAX_LOCI
from phyloacc_gpu.inputs.bounds import Bounds
from phyloacc_gpu.model.priors import CutGamma
from phyloacc_gpu.sampler.chain import MAX_BLOCKS, MODELS
from phyloacc_gpu.theta.sources import MIN_LOCI


def _whole(lowest: int, highest: int, is_optional: bool = False) -> Bounds:
    return Bounds(lowest, highest, True, is_optional)


def _each(pattern: str, names: str, bounds: Bounds) -> dict[str, Bounds]:
    return {pattern.format(name): bounds for name in names.split()}


_SHARE, _OPTIONAL_SHARE, _BETA_SHAPE = Bounds(0, 1), Bounds(0, 1, is_optional=True), Bounds(1e-3, 1e6)

LIMITS = {
    "seed": _whole(0, 2**64 - 1),
    "threads": _whole(1, 4096, is_optional=True),
    "theta.value": Bounds(1e-9, 1, is_optional=True),
    "theta.scale": Bounds(1e-3, 1e3),
    "theta.loci": _whole(MIN_LOCI, 100_000),
    "input.deleted_share": _SHARE,
    **_each("filter.{}", "min_sites min_species min_informative_sites", _whole(0, 10**9)),
    **_each("filter.{}", "gappy_columns gappy_species conserved_deleted trim_columns", _OPTIONAL_SHARE),
    "adaptive.scf_cutoff": _SHARE,
    "adaptive.low_share": _OPTIONAL_SHARE,
    "adaptive.quartets": _whole(1, 10_000),
    **_each("prior.{}.a", "alpha beta beta2 pi", _BETA_SHAPE),
    **_each("prior.{}.b", "alpha beta beta2 pi", _BETA_SHAPE),
    **_each("prior.{}.shape", "r1 r2", Bounds(0.1, 1e6)),
    **_each("prior.{}.scale", "r1 r2", Bounds(1e-9, 1e3)),
    **_each("prior.{}", "r1.lower r1.upper r2.lower r2.upper", Bounds()),
    "prior.deleted_weight": Bounds(1e-9, 1),
    "sampler.site_blocks": _whole(1, MAX_BLOCKS),
    "sampler.replicates": _whole(MODELS, 64),
    "sampler.draws": _whole(100, 100_000),
    **_each("sampler.{}", "bayes_factor_se evidence_se relative_se min_effort", Bounds()),
    "sampler.max_effort": Bounds(1, 1e6),
    **_each("calls.{}", "log_bf1 log_bf2 log_bf3", Bounds(-1e9, 1e9)),
    "calls.q_value": _SHARE,
    "loci": _whole(1, MAX_LOCI),
    "accelerated_share": _SHARE,
    "null_loci": _whole(0, 1_000_000, is_optional=True),
    "power.loci": _whole(0, 1_000_000),
    "draws": _whole(10, 100_000),
}


def check(values: Mapping[str, Any]) -> None:
    """Those of the dotted keys that have limits, alone and together."""
    for key, value in values.items():
        if key in LIMITS:
            LIMITS[key].checked(key, value)
    if "sampler.max_effort" in values:
        Bounds(0, values["sampler.max_effort"]).checked("sampler.min_effort", values["sampler.min_effort"])
    for key in ("prior.r1", "prior.r2"):
        if f"{key}.shape" in values:
            _require_mass(key, CutGamma(*(values[f"{key}.{name}"] for name in ("shape", "scale", "lower", "upper"))))


def _require_mass(key: str, prior: CutGamma) -> None:
    if prior.kept_mass() < 1e-6:
        raise InputError(
            f"{key}: a gamma with mean {prior.shape * prior.scale:g} has next to no mass from {prior.lower:g} to "
            f"{prior.upper:g}. Check that {key}.scale is a scale and not a rate, or move {key}.lower or {key}.upper."
        )
