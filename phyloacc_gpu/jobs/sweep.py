"""Runs that differ in some options, each in a numbered folder, and the tables that compare them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.outputs import Outputs, Written, read_record, vouching, write_record
from phyloacc_gpu.formats.table import write_table
from phyloacc_gpu.jobs.comparison import write_comparison
from phyloacc_gpu.jobs.folder import RunFolder
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.outputs import report_outputs

log = logging.getLogger(__name__)

Choice = dict[str, str]
"""The value of each swept key in one run, as on a command line."""


_RECORD, _COMPARISON, _SUMMARY = "sweep.json", "comparison.tsv", "sweep.tsv"
_HEADERS = {_COMPARISON: b"locus\truns_m0\t", _SUMMARY: b"run\t"}


class Sweep:
    """Its record lists the choice of every run so far, those that are compared, and what the tables were made from."""

    def __init__(self, out: Path) -> None:
        self.out, self._folder = out, RunFolder(out)
        self.cache = self._folder.cache
        self._outputs = Outputs(out, "sweep", stored=self._stored)

    def _stored(self) -> Written | None:
        def is_our_table(name: str) -> bool:
            with (self.out / name).open("rb") as file:
                return file.readline().startswith(_HEADERS[name])

        if not (record := read_record(self.out / _RECORD, "runs", "compared")):
            return None
        return vouching(
            record, [*(name for name in _HEADERS if (self.out / name).is_file() and is_our_table(name)), _RECORD]
        )

    def _read(self) -> dict[str, Any]:
        written = self._outputs.written()
        return written.identity if written else {"runs": [], "compared": []}

    def _planned(self, choices: Sequence[Choice]) -> dict[str, Any]:
        before = self._read()
        runs = list(before["runs"])
        for choice in choices:
            if choice not in runs:
                runs.append(choice)
        compared = sorted(set(map(runs.index, choices)))
        return before if compared == before["compared"] else {"runs": runs, "compared": compared}

    def folders(self, choices: Sequence[Choice]) -> list[Path]:
        """The folder of each choice. A choice keeps its folder when the sweep is widened or reordered."""
        runs = self._planned(choices)["runs"]
        return [self.out / str(runs.index(choice)) for choice in choices]

    def obstacles(self) -> list[str]:
        return self._outputs.obstacles(dict.fromkeys((_RECORD, *_HEADERS)), self._read())

    def plan(self, choices: Sequence[Choice]) -> list[Path]:
        """Record the choices. Returns their folders."""
        with self._folder.locked():
            if (record := self._planned(choices)) != read_record(self.out / _RECORD):
                with self._outputs.writing(record, overwrite=True, adding=True) as drafts:
                    write_record(drafts / _RECORD, record)
            return self.folders(choices)

    def runs(self) -> dict[Path, Choice]:
        """Those of the latest plan."""
        record = self._read()
        return {self.out / str(number): record["runs"][number] for number in record["compared"]}

    def compare(self) -> None:
        """Write the tables, if all runs are finished and the tables are not up to date."""
        with self._folder.locked():
            runs = self.runs()
            if not all(RunFolder(folder).is_finished() and (folder / "loci.tsv").exists() for folder in runs):
                return
            self._folder.remove_cache()
            reports = (report_outputs(folder).written() for folder in runs)
            record = self._read() | {"made_from": [written and written.identity for written in reports]}
            if record == self._read() and self._outputs.is_whole():
                return
            with self._outputs.writing(record, overwrite=False) as drafts:
                _write_tables(runs, drafts)
                write_record(drafts / _RECORD, record)
        log.info("Wrote %s and %s", self.out / _COMPARISON, self.out / _SUMMARY)


def _write_tables(runs: dict[Path, Choice], drafts: Path) -> None:
    totals = write_comparison(drafts / _COMPARISON, {folder.name: folder / "loci.tsv" for folder in runs})
    rows: list[dict[str, Any]] = [
        {"run": folder.name, **choice, "loci": calls.total()}
        | {f"loci_{model.lower()}": calls[model] for model in MODEL_NAMES}
        for (folder, choice), calls in zip(runs.items(), totals, strict=True)
    ]
    write_table(drafts / _SUMMARY, rows)
