"""However a run is stopped or cut up, it ends with the undisturbed result."""

import dataclasses
import itertools
import os
import random
import resource
import shutil
import signal
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.common import provenance, unfinished
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.journal import JournalWriter, read_journals
from phyloacc_gpu.drivers import threaded
from phyloacc_gpu.inputs import source
from phyloacc_gpu.jobs import merge as merging
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs.merge import merge
from phyloacc_gpu.jobs.options import MergeOptions
from phyloacc_gpu.jobs.run import run
from tests.support.runs import (
    COMMAND,
    EXAMPLE,
    assert_same_run,
    call,
    example_job,
    in_child,
    journals,
    killed_before_each_change,
    recorded,
    run_without_merging,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def in_small_steps(monkeypatch):
    """The example would otherwise be one batch, and take a few stretches. The undisturbed run does."""
    monkeypatch.setattr(source, "BATCH_LOCI", 3)
    monkeypatch.setattr(threaded, "STRETCH", dict.fromkeys(threaded.STRETCH, 1))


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


@pytest.mark.slow
def test_a_kill_before_any_change_to_the_folder_is_survived(tmp_path):
    expected = run(example_job(tmp_path / "expected", ["L0"]))
    for out in killed_before_each_change(lambda out: run(example_job(out, ["L0"])), tmp_path):
        assert_same_run(run(example_job(out, ["L0"])), expected)


@pytest.mark.parametrize("stage", ["outline", "journal", "merge"])
def test_a_full_disk_gives_one_message_and_costs_no_finished_locus(tmp_path, undisturbed, fitted, capfd, stage):
    """No file may grow past the limit."""

    def call_with_limit():
        if stage == "outline":
            _limit_files_before(running, "write_outline", 20_000)
        elif stage == "journal":
            _limit_files_before(running, "fit_source", 10_000)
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
        merge(MergeOptions(out=tmp_path))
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
        patch.setattr(unfinished, "__version__", "99")
        call(*shard, "shard=2")
    bed.write_text(bed.read_text().replace("L3", "M3"))
    with pytest.raises(SystemExit, match=r"another input\.bed\. Choose"):
        call(*shard, "shard=2")
    assert recorded(out) == before != []


def test_overwrite_discards_another_runs_work_but_never_its_own(tmp_path, undisturbed, fitted):
    other = example_job(tmp_path, seed=2, shard=0, shards=2)
    run(other)
    fitted.clear()
    for shard in (0, 0, 1, 1):
        run(example_job(tmp_path, shard=shard, shards=2, overwrite=True))
    assert sorted(fitted) == list(range(20))
    assert_same_run(tmp_path, undisturbed)
    run(dataclasses.replace(other, overwrite=True))
    assert not (tmp_path / "loci.tsv").exists()


def test_loci_are_recorded_while_others_are_still_unread(tmp_path, monkeypatch):
    waiting, batches = [], source.Source.batches

    def watched(*arguments, **options):
        for batch in batches(*arguments, **options):
            waiting.append(batch.indices[0] - len(recorded(tmp_path)))
            yield batch

    monkeypatch.setattr(source, "BATCH_LOCI", 1)
    monkeypatch.setattr(source.Source, "batches", watched)
    run(example_job(tmp_path, threads=1))
    assert len(waiting) >= 20
    assert max(waiting[1:]) <= 10  # the first is the outline's example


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
