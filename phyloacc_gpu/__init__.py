"""Rate shifts in conserved elements, under gene-tree discordance.

`run`, `fit_neutral`, `simulate` and `open_results` are the Python interface. Its names load on first use, so this
import is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from phyloacc_gpu.api import Results as Results
    from phyloacc_gpu.api import TraitResults as TraitResults
    from phyloacc_gpu.api import fit_neutral as fit_neutral
    from phyloacc_gpu.api import open_results as open_results
    from phyloacc_gpu.api import run as run
    from phyloacc_gpu.api import simulate as simulate
    from phyloacc_gpu.common.errors import InputError as InputError
    from phyloacc_gpu.inputs.options import Filters as Filters
    from phyloacc_gpu.inputs.options import NeutralSettings as NeutralSettings
    from phyloacc_gpu.inputs.options import Routing as Routing
    from phyloacc_gpu.jobs.options import CalibrationDesign as CalibrationDesign
    from phyloacc_gpu.model.priors import Beta as Beta
    from phyloacc_gpu.model.priors import CutGamma as CutGamma
    from phyloacc_gpu.model.priors import Priors as Priors
    from phyloacc_gpu.networks.api import score_network as score_network
    from phyloacc_gpu.networks.api import search_network as search_network
    from phyloacc_gpu.networks.api import simulate_network as simulate_network
    from phyloacc_gpu.presets import prior_preset as prior_preset
    from phyloacc_gpu.results.calls import Cutoffs as Cutoffs
    from phyloacc_gpu.sampler.settings import Settings as Settings

_NAMES = {
    "api": ("Results", "TraitResults", "fit_neutral", "open_results", "run", "simulate"),
    "common.errors": ("InputError",),
    "inputs.options": ("Filters", "NeutralSettings", "Routing"),
    "jobs.options": ("CalibrationDesign",),
    "model.priors": ("Beta", "CutGamma", "Priors"),
    "networks.api": ("score_network", "search_network", "simulate_network"),
    "presets": ("prior_preset",),
    "results.calls": ("Cutoffs",),
    "sampler.settings": ("Settings",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return ["__version__", *(name for names in _NAMES.values() for name in names)]
