"""Runs that differ in some settings, each in a numbered folder, and the tables that compare them."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.files import replacing
from phyloacc_gpu.common.record import write_record
from phyloacc_gpu.formats.table import write_table
from phyloacc_gpu.jobs.comparison import write_comparison
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.model.hypotheses import MODEL_NAMES

log = logging.getLogger(__name__)

Choice = dict[str, str]
"""The value of each swept key in one run, as on a command line."""


class Sweep:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.record, self._folder = out / "sweep.json", RunFolder(out)
        self.cache = self._folder.cache
        self._comparison, self._summary = out / "comparison.tsv", out / "sweep.tsv"

    def plan(self, choices: Sequence[Choice]) -> list[Path]:
        """The folder of each choice. A choice keeps its folder when the sweep is widened or reordered."""
        with self._folder.locked():
            before = self._read() if self.record.exists() else {"runs": []}
            runs = list(before["runs"])
            for choice in choices:
                if choice not in runs:
                    runs.append(choice)
            numbers = [runs.index(choice) for choice in choices]
            if (record := {"runs": runs, "compared": sorted(set(numbers))}) != before:
                write_record(self.record, record)
        return [self.out / str(number) for number in numbers]

    def runs(self) -> dict[Path, Choice]:
        """Those of the latest plan."""
        record = self._read()
        return {self.out / str(number): record["runs"][number] for number in record["compared"]}

    def _read(self) -> dict[str, Any]:
        return dict(json.loads(self.record.read_bytes()))

    def compare(self) -> None:
        """Write the tables, if all runs are finished and the tables are not up to date."""
        with self._folder.locked():
            runs = self.runs()
            tables = [folder / "loci.tsv" for folder in runs]
            if not all(RunFolder(table.parent).is_finished() and table.exists() for table in tables):
                return
            self._folder.remove_cache()
            changed = max(path.stat().st_mtime_ns for path in (self.record, *tables))
            if all(path.exists() and path.stat().st_mtime_ns >= changed for path in (self._comparison, self._summary)):
                return
            self._write_tables(runs)
        log.info("Wrote %s and %s", self._comparison, self._summary)

    def _write_tables(self, runs: dict[Path, Choice]) -> None:
        with replacing(self._comparison) as partial:
            totals = write_comparison(partial, {folder.name: folder / "loci.tsv" for folder in runs})
        rows: list[dict[str, Any]] = [
            {"run": folder.name, **choice, "loci": calls.total()}
            | {f"loci_{model.lower()}": calls[model] for model in MODEL_NAMES}
            for (folder, choice), calls in zip(runs.items(), totals, strict=True)
        ]
        with replacing(self._summary) as partial:
            write_table(partial, rows)
