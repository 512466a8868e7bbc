"""All that follows from an option's one line."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

from phyloacc_gpu.commands.main import COMMANDS
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import from_keywords, from_values, option
from phyloacc_gpu.common.provenance import differences, identity_of


@dataclass(frozen=True)
class Example:
    error: float | None = option(1.0, "of the mean", (0, 2), key="mean.error")
    jobs: int = option(1, "at once", (1, 8), decides=False)


def test_a_declaration_gives_the_key_the_limits_and_the_identity():
    assert from_values(Example, {"mean.error": None}) == from_keywords(Example, error=None, jobs=None) == Example(None)
    assert identity_of(Example(jobs=3), "networks").keys() == {"method", "mean.error"}
    with pytest.raises(InputError, match=r"mean\.error=3: expected a number from 0 to 2"):
        from_keywords(Example, error=3)
    with pytest.raises(InputError, match="jobs=None: expected a whole number"):
        from_values(Example, {"jobs": None})


def test_an_option_that_one_side_lacks_is_a_difference():
    assert differences({"a": 1, "b": None}, {"a": 1, "c": None}) == ["b", "c"]


def test_no_commands_help_needs_the_compiler():
    script = """
import contextlib, sys
from phyloacc_gpu.commands.main import COMMANDS, main
for command in COMMANDS:
    sys.argv = ["phyloacc-gpu", command, "--help"]
    with contextlib.suppress(SystemExit):
        main()
assert not {"numba", "scipy.special", "h5py"} & sys.modules.keys()
"""
    text = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert text.count("Set any key below") == len(COMMANDS)
    assert "a factor on every theta" in text
