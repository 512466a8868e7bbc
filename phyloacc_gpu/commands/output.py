"""What tells whether an output folder holds a command's results already."""

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.common.provenance import Identity, identity_of

_WITHOUT_EFFECT = ("out", "overwrite", "threads", "backend")


def identity(options: Options) -> Identity:
    """All of a command's options that decide its results. Each `input` key that names a file stands for its content."""
    values = {key: value for key, value in options.values.items() if key not in _WITHOUT_EFFECT}
    for key, value in values.items():
        if key.startswith("input.") and isinstance(value, str | int) and options.path(key).is_file():
            values[key] = options.path(key)
    return identity_of(values)
