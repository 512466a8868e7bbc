"""The options under the keys by which users know them."""

import dataclasses
from typing import Any

from phyloacc_gpu.inputs.options import ModelOptions
from phyloacc_gpu.provenance import dotted

_KEYS = {
    "theta_value": "theta.value",
    "theta_scale": "theta.scale",
    "theta_loci": "theta.loci",
    "targets": "species.targets",
    "target_branches": "species.target_branches",
    "outgroup": "species.outgroup",
    "mode": "mode",
    "seed": "seed",
    "priors": "prior",
    "filters": "filter",
    "routing": "adaptive",
}


def settings(options: ModelOptions) -> dict[str, Any]:
    """All that decides the results. A file is a Path, and a folder or a table of models a list of them."""
    values = dict(
        dotted({_KEYS.get(name, f"input.{name}"): value for name, value in dataclasses.asdict(options).items()})
    )
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
