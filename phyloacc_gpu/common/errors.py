"""The one error that users see without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A fault that the user can mend. The message names the place and the remedy."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known names most like `name`, ready for a message."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0)
    return ", ".join(by_lower_case[match] for match in matches)
