"""The program: `phyloacc-gpu COMMAND key=value ...`. Each command is a Hydra application."""

import argparse
import atexit
import contextlib
import gc
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from phyloacc_gpu import __version__
from phyloacc_gpu.commands.messages import failure, show_log
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.resources import resource_folder


class Command(NamedTuple):
    """`work` takes the `options`, and a text or number that it returns is printed. Both are imported only if needed."""

    purpose: str
    options: str
    work: str


COMMANDS = {
    "run": Command("find rate shifts in every locus", "commands.options:RunCommandOptions", "jobs.run:run"),
    "neutral": Command(
        "fit the neutral model to an alignment", "neutral.options:NeutralOptions", "neutral.job:write_neutral_model"
    ),
    "simulate": Command(
        "draw loci with known truth, as inputs for run",
        "commands.options:SimulateCommandOptions",
        "jobs.simulate:simulate",
    ),
    "summarize": Command(
        "alignment statistics, site concordance factors, and an estimate of a run's cost",
        "commands.options:SummarizeCommandOptions",
        "jobs.summarize:summarize",
    ),
    "theta": Command(
        "estimate population sizes, and the tree in coalescent units",
        "commands.options:ThetaCommandOptions",
        "theta.job:write_thetas",
    ),
    "merge": Command("join the shards of a run", "jobs.options:MergeOptions", "jobs.merge:merge"),
    "report": Command(
        "write the calls and the HTML report of a run", "results.options:ReportOptions", "commands.results:report"
    ),
    "calibrate": Command(
        "simulate a null distribution and a power curve for a finished run",
        "jobs.options:CalibrateOptions",
        "jobs.calibrate:calibrate",
    ),
    "traits": Command(
        "find the loci, genes and gene sets of a finished run that follow traits",
        "traits.options:TraitOptions",
        "commands.results:traits",
    ),
    "plot": Command("draw one locus as a figure", "results.options:PlotOptions", "commands.results:plot"),
    "export": Command(
        "write PhyloAcc's tables, Newick trees or BED calls", "results.options:ExportOptions", "commands.results:export"
    ),
    "network-score": Command(
        "the likelihood of one species network, from bi-allelic markers",
        "networks.options:NetworkScoreOptions",
        "networks.jobs.score:score",
    ),
    "network-search": Command(
        "search for the best species networks", "networks.options:NetworkSearchOptions", "networks.jobs.search:search"
    ),
    "network-simulate": Command(
        "draw bi-allelic markers on a species network",
        "networks.options:NetworkSimulateOptions",
        "networks.jobs.simulate:simulate",
    ),
    "doctor": Command(
        "show the hardware found, and check each backend against the reference",
        "commands.options:DoctorOptions",
        "commands.doctor:doctor",
    ),
}

_PRESETS = ("launcher", "experiment")


def main() -> None:
    atexit.register(gc.freeze)  # Python's last collection of garbage would take a third of a second
    gc.set_threshold(500_000)  # the imports make many objects, and little garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or its idle threads spin, for 0.2 s on every core
    parser = argparse.ArgumentParser(
        prog="phyloacc-gpu",
        usage="%(prog)s COMMAND key=value ...",
        description="commands:\n" + "\n".join(f"  {name:18}{command.purpose}" for name, command in COMMANDS.items()),
        epilog="'phyloacc-gpu COMMAND --help' lists a command's keys.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=__version__)
    first = ["--help"] if sys.argv[1:] in ([], ["help"]) else sys.argv[1:2]
    command = parser.parse_args(["--version"] if "--version" in sys.argv[1:] else first).command
    try:
        with _unwinding_on_sigterm():
            _launch(command, sys.argv[2:])
    except (InputError, OSError) as error:
        sys.exit(failure(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that a scheduler's signal leaves no half-written file and no worker process behind."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _launch(command: str, arguments: list[str]) -> None:
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.utils import env_override
    from hydra.errors import HydraException

    from phyloacc_gpu.commands.arguments import explained, for_hydra
    from phyloacc_gpu.commands.config import store_program
    from phyloacc_gpu.common.options import declared_by

    declaring = _imported(COMMANDS[command].options)
    # Hydra reads --config-path from the package's folder, and lets a user's file replace all our defaults.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-path", "-cp", "--config-dir", "-cd", default=".")
    own, arguments = parser.parse_known_args(arguments)
    folder = Path(own.config_path).absolute()
    users = _users_config(folder / own.config_name) if own.config_name else {}

    has_changes = bool(users) or any("=" in argument for argument in arguments)
    store_program(f"phyloacc-gpu {command}: {COMMANDS[command].purpose}", declaring, has_changes)
    extra_defaults = [entry for entry in users.pop("defaults", []) if entry not in (command, "_self_")]
    extra_defaults += _chosen_presets(users)
    if own.config_path != ".":
        users.setdefault("hydra", {}).setdefault("searchpath", []).append(f"file://{folder}")
    primary = {"defaults": ["program", "_self_", *extra_defaults], **users}
    ConfigStore.instance().store("primary", primary, replace=True)

    def start(arguments: list[str], task: Callable[[Any], None]) -> None:
        sys.argv = [f"phyloacc-gpu {command}", *arguments]
        with env_override({"HYDRA_FULL_ERROR": "1"}):  # or Hydra prints errors itself, most as tracebacks
            hydra.main(str(resource_folder("conf")), "primary")(task)()

    flags = [argument for argument in arguments if argument in ("--multirun", "-m")]
    sweeps = bool(flags) or "hydra.mode=MULTIRUN" in arguments or users.get("hydra", {}).get("mode") == "MULTIRUN"
    arguments = for_hydra(
        command, declared_by(declaring), [argument for argument in arguments if argument not in flags], sweeps
    )
    chooses_preset = any(argument.lstrip("+").startswith(_PRESETS) for argument in arguments)
    only_asks = any(argument.startswith("-") for argument in arguments)
    try:
        if command == "run" and (flags or users or extra_defaults or chooses_preset) and not only_asks:
            from phyloacc_gpu.commands.launch import launch_many

            if launch_many(arguments, bool(flags), start):
                return
        start([*flags, *arguments], lambda config: _call(command, config))
    except HydraException as error:
        raise explained(error, command, arguments) from error


def _imported(name: str) -> Any:
    return pkgutil.resolve_name(f"phyloacc_gpu.{name}")


def _chosen_presets(users: dict[Any, Any]) -> list[dict[str, str]]:
    """In a user's file, `launcher: slurm` chooses a preset as it does on the command line. So does its `name`."""
    chosen = {group: users.pop(group) for group in _PRESETS if isinstance(users.get(group), str)}
    if isinstance(users.get("launcher"), dict) and "name" in users["launcher"]:
        chosen["launcher"] = users["launcher"]["name"]
    return [{f"override {group}": name} for group, name in chosen.items()]


def _users_config(path: Path) -> dict[Any, Any]:
    import yaml
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    from phyloacc_gpu.commands.arguments import for_shell
    from phyloacc_gpu.formats.text import read_text

    path = path if path.suffix in (".yaml", ".yml") else path.with_name(f"{path.name}.yaml")
    try:
        config = OmegaConf.to_container(OmegaConf.create(read_text(path)))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise InputError(f"{path}: expected 'key: value' lines, like those that --cfg job prints.")
    if isinstance(launcher := config.get("launcher"), dict) and isinstance(launcher.get("setup"), str):
        launcher["setup"] = for_shell(launcher["setup"])
    return config


def _call(command: str, config: Any) -> None:
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode
    from tqdm import tqdm

    from phyloacc_gpu.commands.reading import read_options
    from phyloacc_gpu.common.idle import Idle, passing_idle_to

    show_log()
    tqdm.set_lock(threading.RLock())  # its own lock would start another Python, to watch over a semaphore
    is_swept = HydraConfig.get().mode == RunMode.MULTIRUN
    if is_swept and config.get("out") is not None:
        config.out = str(Path(str(config.out), str(HydraConfig.get().job.num)))
    try:
        with passing_idle_to(Idle.warn if is_swept else Idle.refuse):
            options = read_options(_imported(COMMANDS[command].options), config)
            result = _imported(COMMANDS[command].work)(options)
        if isinstance(result, str | float):
            print(result)
    except (InputError, OSError) as error:
        sys.exit(failure(error))  # after any other exception, Hydra goes on with a sweep
