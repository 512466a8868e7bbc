"""`summarize`: its tables, and what it says of the run to come."""

import time
from unittest import mock

import h5py
import numpy as np
import pytest

from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import read_tree
from phyloacc_gpu.jobs import probing
from tests.support.runs import call, read_table


@pytest.fixture
def example(in_example):
    return ["input.model=neutral.mod", "input.alignment=loci.fa", "input.bed=loci.bed", "backend=cpu", "threads=1"]


def test_summarize_and_run_can_share_a_folder(example, tmp_path):
    keys = *example, "mode=st", "input.ids=L0", f"out={tmp_path}"
    call("summarize", *keys, "trial_seconds=0")
    call("run", *keys, "backend=cpu", "sampler.max_effort=1")
    of_the_run = (tmp_path / "summary.json").read_bytes()
    call("summarize", *keys, "trial_seconds=0", "overwrite=true")
    assert (tmp_path / "summary.json").read_bytes() == of_the_run


def test_a_summary_without_a_time_does_not_pass_for_one_with_it(example):
    call("summarize", *example, "trial_seconds=0")
    with pytest.raises(SystemExit, match=r"another trial_seconds\. trial_seconds was 0"):
        call("summarize", *example)


def test_a_summary_that_is_stopped_in_its_trial_can_be_repeated(example, tmp_path):
    with mock.patch("phyloacc_gpu.jobs.summarize.run_trial", side_effect=KeyboardInterrupt), pytest.raises(SystemExit):
        call("summarize", *example)
    assert not (tmp_path / "summary").exists()
    call("summarize", *example, "trial_seconds=0")
    assert len(read_table(tmp_path / "summary" / "summary.tsv")) == 20


def test_summarize_says_what_run_will_do(example, tmp_path, capsys):
    (tmp_path / "targets.txt").write_text("divers\r\nwalkers\r\n")
    keys = [*example, "species.targets=targets.txt", "mode=adaptive", "theta.value=0.02", "input=phyloacc"]
    keys += ["filter.min_informative_sites=8", "adaptive.scf_cutoff=0.9", "sampler.max_effort=1"]
    call("summarize", *keys, "trial_seconds=0.01")
    text = capsys.readouterr().out
    assert "20 loci of 10 species" in text
    assert "Time: about" in text
    call("summarize", *keys, "trial_seconds=0.01")
    assert capsys.readouterr().out == text
    with pytest.raises(SystemExit, match="another seed"):
        call("summarize", *keys, "trial_seconds=0.01", "seed=2")

    call("run", *keys)
    rows = read_table(tmp_path / "summary" / "summary.tsv")
    assert {(row["mode"], row["target_species"]) for row in rows} == {("gt", "4"), ("st", "4"), ("NA", "4")}
    with h5py.File(tmp_path / "results" / "results.h5") as file:
        for row, mode, status in zip(rows, file["mode"][:], file["status"][:], strict=True):
            assert row["mode"] == ("NA" if status == b"uninformative" else mode.decode())
    for branch in read_table(tmp_path / "summary" / "summary-branches.tsv")[:-1]:
        values = [float(value) for row in rows if (value := row[f"scf:{branch['branch']}"]) != "NA"]
        assert (int(branch["loci_with_scf"]), float(branch["mean_scf"])) == pytest.approx(
            (len(values), np.mean(values)), abs=1e-3
        )
    assert {row["loci_with_data"] for row in read_table(tmp_path / "summary" / "summary-species.tsv")} == {"20"}
    assert read_tree(tmp_path / "results" / "species.tre") == read_mod(tmp_path / "neutral.mod")[1]


def test_a_long_list_of_ids_is_not_taken_for_a_path(example, capsys):
    call("summarize", *example, "input.ids='" + "L1,L2," * 100 + "'", "trial_seconds=0")
    assert capsys.readouterr().out.startswith("2 loci")


def test_the_time_counts_second_fits(example, monkeypatch, capsys):
    """The clock moves by a second for each locus that the sampler is given. L6 is called, and so is fitted twice."""
    given, fit_on = [], probing.fit_on
    monkeypatch.setattr(probing, "fit_on", lambda engine, tasks: fit_on(engine, (given.append(t) or t for t in tasks)))
    monkeypatch.setattr(time, "process_time", lambda: sum(len(task.keys) for task in given))
    call("summarize", *example, "mode=st", "input.ids=L6", "species.targets=[divers,walkers]")
    assert "2.0 seconds of CPU time, from a trial of 1 " in capsys.readouterr().out
