"""Named tuples of arrays, however nested, treated as one array."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray


def mapped[Arrays: tuple[Any, ...]](function: Callable[[NDArray[Any]], NDArray[Any]], arrays: Arrays) -> Arrays:
    return type(arrays)(*(mapped(function, each) if isinstance(each, tuple) else function(each) for each in arrays))


def rows_of[Arrays: tuple[Any, ...]](arrays: Arrays, rows: int | slice | NDArray[Any]) -> Arrays:
    return mapped(lambda array: array[rows], arrays)
