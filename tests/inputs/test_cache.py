"""The cache folder: damaged files are made again, and jobs share the rest."""

import json
import os
from concurrent import futures

import numpy as np
import pytest

from phyloacc_gpu.common import provenance
from phyloacc_gpu.inputs.cache import cache_for, cached
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.jobs.opening import open_source
from tests.support.runs import EXAMPLE


def change_a_byte(path):
    """And put the file's time back."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 3
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "changed": change_a_byte,
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if "damaged" in record.getMessage()]


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_of_a_run_is_made_again(tmp_path, caplog, damage):
    trees = ["((diver1,diver2),wader)", "((diver1,wader),diver2)", "((diver1,diver2),wader)"]
    text = "((({},(finch,crow)),((walker1,walker2),dove)),(lizard,turtle));\n"
    (tmp_path / "genes.tre").write_text("".join(map(text.format, trees * 70)))
    files = {"alignment": "loci.fa", "bed": "loci.bed", "model": "neutral.mod"}
    options = InputOptions(**{key: EXAMPLE / name for key, name in files.items()}, gene_trees=tmp_path / "genes.tre")

    def read():
        source = open_source(options, tmp_path / "cache")
        return source.problems[0].thetas, [(entry.locus.name, entry.locus.bases) for entry in source.read(range(20))]

    expected = read()
    paths = sorted(tmp_path.glob("cache/*/*"))
    assert {"codes.bin", "numbers.npy", "names.jsonl", "thetas.json", "checksums.json"} <= {path.name for path in paths}
    for path in paths:
        sound = path.read_bytes()
        caplog.clear()
        DAMAGE[damage](path)
        np.testing.assert_equal(read(), expected)
        np.testing.assert_equal(read(), expected)
        assert path.read_bytes() == sound
        assert warnings(caplog) == [f"{path.parent} is damaged, so it is made again."]


@pytest.fixture
def fills():
    return []


@pytest.fixture
def make(tmp_path, fills):
    def fill(folder):
        fills.append(folder)
        (folder / "codes").write_text("ACGT" * 100)
        (folder / "index").write_text(json.dumps([1, 2]))

    return lambda: cached(tmp_path / "packed", fill)


def test_a_large_file_is_read_once_for_all_jobs_and_again_when_it_is_touched(make, fills, monkeypatch):
    read, digest = [], provenance.hashlib.file_digest
    monkeypatch.setattr(provenance, "REMEMBERED_BYTES", 100)
    monkeypatch.setattr(
        provenance.hashlib, "file_digest", lambda file, kind: read.append(file.name) or digest(file, kind)
    )
    codes = make() / "codes"
    for _ in range(5):
        make()
    assert (read.count(str(codes)), len(fills)) == (1, 1)
    os.utime(codes, (0, 0))
    make()
    assert (read.count(str(codes)), len(fills)) == (2, 1)
    codes.write_text("ACGA" * 100)
    assert ((make() / "codes").read_text(), len(fills)) == ("ACGT" * 100, 2)


def test_jobs_that_meet_damage_at_once_mend_it_once_and_leave_other_files(make, fills, caplog):
    folder = make()
    (folder / "notes.txt").write_text("mine")
    change_a_byte(folder / "index")
    with (folder / "codes").open() as earlier_job, futures.ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: (make() / "index").read_text(), range(6))) == ["[1, 2]"] * 6
        assert earlier_job.read() == "ACGT" * 100
    assert (len(fills), len(warnings(caplog)), (folder / "notes.txt").read_text()) == (2, 1, "mine")


def test_a_killed_commands_cache_is_cleared_and_a_live_ones_is_not(tmp_path):
    (left := tmp_path / "cache-killed.partial").mkdir()
    (left / ".lock").touch()
    with cache_for(tmp_path, None) as live, cache_for(tmp_path, None) as other:
        assert set(tmp_path.iterdir()) == {live, other}
    assert not list(tmp_path.iterdir())
