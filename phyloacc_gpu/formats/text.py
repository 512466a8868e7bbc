"""Reading text files, plain or compressed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from xopen import xopen

from phyloacc_gpu.errors import InputError

COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst")
MAX_TEXT = 100_000_000
"""The most characters in a file that is read whole: a model, a tree or a list of names."""


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Every kind of line end reads as a newline. The body should only read, since its errors blame the file."""
    try:
        with xopen(path, encoding="utf-8-sig", threads=0) as file:
            yield file
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as plain UTF-8.") from error
    except Exception as error:  # each decompressor has an exception class of its own
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole.") from error


def read_text(path: Path) -> str:
    with open_text(path) as file:
        text = file.read(MAX_TEXT + 1)
    if len(text) > MAX_TEXT:
        raise InputError(f"{path}: has over {MAX_TEXT:,} characters, too many for its use. Check the path.")
    return text


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is neither blank nor a comment."""
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if (text := line.strip()) and not text.startswith("#"):
                yield number, text


def plain_name(path: Path) -> Path:
    """The path without a suffix of compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def read_names(path: Path) -> list[str]:
    """A name on each line."""
    names = [line for _, line in read_lines(path)]
    if not names:
        raise InputError(f"{path}: found no names. Put one on each line.")
    return names
