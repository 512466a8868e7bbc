"""calibration.h5: loci simulated like a run's own and fitted as they were, with and without acceleration."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing
from phyloacc_gpu.common.hdf5 import Check, write_hdf5
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.model.hypotheses import BAYES_FACTORS, M0, M1
from phyloacc_gpu.results.calls import Cutoffs, model_names
from phyloacc_gpu.results.discovery import Fits

CALIBRATION = "calibration.h5"
_ARRAYS = ("rate", "length_class")


@dataclass(frozen=True)
class Calibration:
    """`rate` is a locus's accelerated rate, or 0 in the null. `settings["run"]` is the digest of the run."""

    settings: dict[str, Any]
    rate: NDArray[np.float64]
    length_class: NDArray[np.int64]
    fits: Fits

    @property
    def log_bf(self) -> NDArray[np.float64]:
        evidence = self.fits.log_evidence
        return np.column_stack([evidence[:, one] - evidence[:, other] for one, other in BAYES_FACTORS])

    @property
    def is_null(self) -> NDArray[np.bool_]:
        return (self.rate == 0) & self.fits.has_numbers

    def null_table(self, cutoffs: Cutoffs) -> Columns:
        log_bf = self.log_bf[self.is_null]
        return {
            "sites": self.fits.sites[self.is_null],
            **{f"log_bf{number}": values for number, values in enumerate(log_bf.T, 1)},
            "best_model": model_names(cutoffs.best_models(log_bf)),
        }

    def power_table(self, cutoffs: Cutoffs, has_targets: bool) -> Columns:
        """A locus that a filter would skip counts as missed."""
        best = cutoffs.best_models(self.log_bf)
        is_found = best == M1 if has_targets else best > M0
        rows = []
        for length_class in np.unique(self.length_class[self.rate > 0]):
            members = (self.length_class == length_class) & (self.rate > 0)
            for rate in np.unique(self.rate[members]):
                found = is_found[members & (self.rate == rate)]
                power, sites = found.mean(), self.fits.sites[members]
                rows.append((sites.min(), sites.max(), rate, len(found), power, found.std() / np.sqrt(len(found))))
        names = ("min_sites", "max_sites", "rate", "loci", "power", "power_se")
        return {name: np.array([row[index] for row in rows]) for index, name in enumerate(names)}


def write_calibration(out: Path, calibration: Calibration) -> None:
    def write(file: h5py.File, _: Check) -> None:
        file.attrs["settings"] = json.dumps(calibration.settings)
        file.update({name: getattr(calibration, name) for name in _ARRAYS} | vars(calibration.fits))

    with replacing(out / CALIBRATION) as partial:
        write_hdf5(partial, "w", write)


def read_calibration(out: Path, run_digest: str) -> Calibration | None:
    """None if there is none, or it belongs to another run."""
    if not (path := out / CALIBRATION).exists():
        return None
    try:
        with h5py.File(path, locking=False) as file:
            settings, arrays = json.loads(file.attrs["settings"]), {name: file[name][:] for name in file}
        own = {name: arrays.pop(name) for name in _ARRAYS}
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run calibrate again.") from error
    return Calibration(settings, **own, fits=Fits(**arrays)) if settings["run"] == run_digest else None
