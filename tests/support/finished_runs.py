"""Runs of the example that the tests of results share."""

import functools
import shutil

import phyloacc_gpu
from tests.support.runs import EXAMPLE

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
