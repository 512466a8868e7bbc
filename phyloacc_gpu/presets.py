"""The named priors of conf/prior, without Hydra."""

from typing import Any

import yaml

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.resources import resource_folder
from phyloacc_gpu.model.priors import Beta, CutGamma, Priors


def preset_values(name: str) -> dict[str, Any]:
    files = {path.stem: path for path in (resource_folder("conf") / "prior").glob("*.yaml")}
    if name not in files:
        raise InputError(f"There is no prior preset '{name}'. Choose one of {', '.join(sorted(files))}.")
    default, own = (yaml.safe_load(files[stem].read_text(encoding="utf-8")) for stem in ("default", name))
    return {key: own.get(key, value) for key, value in default.items()}


def prior_preset(name: str) -> Priors:
    """`default`, `phyloacc_st` or `phyloacc_gt`."""
    values = preset_values(name)
    for key, value in values.items():
        if isinstance(value, dict):
            values[key] = CutGamma(**value) if "shape" in value else Beta(**value)
    return Priors(**values)
