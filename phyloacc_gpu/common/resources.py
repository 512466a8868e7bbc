"""Folders that stand at the top of a checkout, and inside the package once it is installed."""

from pathlib import Path


def resource_folder(name: str) -> Path:
    installed = Path(__file__).parents[1] / name
    return installed if installed.is_dir() else installed.parent.parent / name
