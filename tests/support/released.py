"""What release 0.1.0 wrote. tests/data/README.md says how."""

import shutil
from pathlib import Path

import h5py

RELEASED = Path(__file__).parents[1] / "data" / "0.1.0"


def copy_of_released(name, tmp_path):
    return shutil.copytree(RELEASED / name, tmp_path / name)


def attributes(path):
    with h5py.File(path) as file:
        return dict(file.attrs)
