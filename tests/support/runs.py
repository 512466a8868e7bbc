"""Small runs of the bundled example, and ways to compare and disturb them."""

import csv
import dataclasses
import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pytest

from phyloacc_gpu.commands.main import main
from phyloacc_gpu.common.journal import read_journals
from phyloacc_gpu.inputs.options import Routing
from phyloacc_gpu.jobs import run as running
from phyloacc_gpu.jobs.options import RunOptions
from phyloacc_gpu.jobs.run import run
from phyloacc_gpu.results.store import indices_in
from phyloacc_gpu.sampler.settings import Settings

EXAMPLE = Path(__file__).parents[2] / "example"
FILES = {"alignment": "loci.fa", "bed": "loci.bed", "model": "neutral.mod", "coalescent_tree": "coalescent.tre"}
COMMAND = [
    "run",
    *(f"input.{key}='{EXAMPLE / name}'" for key, name in FILES.items()),
    "species.targets=[divers,walkers]",
    "species.outgroup=[reptiles]",
    "mode=adaptive",
    "adaptive.scf_cutoff=0.75",
    "sampler.max_effort=1",
    "backend=cpu",
]


def example_job(out, ids=None, **changes):
    """The job of COMMAND."""
    options = RunOptions(
        **{key: EXAMPLE / name for key, name in FILES.items()},
        targets=["divers", "walkers"],
        outgroup=["reptiles"],
        mode="adaptive",
        ids=ids,
        routing=Routing(scf_cutoff=0.75),
        sampler=Settings(max_effort=1.0),
        backend="cpu",
        out=out,
    )
    return dataclasses.replace(options, **changes)


def call(*arguments):
    with patch.object(sys, "argv", ["phyloacc-gpu", *map(str, arguments)]):
        main()


def in_child(function, *arguments):
    """A real process that signals can reach, with the compiled code already loaded."""

    def work():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs inherit it as ignored
        ready.send(True)
        function(*arguments)

    context = multiprocessing.get_context("fork")
    waiting, ready = context.Pipe(duplex=False)
    with waiting, ready:
        process = context.Process(target=work)
        process.start()
        waiting.recv()
    return process


def read_table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(itertools.dropwhile(lambda line: line.startswith("#"), file), delimiter="\t"))


def datasets(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def assert_same_run(found, expected):
    """To the last bit."""
    np.testing.assert_equal(datasets(found / "results.h5"), datasets(expected / "results.h5"))
    assert (found / "loci.tsv").read_bytes() == (expected / "loci.tsv").read_bytes()
    assert {path.name for path in expected.iterdir()} <= {path.name for path in found.iterdir()}
    assert not (found / "unfinished").exists()
    assert not list(found.glob("*.partial"))


def journals(out):
    return sorted(out.glob("unfinished/*/*.journal"))


def recorded(out):
    """The index of each locus in the journals, as often as it is there."""
    return sorted(index for key, record in read_journals(journals(out)) if key >= 0 for index in indices_in(record))


def run_without_merging(job):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "finish", lambda *_: None)
        run(job)


def killed_before_each_change(work, folder):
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
