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


@functools.cache
def _finished_birds(folder):
    model, targets = EXAMPLE / "birds" / "neutral.mod", ["duck1-duck2", "rail3", "gull1-gull2", "wren3"]
    files = folder / "bird-loci"
    files.mkdir()
    for first, count, share in ((0, 8, 1), (8, 32, 0)):
        design = {"loci": count, "sites": 150, "accelerated_share": share, "out": folder / f"birds-{share}"}
        words = phyloacc_gpu.simulate(model, mode="st", targets=targets, **design).alignment.read_text().split()
        for number in range(count):
            parts = (word if word[0] == ">" else word[150 * number :][:150] for word in words)
            (files / f"L{first + number}.fa").write_text("\n".join(parts))
    (bed := folder / "birds.bed").write_text("".join(f"chr1\t{n * 1000}\t{n * 1000 + 150}\tL{n}\n" for n in range(40)))
    options = {"bed": bed, "mode": "st", "targets": targets, "outgroup": ["reptiles"], "backend": "cpu"}
    phyloacc_gpu.run(files, model, **options, out=folder / "birds").close()
    return folder / "birds"


def copy_of_birds(tmp_path):
    """Forty loci of 38 species, 1,000 bases apart. The first eight are accelerated in the divers."""
    return shutil.copytree(_finished_birds(tmp_path.parent), tmp_path / "birds")
