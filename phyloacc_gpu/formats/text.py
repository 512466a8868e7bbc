"""Reading text files, plain or compressed."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, TextIO

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from phyloacc_gpu.common.errors import InputError

COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst")
MAX_TEXT = 100_000_000
"""The most characters in a file that is read whole: a model, a tree or a list of names."""
MAX_MATRIX_TEXT, _PIECE = 10**9, 10**6
MAX_DIGITS = 15
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
"""The empty block that ends a bgzip file (the SAM specification, section 4.1.2)."""

_BGZF_FIELD = slice(12, 16)

Texts = NDArray[Any]


def compact(texts: Iterable[str]) -> Texts:
    """A fifth of the memory of a list, for a genome's names."""
    return np.fromiter(texts, np.dtypes.StringDType())


def open_text(path: Path) -> contextlib.AbstractContextManager[TextIO]:
    """Every kind of line end reads as a newline."""
    return _opened(path, "rt")


def open_bytes(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    return _opened(path, "rb")


@contextlib.contextmanager
def _opened(path: Path, mode: Literal["rt", "rb"]) -> Iterator[Any]:
    """The body should only read, since its errors blame the file."""
    try:
        _require_end_of_bgzip(path)
        with xopen(path, mode, encoding="utf-8-sig", threads=0) as file:
            yield file
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as plain UTF-8.") from error
    except Exception as error:  # each decompressor has an exception class of its own
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole.") from error


def _require_end_of_bgzip(path: Path) -> None:
    """Its blocks are whole gzip files, so a copy that stopped between two of them decompresses without an error."""
    with path.open("rb") as file:
        start = file.read(len(_BGZF_END))
        if start[:4] == _BGZF_END[:4] and start[_BGZF_FIELD] == _BGZF_END[_BGZF_FIELD]:
            file.seek(-len(start), os.SEEK_END)
            if file.read() != _BGZF_END:
                raise InputError(f"{path}: this bgzip file is cut off, since its end marker is missing. Copy it again.")


def with_plain_spaces(text: str) -> str:
    """Names that were pasted from a web page or a spreadsheet bring spaces that look like others, or like nothing."""
    return text if text.isascii() else text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")


def read_text(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(MAX_TEXT + 1)
    if len(text) > MAX_TEXT:
        raise InputError(f"{path}: has over {MAX_TEXT:,} characters, too many for its use. Check the path.")
    return with_plain_spaces(text)


def read_matrix_text(path: Path) -> str:
    """PHYLIP and NEXUS may be interleaved, so they are read whole."""
    with open_text(path) as file:
        pieces = list(itertools.islice(iter(lambda: file.read(_PIECE), ""), MAX_MATRIX_TEXT // _PIECE + 1))
    if sum(map(len, pieces)) > MAX_MATRIX_TEXT:
        raise InputError(f"{path}: has over {MAX_MATRIX_TEXT:,} characters. Convert it to FASTA, which has no limit.")
    return with_plain_spaces("".join(pieces))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is neither blank nor a comment."""
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if (text := with_plain_spaces(line).strip()) and not text.startswith("#"):
                yield number, text


def plain_name(path: Path) -> Path:
    """The path without a suffix of compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def is_position(text: str) -> bool:
    """R's 1e+05 or 1.2e+07 and pandas' 120.0 have lost no digit. A spreadsheet's 1.2E+07 may have lost some."""
    if text.removesuffix(".0").isdecimal():
        return len(text) <= MAX_DIGITS
    return bool(re.fullmatch(r"\d(\.\d+)?e\+0\d", text)) and float(text).is_integer()


def split_names(text: str) -> list[str]:
    return [name for part in re.split("[,;]", with_plain_spaces(text)) if (name := part.strip())]


def read_names(path: Path) -> list[str]:
    names = [name for _, line in read_lines(path) for name in split_names(line)]
    if not names:
        raise InputError(f"{path}: found no names. Put one on each line.")
    return names


@dataclass(frozen=True)
class Files:
    """Some of a folder's files. A genome's would take hundreds of megabytes as a list of paths."""

    folder: Path
    names: Texts

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Path]:
        return map(self.folder.joinpath, self.names)


def files_in(folder: Path, suffixes: Sequence[str]) -> Files:
    """In natural order (L2 before L10), whether compressed or not. A folder with none gives its subfolders'.

    Hidden files and folders are left out.
    """
    pattern = re.compile(rf".*({_either(suffixes)})({_either(COMPRESSED)})?", re.IGNORECASE)
    names: list[str] = []
    seen: set[Path] = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        if (place := Path(parent).resolve()) in seen:  # links may lead in a circle
            subfolders.clear()
            continue
        seen.add(place)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += sorted(prefix + name for name in files if not name.startswith(".") and pattern.fullmatch(name))
        if names and not prefix:
            break
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    try:
        return Files(folder, compact(names))
    except UnicodeEncodeError as error:
        raise InputError(f"{folder}: the name {error.object!a} is not UTF-8. Rename the file.") from error


def _either(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts))
