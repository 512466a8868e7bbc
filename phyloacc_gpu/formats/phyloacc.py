"""PhyloAcc's settings: the parameter file of its binaries, and the YAML file of its interface."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import read_text


class Setting(NamedTuple):
    text: str
    line: int


def read_settings(path: Path) -> dict[str, Setting]:
    """The binaries' keys are in upper case, and the interface's in lower. A key without a value is left out."""
    text = read_text(path)
    lines = [(number, re.sub(r"(^|\s)#.*", "", line).strip()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line]
    if any(re.match(r"[a-z_]+\s*:", line) for _, line in lines):
        settings = _from_yaml(path, text)
        if options := settings.pop("phyloacc_opts", None):
            settings |= _from_lines(path, [(options.line, option) for option in options.text.split(";")])
        return settings
    return _from_lines(path, lines)


def _from_lines(path: Path, lines: list[tuple[int, str]]) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for number, line in lines:
        key, text = [*re.split(r"\s*[=:]\s*|\s+", line.strip(), maxsplit=1), ""][:2]
        _add(settings, path, key.upper(), Setting(text.strip("\"'"), number))
    return settings


def _from_yaml(path: Path, text: str) -> dict[str, Setting]:
    try:
        document = yaml.compose(text)  # nodes keep their lines, and a species called "no" stays text
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path}: expected 'key: value' lines.")
    settings: dict[str, Setting] = {}
    for key, value in document.value:
        items, line = value.value if isinstance(value, yaml.SequenceNode) else [value], key.start_mark.line + 1
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *items)):
            raise InputError(
                f"{path}, line {line}: PhyloAcc's keys take one value or a list, and are not nested. "
                "For a file of this program's own keys, use --config-name."
            )
        texts = [item.value for item in items if not item.tag.endswith(":null")]
        _add(settings, path, key.value.lower(), Setting(";".join(texts), line))
    return settings


def _add(settings: dict[str, Setting], path: Path, key: str, setting: Setting) -> None:
    if not setting.text:
        return
    if (earlier := settings.setdefault(key, setting)).text != setting.text:
        raise InputError(f"{path}, line {setting.line}: {key} has another value on line {earlier.line}. Keep one.")
