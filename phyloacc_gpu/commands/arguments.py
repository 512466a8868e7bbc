"""The command line as people type it, put into Hydra's grammar, and Hydra's refusals in plain words."""

import re

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.resources import resource_folder

# Hydra would read the locus 1_10 as 110, and refuse a path with a bracket, a comma or an accent.
_TEXTS = re.compile(
    r"out|cache|file|folder|prefix|locus|from_phyloacc|launcher\.(account|partition|qos|setup)"
    r"|input\.(alignment|bed|model|coalescent_tree|gene_trees|reference|markers|species_map|network|start)"
)
_NAMES = re.compile(r"species\.\w+|input\.ids|formats")


def for_hydra(command: str, arguments: list[str], sweeps: bool) -> list[str]:
    """Paths and names are taken to the letter. In a sweep, commas keep Hydra's meaning."""
    known, rest = get_args_parser().parse_known_args(arguments)
    for word in rest:
        if word.startswith("-"):
            raise InputError(f"{word} is not an option. Write key=value, with no dashes. {_where_keys_are(command)}")
    words = [*known.overrides, *rest]
    flags = [argument for argument in arguments if argument not in words]
    return [*(_override(command, word, sweeps) for word in words), *flags]


def _override(command: str, word: str, sweeps: bool) -> str:
    key, equals, value = word.partition("=")
    if not (key and equals) and not word.startswith("~"):
        if word.endswith((".yaml", ".yml")):
            raise InputError(f"{word}: to take options from this file, put --config-name before it.")
        raise InputError(f"'{word}' is not key=value. Put no space around '=', and quote a value that has spaces.")
    if value.startswith("[") and "]" not in value:
        raise InputError(f"{word}: the list is not closed. Leave out its spaces, or quote it: '{key}=[a, b]'.")
    is_swept = sweeps and "," in re.sub(r"\[[^][]*\]", "", value)
    is_in_hydras_grammar = is_swept or value in ("", "null") or value[0] in "'\"" or "\\" in value
    if not is_in_hydras_grammar:
        takes_names = _NAMES.fullmatch(key) or (command, key) == ("export", "loci")
        if takes_names and value.startswith("[") and value.endswith("]"):
            if not re.search("['\"]", value):
                value = f"[{','.join(_quoted(name.strip()) for name in value[1:-1].split(',') if name.strip())}]"
        elif takes_names or _TEXTS.fullmatch(key):
            value = _quoted(value)
    try:
        return OverridesParser.create().parse_overrides([key + equals + value])[0].input_line or ""
    except HydraException as error:
        raise InputError(f"{word} cannot be read. Quote a value that has punctuation: \"{key}='...'\".") from error


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def compose(overrides: list[str]) -> DictConfig:
    with hydra.initialize_config_dir(str(resource_folder("conf")), version_base="1.3"):
        return hydra.compose("primary", overrides, return_hydra_config=True)


def explained(error: HydraException, command: str, arguments: list[str]) -> InputError:
    """Hydra's own advice for an unknown key is to add it with '+', which only leads to another refusal."""
    text = str(error).strip()
    if found := re.match(r"Could not override '(?!hydra)(.+?)'", text):
        from phyloacc_gpu.common.provenance import dotted

        key = found[1]
        launcher = [word for word in arguments if word.startswith("launcher=") and command == "run"]
        config = OmegaConf.to_container(compose(launcher))
        assert isinstance(config, dict)
        if command == "run" and key.startswith("launcher.") and "launcher" not in config:
            return InputError(f"{key} needs a launcher. Add launcher=local, launcher=slurm or launcher=slurm_gpu.")
        keys = dict(dotted({str(name): value for name, value in config.items() if name != "hydra"}))
        close = ", ".join(name for name in keys if name.endswith(f".{key}")) or nearest(key, keys)
        return InputError(
            f"{key} is not an option of this command. The nearest are {close}. {_where_keys_are(command)}"
        )
    if found := re.match(r"Ambiguous value for argument '(.+?)=(.*)'", text):
        key, value = found.groups()
        return InputError(
            f"{key}={value} has commas. For a list, write '{key}=[{value}]'. To run each, add --multirun."
        )
    if isinstance(error, MissingConfigException) and error.options:
        choice = str(error.missing_cfg_file).replace("/", "=", 1)
        return InputError(f"{choice}: expected one of {', '.join(error.options)}.")
    return InputError(text)


def _where_keys_are(command: str) -> str:
    return f"'phyloacc-gpu {command} --help' lists the keys."
