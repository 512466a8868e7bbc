"""However a run is stopped or cut up, it ends with the undisturbed result."""

import dataclasses
import itertools
import os
import random
import resource
import shutil
import signal
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import (
    COMMAND,
    EXAMPLE,
    assert_same_run,
    call,
    datasets,
    example_job,
    in_child,
    journals,
    read_table,
    recorded,
)

from phyloacc_gpu import open_results, provenance
from phyloacc_gpu.errors import InputError
from phyloacc_gpu.files import locked
from phyloacc_gpu.inputs.source import Source, open_source
from phyloacc_gpu.jobs import calibrate as calibrating
from phyloacc_gpu.jobs import merge as merging
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs import stream
from phyloacc_gpu.jobs.merge import merge
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.jobs.shards import as_ranges, expected_costs, shard_of_each
from phyloacc_gpu.jobs.simulate import Design, simulate
from phyloacc_gpu.jobs.summarize import summarize
from phyloacc_gpu.jobs.theta import write_thetas
from phyloacc_gpu.journal import JournalWriter, read_journals
from phyloacc_gpu.results import store
from phyloacc_gpu.results.calls import Cutoffs

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = run(example_job(tmp_path_factory.mktemp("undisturbed"), threads=1))
    assert set(datasets(out / "results.h5")["mode"]) == {b"gt", b"st"}
    return out


@pytest.fixture
def fitted(monkeypatch):
    """The index of every locus that this process hands to the sampler."""
    keys, fit_on = [], stream.fit_on
    monkeypatch.setattr(stream, "fit_on", lambda on, tasks: fit_on(on, (keys.append(t.key) or t for t in tasks)))
    return keys


def run_without_merging(job):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "finish", lambda *_: None)
        run(job)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_runs_stopped_at_random_moments_end_with_the_undisturbed_result(tmp_path, undisturbed, stop):
    chance, stops = random.Random(stop), 0
    for attempt in range(20):  # on a busy machine, a run can end before its signal is sent
        stops += _stop_until_finished(tmp_path / str(attempt), stop, chance)
        assert_same_run(tmp_path / str(attempt), undisturbed)
        if stops >= 4:
            return
    pytest.fail("the runs were never stopped")


def _stop_until_finished(out, stop, chance):
    """Each attempt is stopped a random time after it has recorded a random number of loci. Returns how many were."""
    kept = []
    for stops in itertools.count():
        child = in_child(call, *COMMAND, f"out={out}", f"threads={1 + stops % 2}")
        goal = len(kept) + chance.choice([0, 1, 2, 4])
        while child.is_alive() and len(_recorded_so_far(out)) < min(goal, 20):
            time.sleep(0.005)
        child.join(chance.uniform(0, 0.1 if goal > 20 else 0.02) if stops < 10 else None)
        if child.is_alive():
            os.kill(child.pid, stop)
        child.join()
        if child.exitcode == 0:
            return stops
        assert stops < 10
        if not (out / "results.h5").exists():
            now = recorded(out)
            assert set(kept) <= set(now)
            assert len(now) == len(set(now)), "a finished locus was sampled again"
            kept = now


def _recorded_so_far(out):
    try:
        return recorded(out)
    except FileNotFoundError:  # the merge has just removed the journals
        return []


def _killed_before_each_change(work, folder):
    """Yields the `out` of each attempt, which was killed one change later than the last."""

    def work_until_killed(out, changes):
        def count(event, arguments):
            is_change = event in ("os.rename", "os.remove", "os.rmdir", "shutil.copyfile", "shutil.rmtree")
            if is_change and next(changes_left) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        changes_left = itertools.count(changes, -1)
        sys.addaudithook(count)
        work(out)

    for changes in itertools.count():
        child = in_child(work_until_killed, out := folder / str(changes), changes)
        child.join()
        if child.exitcode == 0:
            assert changes > 5
            return
        assert child.exitcode == -signal.SIGKILL
        yield out


def test_a_kill_before_any_change_to_the_folder_is_survived(tmp_path):
    expected = run(example_job(tmp_path / "expected", ["L0"]))
    for out in _killed_before_each_change(lambda out: run(example_job(out, ["L0"])), tmp_path):
        assert_same_run(run(example_job(out, ["L0"])), expected)


SHORT_COMMANDS = {
    "simulate": lambda inputs, out: simulate(inputs, Design(loci=2, sites=5), out),
    "summarize": lambda inputs, out: summarize(inputs, out, None, out.with_name("cache")),
    "theta": write_thetas,
}


@pytest.mark.parametrize("command", SHORT_COMMANDS)
def test_a_killed_short_command_carries_on_and_another_is_refused(tmp_path, command):
    def contents(out):
        return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}

    inputs, work = dataclasses.replace(example_job(tmp_path, ["L0"]).inputs, mode="gt"), SHORT_COMMANDS[command]
    work(inputs, tmp_path / "expected")
    expected = contents(tmp_path / "expected")
    for out in _killed_before_each_change(lambda out: work(inputs, out), tmp_path):
        if contents(out).keys() & expected.keys():
            with pytest.raises(InputError, match="overwrite=true"):
                work(dataclasses.replace(inputs, seed=2), out)
        work(inputs, out)
        assert contents(out) == expected


def test_a_killed_export_leaves_no_draft_and_no_old_file_that_passes_for_new(tmp_path, undisturbed):
    def contents(root):
        return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def replace(root):
        lax.export("bed", root)
        strict.export("bed", root, overwrite=True)

    with open_results(undisturbed) as lax, open_results(undisturbed, Cutoffs(log_bf1=1000)) as strict:
        expected = contents(strict.export("bed", tmp_path / "expected"))
        for root in _killed_before_each_change(replace, tmp_path):
            try:
                strict.export("bed", root)
            except InputError as error:
                assert "differs in its cutoffs" in str(error)
                strict.export("bed", root, overwrite=True)
            assert contents(root) == expected


def test_a_killed_calibration_fits_only_the_twins_that_are_left(tmp_path, undisturbed, monkeypatch):
    def calibrate(out, *more):
        call("calibrate", f"out={out}", "null_loci=9", "power.loci=1", "power.rates=2", "backend=cpu", *more)

    def calibrate_until_killed():
        def dying(engine, tasks):
            yield from itertools.islice(fit_on(engine, tasks), 5)
            os.kill(os.getpid(), signal.SIGKILL)

        calibrating.fit_on = dying
        calibrate(out)

    fit_on, keys = calibrating.fit_on, []
    calibrate(expected := shutil.copytree(undisturbed, tmp_path / "expected"))
    out = shutil.copytree(undisturbed, tmp_path / "out")
    in_child(calibrate_until_killed).join()
    kept = recorded(out)
    assert len(kept) == 5
    with pytest.raises(SystemExit, match="another seed"):
        calibrate(out, "seed=2")

    monkeypatch.setattr(calibrating, "fit_on", lambda on, tasks: fit_on(on, (keys.append(t.key) or t for t in tasks)))
    calibrate(out)
    assert sorted(kept + keys) == list(range(12))
    np.testing.assert_equal(datasets(out / "calibration.h5"), datasets(expected / "calibration.h5"))
    assert_same_run(out, expected)


@pytest.mark.parametrize("stage", ["outline", "journal", "merge"])
def test_a_full_disk_gives_one_message_and_costs_no_finished_locus(tmp_path, undisturbed, fitted, capfd, stage):
    """No file may grow past the limit."""

    def call_with_limit():
        if stage == "outline":
            _limit_files_before(running, "write_outline", 20_000)
        elif stage == "journal":
            _limit_files_before(running, "fit_loci", 10_000)
        else:
            _limit_files_before(merging, "fill", (undisturbed / "results.h5").stat().st_size - 30_000)
        call(*COMMAND, f"out={tmp_path}", "threads=1")

    child = in_child(call_with_limit)
    child.join()
    message = capfd.readouterr().err
    assert (child.exitcode, message.splitlines()[-1][:23]) == (1, "Error: the disk is full")
    assert "Traceback" not in message
    kept = recorded(tmp_path)
    assert len(kept) in {"outline": [0], "journal": range(1, 20), "merge": [20]}[stage]
    assert_same_run(run(example_job(tmp_path)), undisturbed)
    assert sorted(fitted + kept) == list(range(20))


def _limit_files_before(module, name, size):
    function = getattr(module, name)

    def limited(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        return function(*arguments)

    setattr(module, name, limited)


def test_hdf5_files_that_are_cut_off_cost_no_locus(tmp_path, undisturbed, fitted):
    run_without_merging(example_job(tmp_path))
    shutil.copy(undisturbed / "results.h5", tmp_path)
    for path in tmp_path.rglob("*.h5"):
        os.truncate(path, path.stat().st_size // 2)
    assert_same_run(run(example_job(tmp_path)), undisturbed)
    assert sorted(fitted) == list(range(20))


def test_a_damaged_journal_is_noticed_and_its_loci_are_sampled_again(tmp_path, undisturbed):
    for shard in range(2):
        run_without_merging(example_job(tmp_path, shard=shard, shards=2))
    data = bytearray(journals(tmp_path)[1].read_bytes())
    data[len(data) // 2] ^= 1
    journals(tmp_path)[1].write_bytes(data)
    with pytest.raises(InputError, match="shard 1 of 2 is missing or unfinished"):
        merge(tmp_path)
    assert_same_run(run(example_job(tmp_path, shard=1, shards=2)), undisturbed)


@given(st.lists(st.binary(max_size=40), max_size=6), st.integers(0, 400), st.binary(max_size=30))
def test_a_journal_cut_anywhere_gives_the_whole_records_before_the_cut(tmp_path_factory, payloads, cut, junk):
    folder = tmp_path_factory.mktemp("journal")
    ends = []
    with JournalWriter(folder, "test") as journal:
        (path,) = folder.iterdir()
        for key, payload in enumerate(payloads):
            journal.append(key, payload)
            ends.append(path.stat().st_size)
    whole = path.read_bytes()
    path.write_bytes(damaged := whole[:cut] + junk)
    sound = sum(damaged[:end] == whole[:end] for end in ends)
    assert list(read_journals([path])) == list(enumerate(payloads))[:sound]


def test_a_restart_with_other_inputs_or_settings_is_refused_by_name(tmp_path, monkeypatch):
    out, bed = tmp_path / "out", tmp_path / "moved.bed"
    shutil.copy(EXAMPLE / "loci.bed", bed)
    shard = [*COMMAND, f"out={out}", "shards=10", f"input.bed={bed}"]
    run(example_job(out, shard=0, shards=10))
    call(*shard, "shard=1", "threads=1", "calls.log_bf1=3")
    before = recorded(out)
    with pytest.raises(SystemExit, match=r"another prior\.beta\.b, seed\. prior\.beta\.b was 1\.0\. seed was 1\. "):
        call(*shard, "shard=2", "seed=2", "prior.beta.b=3")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="another version of phyloacc-gpu"):
        patch.setattr(running, "__version__", "99")
        call(*shard, "shard=2")
    bed.write_text(bed.read_text().replace("L3", "M3"))
    with pytest.raises(SystemExit, match=r"another input\.bed\. Choose"):
        call(*shard, "shard=2")
    assert recorded(out) == before != []


def test_overwrite_discards_another_runs_work_but_never_its_own(tmp_path, undisturbed, fitted):
    other = example_job(tmp_path)
    other = dataclasses.replace(other, inputs=dataclasses.replace(other.inputs, seed=2), shard=0, shards=2)
    run(other)
    fitted.clear()
    for shard in (0, 0, 1, 1):
        run(example_job(tmp_path, shard=shard, shards=2, overwrite=True))
    assert sorted(fitted) == list(range(20))
    assert_same_run(tmp_path, undisturbed)
    run(dataclasses.replace(other, overwrite=True))
    assert not (tmp_path / "loci.tsv").exists()


def test_a_second_job_on_a_shard_is_refused(tmp_path):
    job = example_job(tmp_path, shard=0, shards=10)
    run(job)
    with locked(journals(tmp_path)[0].with_name("0-of-10.lock")):
        with pytest.raises(InputError, match="Another job is working on shard 0 of 10"):
            run(job)
        with pytest.raises(InputError, match="other settings is still working"):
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
    monkeypatch.setattr(merging, "OPEN_JOURNALS", 2)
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


def test_loci_are_recorded_while_others_are_still_unread(tmp_path, monkeypatch):
    waiting, read = [], Source.read

    def watched(source, indices):
        for count, entry in enumerate(read(source, indices)):
            waiting.append(count - len(recorded(tmp_path)))
            yield entry

    monkeypatch.setattr(Source, "read", watched)
    run(example_job(tmp_path, threads=1))
    assert len(waiting) >= 20
    assert max(waiting) <= 10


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


def test_a_large_file_is_checksummed_once_until_it_changes(tmp_path, monkeypatch):
    reads, checksum = [], provenance._checksum
    monkeypatch.setattr(provenance, "REMEMBERED_BYTES", 1)
    monkeypatch.setattr(provenance, "_checksum", lambda path: reads.append(path) or checksum(path))
    path = tmp_path / "file"
    path.write_text("abc")
    published = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180's example
    assert [provenance.checksum(path, tmp_path / "cache") for _ in range(2)] == [published] * 2
    assert len(reads) == 1
    path.write_text("abd")
    os.utime(path, (0, 0))
    assert provenance.checksum(path, tmp_path / "cache") != published
