"""A null distribution and a power curve, from twins of a run's loci. Called again, it carries on where it stopped."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phyloacc_gpu.common import unfinished
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, remove_partials
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.common.provenance import identity_of, require_same
from phyloacc_gpu.drivers.backends import Engine, choose_engine, fit_on
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.jobs import twins
from phyloacc_gpu.jobs.twins import CalibrationDesign
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.calibration import CALIBRATION, Calibration, read_calibration, write_calibration
from phyloacc_gpu.results.discovery import Fits
from phyloacc_gpu.results.reader import StoredRun

log = logging.getLogger(__name__)

_RECORD = np.dtype([(name, "<f8", len(MODEL_NAMES)) for name in ("log_evidence", "accelerated", "off_target")])


def calibrate(run: StoredRun, design: CalibrationDesign, backend: str, threads: int | None, overwrite: bool) -> None:
    if not all(type(rate) in (int, float) and 0 < rate <= 1000 for rate in design.rates):
        raise InputError(f"power.rates={list(design.rates)}: expected numbers above 0, up to 1,000.")
    settings = identity_of({**vars(design), "rates": list(design.rates), "run": run.digest})
    if not overwrite and (earlier := read_calibration(run.out, run.digest)):
        require_same(earlier.settings, settings, run.out / CALIBRATION)
        log.info("%s holds this simulation already.", run.out / CALIBRATION)
        return
    truths = [twins.with_thetas(run, problem, design) for problem in run.problems]
    random = np.random.default_rng(design.seed)
    templates, rates, classes = twins.plan(run, design, random)
    engine = choose_engine(backend, threads or usable_cores())
    work = run.out / "unfinished" / f"calibration-{run.digest}"
    with locked(run.out / ".calibration.lock", f"Another job is calibrating {run.out}. Let it finish."):
        done = unfinished.take_up(work, settings, overwrite)
        log.info("Simulating %s loci, %s of them without acceleration", f"{len(rates):,}", f"{(rates == 0).sum():,}")
        if done:
            log.info("Carrying on: %s are done already.", f"{len(done):,}")
        # The twins share one random stream, so those that are done are drawn again, but not fitted.
        left = (task for task in twins.tasks(run, truths, templates, rates, random) if task.key not in done)
        done |= _fit(left, len(rates) - len(done), engine, work)

        records = np.full(len(rates), np.nan, _RECORD)
        records[list(done)] = np.frombuffer(b"".join(done.values()), _RECORD)
        fits = Fits(records["log_evidence"], records["accelerated"], records["off_target"], run.sites[templates])
        remove_partials(run.out / CALIBRATION)
        write_calibration(run.out, Calibration(settings, rates, classes, fits))
        for folder in list(work.parent.glob("calibration-*")):  # with those of runs that were overwritten
            unfinished.discard(folder)


def _fit(tasks: Iterator[Task], count: int, engine: Engine, work: Path) -> dict[int, bytes]:
    """Returns what it added to the journal."""
    records = {}
    with JournalWriter(work, "twins") as journal, contextlib.closing(fit_on(engine, tasks)) as results:
        for key, result in sampling_progress(count, results):
            accelerated = result.posterior.origin_count_probability[:, 1:].sum(axis=1)
            record = (result.evidence.log_evidence, accelerated, result.posterior.off_target_probability)
            records[key] = np.array(record, _RECORD).tobytes()
            journal.append(key, records[key])
    return records
