"""A `run` that is many jobs: the shards of each run of a sweep, handed to one of Hydra's launchers."""

import dataclasses
import functools
import itertools
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict
from submitit.core.utils import FailedJobError, UncompletedJobError

from phyloacc_gpu.commands.arguments import compose
from phyloacc_gpu.commands.messages import failure, show_log
from phyloacc_gpu.commands.options import RunCommandOptions
from phyloacc_gpu.commands.reading import read_options
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.common.idle import Idle, passing_idle_to
from phyloacc_gpu.common.options import values_of
from phyloacc_gpu.common.outputs import refuse
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.jobs.options import RunOptions
from phyloacc_gpu.jobs.run import identity_of_run, obstacles_to, run
from phyloacc_gpu.jobs.sweep import Sweep

log = logging.getLogger(__name__)

Start = Callable[[list[str], Callable[[Any], None]], None]
"""Runs Hydra on a command line, with the function that each job calls."""

_NOT_SWEPT = ("out", "shards", "cache", "launcher", "experiment")


def launch_many(arguments: list[str], is_multirun: bool, start: Start) -> bool:
    """Returns False, having done nothing, if the command is one plain job."""
    show_log()
    try:
        given = OverridesParser.create().parse_overrides(arguments)
        config = compose([override.input_line or "" for override in given if not override.is_sweep_override()])
        presets = config.hydra.sweeper.get("params") or {}
        if not (is_multirun or presets or "launcher" in config or config.hydra.mode == RunMode.MULTIRUN):
            return False
        overrides = OverridesParser.create().parse_overrides([f"{key}={value}" for key, value in presets.items()])
        _launch({override.get_key_element(): override for override in (*overrides, *given)}, config, start)
    except (FailedJobError, UncompletedJobError) as error:
        raise InputError(str(error).strip()) from error
    return True


def _launch(overrides: dict[str, Override], config: DictConfig, start: Start) -> None:
    swept = [key for key, override in overrides.items() if override.is_sweep_override() and key != "shard"]
    for key in swept:
        if key.lstrip("+").split(".")[0] in _NOT_SWEPT:
            raise InputError(f"{key} cannot be swept. Give it one value.")
    arguments = [override.input_line or "" for override in overrides.values()]
    lines = BasicSweeper.split_arguments(list(overrides.values()), None)[0]
    choices = [
        {key: value for key, _, value in (part.partition("=") for part in line) if key in swept} for line in lines
    ]
    # A mistake shows now, and not after hours in a queue.
    jobs = _options_of_each(lines)
    launcher = config.launcher.name if "launcher" in config else ""
    if launcher.startswith("slurm") and not shutil.which("sbatch"):
        raise InputError(f"launcher={launcher}: found no sbatch. Start on a login node, or use launcher=local.")
    first = jobs[0]
    sweep = Sweep(first.out) if swept else None
    cache = first.cache or (sweep.cache if sweep else None)

    def placed_in(folders: list[Path]) -> list[RunOptions]:
        return [dataclasses.replace(job, out=folder, cache=cache) for job, folder in zip(jobs, folders, strict=True)]

    runs = placed_in(sweep.folders(choices) if sweep else [first.out] * len(jobs))
    unfinished = [found for options in runs if (found := _obstacles(options)) is not None]
    refuse([*(sweep.obstacles() if sweep and unfinished else ()), *dict.fromkeys(itertools.chain(*unfinished))])
    runs = placed_in(sweep.plan(choices)) if sweep else runs
    folders = [options.out for options in runs]

    if all([_reserve(options) for options in runs]):  # noqa: C419 (each must be reserved)
        for options in runs:
            run(options)
    else:
        if first.shard is None and first.shards > 1:
            shards = sorted({shard for folder in folders for shard in RunFolder(folder).shards_left(first.shards)})
            # As the last key it varies fastest, so the jobs of one run are neighbours.
            arguments = [line for line in arguments if not line.startswith("shard=")]
            arguments.append(f"shard={','.join(map(str, shards))}")
            folders = [folder for folder in folders for _ in shards]
        arguments += _for_launcher(launcher, config, first, len(folders))
        parent = os.getpid() if launcher == "local" else None

        def task(config: DictConfig) -> None:
            if parent and parent != os.getpid():
                _end_with(parent)
            _work(config, folders, cache, sweep)

        start(["--multirun", *arguments], task)
        log.info("All jobs are done. See %s", first.out)
    if sweep:
        sweep.compare()


def _options_of_each(lines: list[list[str]]) -> list[RunOptions]:
    """An option's value is refused only if it serves none of them."""
    jobs, idle = [], list[list[Idle]]()
    for line in lines:
        idle.append([])
        with passing_idle_to(idle[-1].append):
            jobs.append(_options_of(line))
    serving = [
        {key: value for key, value in values_of(job).items() if key not in {one.key for one in own}}
        for job, own in zip(jobs, idle, strict=True)
    ]
    for found in itertools.chain(*idle):
        if not any((found.key, found.value) in values.items() for values in serving):
            found.refuse()
    return jobs


def _options_of(overrides: list[str]) -> RunOptions:
    config = compose([*overrides, "hydra.mode=MULTIRUN"])
    HydraConfig.instance().set_config(config)
    with open_dict(task := config.copy()):
        del task["hydra"]
    return read_options(RunCommandOptions, task)


def _obstacles(options: RunOptions) -> list[str] | None:
    """None if the run is finished. Where there are no results, the alignment is not read on this machine."""
    folder = RunFolder(options.out)
    identity = identity_of_run(options) if folder.results.exists() else None
    with folder.at_rest():
        return None if identity and folder.holds(identity, options) else obstacles_to(options)


def _reserve(options: RunOptions) -> bool:
    """Returns whether the run is finished. One that is to be overwritten stops counting as finished at once."""
    folder = RunFolder(options.out)
    if not folder.results.exists() and not folder.work():
        return False
    identity = identity_of_run(options)
    with folder.locked():
        if not (is_finished := folder.holds(identity, options)):
            folder.begin(identity, options.shards)
    return is_finished


def _for_launcher(name: str, config: DictConfig, options: RunOptions, count: int) -> list[str]:
    """Processes on this machine share its cores."""
    if name == "local":
        at_once = min(config.launcher.jobs or usable_cores(), count)
        threads = [] if options.threads else [f"threads={max(1, usable_cores() // at_once)}"]
        return [f"launcher.jobs={at_once}", *threads]
    if name:
        log.info(
            "Submitting an array of %d, with logs in %s. It will finish and merge even if this command is stopped.",
            count,
            options.out / "slurm",
        )
    return []


@functools.cache
def _end_with(parent: int) -> None:
    """Workers that outlived a kill -9 would hold their shards against the repeated command."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _work(config: DictConfig, folders: list[Path], cache: Path | None, sweep: Sweep | None) -> None:
    """One job, wherever the launcher put it. Hydra lets the others go on after an error, and raises it at the end."""
    show_log()
    config.out = str(folders[HydraConfig.get().job.num])
    try:
        with passing_idle_to(Idle.warn if sweep else Idle.refuse):
            run(dataclasses.replace(read_options(RunCommandOptions, config), cache=cache))
        if sweep:
            sweep.compare()
    except (InputError, OSError) as error:
        print(failure(error), file=sys.stderr)
        raise
