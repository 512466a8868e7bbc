"""Tuples of many arrays, unpacked once for compiled code.

Numba inspects every array of every call while it holds the interpreter's lock. A box passes as one pointer.
"""

from typing import Any

from numba import types
from numba.experimental import structref

from phyloacc_gpu.common.jit import entry_point


@structref.register
class _BoxType(types.StructRef):
    pass


class Box[Contents](structref.StructRefProxy):
    """Only compiled code can open it."""

    contents: Contents


structref.define_proxy(Box, _BoxType, ["contents"])


@entry_point
def boxed(contents: Any) -> Box[Any]:
    """It shares their memory."""
    return Box(contents)
