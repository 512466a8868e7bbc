"""Runs of the example that the tests of results share, and a way to call the program."""

import csv
import functools
import shutil
import sys
from unittest import mock

from conftest import CHECKOUT

import phyloacc_gpu
from phyloacc_gpu.commands.main import main

EXAMPLE = CHECKOUT / "example"
MODEL = {
    "model": EXAMPLE / "neutral.mod",
    "coalescent_tree": EXAMPLE / "coalescent.tre",
    "targets": ["divers", "walkers"],
    "outgroup": ["reptiles"],
}
ACCELERATED = ["L6", "L7", "L8", "L11"]


def run_example(out, **options):
    inputs = {"alignment": EXAMPLE / "loci.fa", "bed": EXAMPLE / "loci.bed", **MODEL}
    return phyloacc_gpu.run(**inputs | options, out=out, backend="cpu")


@functools.cache
def _finished(folder, mode):
    run_example(folder / f"example-{mode}", mode=mode).close()
    return folder / f"example-{mode}"


def copy_of_example(tmp_path, mode="gt"):
    """Each mode is sampled once for all tests."""
    return shutil.copytree(_finished(tmp_path.parent, mode), tmp_path / mode)


def call(*arguments):
    with mock.patch.object(sys, "argv", ["phyloacc-gpu", *arguments]):
        main()


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader((line for line in file if not line.startswith("#")), delimiter="\t"))
