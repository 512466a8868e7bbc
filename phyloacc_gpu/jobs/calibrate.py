"""A null distribution and a power curve, from twins of a run's loci. Called again, it carries on where it stopped."""

import contextlib
import logging
from collections.abc import Iterator

import numpy as np

from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.common.messages import sampling_progress
from phyloacc_gpu.common.outputs import refuse
from phyloacc_gpu.common.provenance import Identity, identity_of
from phyloacc_gpu.common.unfinished import ANY_DIGEST, UNFINISHED, UnfinishedWork
from phyloacc_gpu.drivers.backends import Engine, choose_engine, fit_on, forecast
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.jobs import twins
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.jobs.options import CalibrateOptions
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.calibration import (
    CALIBRATION,
    Calibration,
    calibration_outputs,
    read_calibration,
    write_calibration,
)
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.discovery import Evidence, relative_to_m0
from phyloacc_gpu.results.outputs import CALIBRATION_TABLES, REPORT_FILES, report_outputs, saved_cutoffs, write_outputs
from phyloacc_gpu.results.reader import StoredRun

log = logging.getLogger(__name__)

_RECORD = np.dtype(
    [("twin", "<i8"), *((name, "<f8", len(MODEL_NAMES)) for name in ("log_evidence", "accelerated", "off_target"))]
)
"""An entry of the journal holds many."""


def calibrate(options: CalibrateOptions, cutoffs: Cutoffs | None = None) -> None:
    """The tables and the report are then made again. Without `cutoffs`, they keep their own."""
    with StoredRun(options.out) as run:
        identity = {**identity_of(options, "rate shifts"), "run": run.digest}
        outputs, cutoffs = calibration_outputs(run.out, options), cutoffs or saved_cutoffs(run)
        is_stored = read_calibration(run.out, run.digest) is not None
        if is_stored and not options.overwrite and outputs.holds(identity, options.overwrite):
            log.info("%s holds this simulation already.", run.out / CALIBRATION)
        else:
            tables = dict.fromkeys((*REPORT_FILES, *CALIBRATION_TABLES))
            refuse(outputs.obstacles({CALIBRATION: None}) + report_outputs(run.out, options).obstacles(tables))
            with outputs.writing(identity, overwrite=True) as drafts:
                write_calibration(drafts, _simulate(run, options, identity))
            for folder in list(run.out.glob(f"{UNFINISHED}/calibration-{ANY_DIGEST}")):  # also of earlier runs
                UnfinishedWork(run.out, folder.name).discard()
    with RunFolder(run.out).locked():
        write_outputs(options.out, cutoffs)


def _simulate(run: StoredRun, options: CalibrateOptions, identity: Identity) -> Calibration:
    truths = [twins.with_thetas(run, problem, options) for problem in run.problems]
    random = np.random.default_rng(options.seed)
    templates, rates, classes = twins.plan(run, options, random)
    cpu_seconds = forecast(len(rates), run.problems)
    engine = choose_engine(options.backend, options.threads or usable_cores(), cpu_seconds=cpu_seconds)
    done, journal = UnfinishedWork(run.out, f"calibration-{run.digest}").take_up(identity, options.overwrite)
    is_left = np.ones(len(rates), bool)
    is_left[np.frombuffer(b"".join(done.values()), _RECORD)["twin"]] = False
    with journal:
        log.info("Simulating %s loci, %s of them without acceleration", f"{len(rates):,}", f"{(rates == 0).sum():,}")
        if done:
            log.info("Carrying on: %s are done already.", f"{(~is_left).sum():,}")
        done |= _fit(twins.tasks(run, truths, templates, rates, random, is_left), int(is_left.sum()), engine, journal)

    fitted, records = np.frombuffer(b"".join(done.values()), _RECORD), np.zeros(len(rates), _RECORD)
    records[:] = (0, np.nan, np.nan, np.nan)
    records[fitted["twin"]] = fitted
    fits = Evidence(records["log_evidence"], records["accelerated"], records["off_target"], run.sites[templates])
    return Calibration(identity, rates, classes, fits)


def _fit(tasks: Iterator[Task], count: int, engine: Engine, journal: JournalWriter) -> dict[int, bytes]:
    """Returns what it added to the journal."""
    entries = {}
    with contextlib.closing(fit_on(engine, tasks)) as results, sampling_progress(count) as progress:
        for keys, fits in results:
            records = np.empty(len(keys), _RECORD)
            records["twin"], records["log_evidence"] = keys, relative_to_m0(fits.log_bf)
            records["accelerated"] = fits.origin_count_probability[:, :, 1:].sum(axis=2)
            records["off_target"] = fits.off_target_probability
            entries[first := int(keys[0])] = records.tobytes()
            journal.append(first, entries[first])
            progress.update(len(keys))
    return entries
