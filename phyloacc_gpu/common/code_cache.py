"""Compiled code on disk, in files named by all that decides their content.

Numba's own cache misses edits to a callee in another file. It also numbers its files through an index, so two jobs that
compile at once, for different processors, can be given each other's code.

Each file starts with a checksum of the rest, since damaged machine code would crash the process that loads it.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from phyloacc_gpu.common.files import replacing

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A module's source, and the modules of ours that it imports."""
    text = path.read_text(encoding="utf-8")
    statements = re.findall(r"^from (phyloacc_gpu[\w.]*) import (\([^)]*\)|.*)", text, re.MULTILINE)
    folders = [(_ROOT / package.replace(".", "/"), names) for package, names in statements]
    modules = [
        module.with_suffix(".py")
        for folder, names in folders
        for module in ([folder / name for name in re.findall(r"\w+", names)] if folder.is_dir() else [folder])
    ]
    return text, [module for module in modules if module.is_file()]


def _sources(path: Path) -> list[str]:
    found, waiting = set(), [path]
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _read(module)[1]
    return sorted(_read(module)[0] for module in found)


class CachedCode:
    """The files of one function. Its source is read at once, since it may be edited before the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._sources = function.__name__, _sources(Path(function.__code__.co_filename))
        self._versions = function.__module__, function.__qualname__, numba.__version__, sys.version

    def _path(self, variant: object) -> Path:
        digest = hashlib.sha256(repr((self._sources, self._versions, variant)).encode()).hexdigest()
        folder = numba.config.CACHE_DIR or platformdirs.user_cache_dir("phyloacc-gpu")
        return Path(folder) / f"{self._name}-{digest[:32]}"

    def load(self, variant: object) -> bytes | None:
        path = self._path(variant)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(code).digest():
            log.warning("%s is damaged, so it is compiled again.", path)
            return None
        return code

    def save(self, variant: object, code: bytes) -> None:
        """Without a writable folder, every start compiles."""
        with contextlib.suppress(OSError), replacing(self._path(variant)) as partial:
            partial.write_bytes(hashlib.sha256(code).digest() + code)


class DispatcherCache(caching.NullCache):
    """What a Numba dispatcher asks before it compiles."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._code = CachedCode(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loaded code needs of `context.refresh`, which takes a tenth of a second
        code = self._code.load((signature, context.codegen().magic_tuple()))
        return code and compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # those are addresses in this process
            self._code.save((signature, result.codegen.magic_tuple()), serialize.dumps(result._reduce()))
