"""The folders of an export: each is made once, and replaced only when asked."""

import contextlib
import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked, remove_partials, require_absent, write_text

log = logging.getLogger(__name__)

Stamp = dict[str, Any]
"""All that decides a folder's files."""

_RECORD = ".made_from.json"


@contextlib.contextmanager
def making_folders(root: Path, stamps: dict[str, Stamp], overwrite: bool) -> Iterator[dict[str, Path]]:
    """Gives an empty draft of each folder that is not up to date, by name, and moves its files into place at the end.

    A folder's record says what its files were made from. Files that it does not list are the user's, and stay.
    """
    with locked(root / ".export.lock", f"Another job is exporting to {root}. Let it finish."):
        wanted = [name for name, stamp in stamps.items() if overwrite or not _is_up_to_date(root / name, stamp)]
        drafts = {name: root / f".{name}.partial" for name in wanted}
        try:
            for draft in drafts.values():
                shutil.rmtree(draft, ignore_errors=True)  # a killed export may have left gigabytes
                draft.mkdir()
            yield drafts
            for name, draft in drafts.items():
                _move_in(draft, root / name, stamps[name], overwrite)
        finally:
            for name in stamps:
                shutil.rmtree(root / f".{name}.partial", ignore_errors=True)
    for name in stamps:
        log.info("Wrote %s" if name in wanted else "%s is up to date.", root / name)


def _is_up_to_date(folder: Path, stamp: Stamp) -> bool:
    if not (record := _read_record(folder)):
        return False
    if keys := sorted(key for key, value in stamp.items() if record["made_from"].get(key) != value):
        raise InputError(f"{folder} differs in its {', '.join(keys)}. Choose another folder, or set overwrite=true.")
    return all((folder / name).exists() for name in record["files"])


def _move_in(draft: Path, folder: Path, stamp: Stamp, overwrite: bool) -> None:
    """The old files go before the record changes, so that after a kill they cannot pass for the new ones."""
    names, old = sorted(path.name for path in draft.iterdir()), _read_record(folder).get("files", [])
    if not overwrite:
        require_absent(*(folder / name for name in names if name not in old))
    for name in (*old, *names):
        (folder / Path(name).name).unlink(missing_ok=True)
    remove_partials(folder / _RECORD)
    write_text(folder / _RECORD, json.dumps({"made_from": stamp, "files": names}))
    for name in names:
        (draft / name).replace(folder / name)


def _read_record(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
