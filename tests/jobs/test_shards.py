"""However a run is cut into shards, and whichever jobs take them, it gives the undisturbed result."""

import dataclasses
import os
import shutil

import numpy as np
import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import locked
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs.opening import open_source
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.jobs.shards import as_ranges, expected_costs, shard_of_each
from phyloacc_gpu.results import store
from phyloacc_gpu.results.calls import Cutoffs
from tests.support.runs import (
    COMMAND,
    assert_same_run,
    call,
    datasets,
    example_job,
    in_child,
    journals,
    read_table,
    run_without_merging,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def test_a_second_job_on_a_shard_is_refused(tmp_path):
    job = example_job(tmp_path, shard=0, shards=10)
    run(job)
    with locked(journals(tmp_path)[0].with_name("0-of-10.lock")):
        with pytest.raises(InputError, match="Another job is working on shard 0 of 10"):
            run(job)
        with pytest.raises(InputError, match="other options is still working"):
            run(example_job(tmp_path, ["L0"], overwrite=True))
        run(dataclasses.replace(job, shard=1))


def test_jobs_on_one_shard_cannot_corrupt_it_even_if_its_lock_does_not_work(tmp_path, undisturbed, monkeypatch):
    monkeypatch.setattr(running, "locked", lambda *_: locked(tmp_path / f"{os.getpid()}.lock"))
    out = tmp_path / "out"
    children = [in_child(run, example_job(out, shard=0, shards=2, threads=1)) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert_same_run(run(example_job(out, shard=1, shards=2)), undisturbed)


def test_an_array_of_simultaneous_jobs_merges_itself(tmp_path, undisturbed):
    children = [in_child(call, *COMMAND, f"out={tmp_path}", f"shard={shard}", "shards=3") for shard in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert_same_run(tmp_path, undisturbed)


def test_merge_names_the_missing_shards_and_needs_no_inputs(tmp_path, undisturbed, monkeypatch):
    out = f"out={tmp_path}"
    with pytest.raises(SystemExit, match="no run has started here"):
        call("merge", out)
    for shard in (1, 5):
        run(example_job(tmp_path, shard=shard, shards=6))
    with pytest.raises(SystemExit, match=r"shard 0,2-4 of 6 is missing .* of 20 loci .* shards=6 and shard=0"):
        call("merge", out)
    for shard in (4, 0, 3, 2):
        run_without_merging(example_job(tmp_path, shard=shard, shards=6))
    shutil.rmtree(tmp_path / "unfinished" / "cache")
    monkeypatch.setattr(store, "BLOCK_BYTES", 20_000)
    call("merge", out)
    assert_same_run(tmp_path, undisturbed)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("[!.]*")}
    call("merge", out)
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("[!.]*")}


def test_merge_keeps_the_cutoffs_of_the_run(tmp_path):
    run_without_merging(example_job(tmp_path, ["L6"], cutoffs=Cutoffs(log_bf1=1e6)))
    call("merge", f"out={tmp_path}")
    assert read_table(tmp_path / "loci.tsv")[0]["best_model"] == "M2"
    call("report", f"out={tmp_path}", "calls.log_bf1=5")
    call("merge", f"out={tmp_path}")
    assert read_table(tmp_path / "loci.tsv")[0]["best_model"] == "M1"


def test_work_counts_when_the_number_of_shards_changes(tmp_path, undisturbed, fitted):
    run(example_job(tmp_path, shard=1, shards=3))
    run(example_job(tmp_path, shard=0, shards=2))
    assert_same_run(run(example_job(tmp_path)), undisturbed)
    assert sorted(fitted) == list(range(20))


def test_all_shards_use_the_thetas_of_the_first(tmp_path, undisturbed, monkeypatch):
    def with_other_thetas(*arguments):
        gt, st = (source := open_source(*arguments)).problems
        return dataclasses.replace(source, problems=[dataclasses.replace(gt, thetas=1.1 * gt.thetas), st])

    run(example_job(tmp_path, shard=0, shards=20))
    monkeypatch.setattr(running, "open_source", with_other_thetas)
    assert_same_run(run(example_job(tmp_path)), undisturbed)


def test_there_may_be_more_shards_than_loci(tmp_path):
    for shard in range(3):
        assert not (tmp_path / "results.h5").exists()
        run(example_job(tmp_path, ["L0"], shard=shard, shards=3))
    assert datasets(tmp_path / "results.h5")["locus"].tolist() == [b"L0"]


@pytest.mark.parametrize(("loci", "shards"), [(1000, 7), (60_000, 100), (700_000, 16)])
def test_shards_are_balanced_even_when_the_loci_are_sorted(loci, shards):
    sites = np.sort(np.random.default_rng(1).lognormal(5, 0.8, loci).astype(np.int64))
    owners = shard_of_each(sites, shards)
    loads = np.bincount(owners, expected_costs(sites))
    assert len(loads) == shards
    assert loads.max() < 1.02 * loads.min()
    in_first_fifth = np.bincount(owners[: loci // 5], minlength=shards)
    assert in_first_fifth.max() < 1.5 * in_first_fifth.min()


def test_shards_are_named_as_schedulers_take_them():
    assert as_ranges(np.array([0, 2, 3, 4, 7, 9, 10])) == "0,2-4,7,9-10"
