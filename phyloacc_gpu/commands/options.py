"""Checked access to a command's config."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.provenance import dotted
from phyloacc_gpu.formats.text import read_names, split_names
from phyloacc_gpu.inputs.bounds import Bounds

Record = TypeVar("Record")


class Options:
    """The config under dotted keys. It remembers what was read, so that a misspelt key cannot pass unnoticed."""

    def __init__(self, config: DictConfig) -> None:
        try:
            self.nested = OmegaConf.to_container(config, resolve=True)
        except OmegaConfBaseException as error:
            raise InputError(" ".join(str(error).split())) from error
        self.values = dict(dotted(cast(dict[str, Any], self.nested)))
        self._read: set[str] = set()

    def get(self, key: str) -> Any:
        self._read.add(key)
        if self.values.get(key, "???") == "???":
            raise InputError(f"{key} is not set. Add {key}=... to the command.")
        return self.values[key]

    def refuse_unread(self) -> None:
        for key in sorted(self.values.keys() - self._read):
            raise InputError(f"{key} is not an option of this command. The nearest are {nearest(key, self._read)}.")

    def _refusal(self, key: str, expected: str) -> InputError:
        return InputError(f"{key}={self.values[key]}: expected {expected}.")

    def choice(self, key: str, choices: Sequence[str]) -> str:
        if self.get(key) not in choices:
            raise self._refusal(key, f"one of {', '.join(choices)}")
        return self.get(key)

    def flag(self, key: str) -> bool:
        if not isinstance(self.get(key), bool):
            raise self._refusal(key, "true or false")
        return self.get(key)

    def whole(self, key: str, lowest: int, highest: int) -> int:
        return Bounds(lowest, highest, is_whole=True).checked(key, self.get(key))

    def optional_whole(self, key: str, lowest: int, highest: int) -> int | None:
        return None if self.get(key) is None else self.whole(key, lowest, highest)

    def number(self, key: str, lowest: float = 0, highest: float = math.inf) -> float:
        return Bounds(lowest, highest).checked(key, self.get(key))

    def optional_number(self, key: str, lowest: float = 0, highest: float = math.inf) -> float | None:
        return None if self.get(key) is None else self.number(key, lowest, highest)

    def limited(self, key: str) -> Any:
        """A number whose limits the Python interface shares."""
        from phyloacc_gpu.jobs.limits import LIMITS  # it loads the sampler, which the network commands do not need

        return LIMITS[key].checked(key, self.get(key))

    def record(self, kind: type[Record], group: str) -> Record:
        """A dataclass of such numbers, each from the key GROUP.FIELD."""
        from phyloacc_gpu.jobs.limits import check

        values = {field.name: self.limited(f"{group}.{field.name}") for field in dataclasses.fields(cast(Any, kind))}
        check({f"{group}.{name}": value for name, value in values.items()})
        return kind(**values)

    def path(self, key: str) -> Path:
        if not isinstance(self.get(key), str | int):
            raise self._refusal(key, "a path")
        path = Path(str(self.get(key))).expanduser()
        if key in ("out", "cache", "folder") and path.is_file() and path.suffix != ".h5":  # results.h5 names its run
            raise InputError(f"{key}={path} is a file. Give a folder.")
        return path

    def optional_path(self, key: str) -> Path | None:
        return None if self.get(key) is None else self.path(key)

    def file(self, key: str) -> Path:
        if not self.path(key).is_file():
            raise InputError(f"{key}: {self.path(key)} is not a file. Check the path, which starts from {Path.cwd()}.")
        return self.path(key)

    def file_or_folder(self, key: str) -> Path:
        return self.path(key) if self.path(key).is_dir() else self.file(key)

    def optional_file(self, key: str) -> Path | None:
        return None if self.get(key) is None else self.file(key)

    def names(self, key: str) -> list[str]:
        """A list, one text with commas or semicolons, or a file with a name on each line."""
        value = self.get(key)
        # Unlike Path.is_file, this takes a text that is too long to be a path.
        if isinstance(value, str) and os.path.isfile(os.path.expanduser(value)):  # noqa: PTH111, PTH113
            return read_names(self.path(key))
        if isinstance(value, str) and value.lower().endswith((".txt", ".tsv", ".csv", ".list")):
            return read_names(self.file(key))  # which says that it is missing
        if isinstance(value, list):
            return [text for name in value if (text := str(name).strip())]
        return [] if value is None else split_names(str(value))
