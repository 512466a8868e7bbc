"""From the journals of all shards to results.h5, and to all that is written from it."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.journal import entries, entry_at
from phyloacc_gpu.common.outputs import refuse
from phyloacc_gpu.jobs.folder import RunFolder, Work, texts_of
from phyloacc_gpu.jobs.options import MergeOptions
from phyloacc_gpu.jobs.shards import as_ranges, shard_of_each
from phyloacc_gpu.jobs.sweep import Sweep
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.outputs import write_outputs
from phyloacc_gpu.results.reader import RESULTS, StoredRun
from phyloacc_gpu.results.store import fill, indices_in, open_results, read_attribute

log = logging.getLogger(__name__)

DEVICE = -1
"""The key of a journal's record that names the hardware. All others hold loci."""


def merge(options: MergeOptions) -> Path:
    """Join the shards of the run in `out`, or those of every run of the sweep there. Returns `out`."""
    out = options.out
    folder, sweep = RunFolder(out), Sweep(out)
    if folder.results.exists() or folder.work():
        finish(folder, None, usable_cores())
    elif sweep.runs():
        faults = []
        for run in sweep.runs():
            try:
                merge(MergeOptions(out=run))
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))
        sweep.compare()
    else:
        raise InputError(f"{out}: no run has started here. Give the out of the 'phyloacc-gpu run' command.")
    return out


def finish(folder: RunFolder, cutoffs: Cutoffs | None, threads: int) -> None:
    """Every step can be repeated, so a job that is killed here is finished by the next."""
    with folder.locked():
        if work := folder.work():
            _write_results(folder, work, threads)
        with open_results(folder.results) as file:
            identity, texts, config = read_attribute(file, "identity"), texts_of(file), read_attribute(file, "config")
        if not folder.outputs.is_whole(texts):
            with folder.outputs.writing(identity, overwrite=False, adding=True) as drafts:
                _write_texts(texts, drafts)
        folder.end(keeps_cache=Path(config.get("cache") or ".").resolve() == folder.cache.resolve())
        write_outputs(folder.out, cutoffs, threads=threads)


def _write_texts(texts: dict[str, bytes], drafts: Path) -> None:
    for name, text in texts.items():
        (drafts / name).write_bytes(text)


def _write_results(folder: RunFolder, work: Work, threads: int) -> None:
    if not work.has_outline():
        raise InputError(f"{folder.out}: no shard has begun to sample. Repeat the 'phyloacc-gpu run' command.")
    lengths, journals = np.load(work.lengths), work.journals()
    journal_of, offsets, devices = np.full(len(lengths), -1, np.int32), np.zeros(len(lengths), np.int64), set()
    for number, journal in enumerate(journals):
        device = ""
        for key, offset, payload in entries(journal):
            if key == DEVICE:
                device = payload.decode()
            else:
                own = indices_in(payload)
                journal_of[own], offsets[own] = number, offset
                devices.add(device)
    if (is_missing := journal_of < 0).any():
        shards = folder.shards()
        missing = np.unique(shard_of_each(lengths, shards)[is_missing])
        raise InputError(
            f"{folder.out}: shard {as_ranges(missing)} of {shards} is missing or unfinished, so "
            f"{np.count_nonzero(is_missing):,} of {len(lengths):,} loci have no result. If no job is still at it, "
            f"repeat the 'phyloacc-gpu run' command with shards={shards} and shard={missing[0]}"
            f"{', and for each of the others' if len(missing) > 1 else ''}."
        )

    def records_of(part: slice) -> Iterator[bytes]:
        for number in np.unique(journal_of[part]):
            with journals[number].open("rb") as file:
                for offset in np.unique(offsets[part][journal_of[part] == number]).tolist():
                    if (entry := entry_at(file, offset)) is None:
                        raise InputError(f"{journals[number]} changed while it was read. Repeat the command.")
                    yield entry.payload

    with open_results(work.outline) as file:
        identity, texts = read_attribute(file, "identity"), texts_of(file)
    refuse(folder.obstacles(texts))
    with folder.outputs.writing(identity, overwrite=True) as drafts:
        _write_texts(texts, drafts)
        shutil.copyfile(work.outline, drafts / RESULTS)
        fill(drafts / RESULTS, lengths, records_of, {"device": ", ".join(sorted(devices))}, threads)
    with StoredRun(folder.results) as run:
        statuses = Counter(status for part in run.blocks() for status in run.column("status", part)).most_common()
        if run.attribute("config")["input"]["mask"]:
            loci, _, bases = run.mask_totals
            log.info("Masked %s bases in %s loci, as misaligned or inverted", f"{bases.sum():,}", f"{loci:,}")
    log.info("Loci by status: %s", ", ".join(f"{count:,} {status}" for status, count in statuses))
    log.info("Wrote %s", folder.results)
