"""The named priors of conf/prior, without Hydra."""

import yaml

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import from_values
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.common.resources import resource_folder
from phyloacc_gpu.model.priors import Priors


def prior_preset(name: str) -> Priors:
    """`default`, `phyloacc_st` or `phyloacc_gt`."""
    files = {path.stem: path for path in (resource_folder("conf") / "prior").glob("*.yaml")}
    if name == "default":
        return Priors()
    if name not in files:
        raise InputError(f"There is no prior preset '{name}'. Choose one of default, {', '.join(sorted(files))}.")
    return from_values(Priors, dict(dotted(yaml.safe_load(files[name].read_text(encoding="utf-8")))))
