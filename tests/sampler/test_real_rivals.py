"""Real elements with rival explanations, where the reference data sets are beside the checkout."""

import itertools

import h5py
import numpy as np

from tests.sampler.test_expected_values import GROUPS
from tests.support.runs import call

ELEMENTS = ("acc0386", "acc0951")
"""Under M0, the rheas' lineage coalesces far up the tree in both, and gene trees seldom pass there or back."""


def test_seeds_agree_within_their_errors(shared_data, tmp_path):
    folder, bed, runs = shared_data / "ratite43", tmp_path / "rivals.bed", []
    rows = (folder / "real.bed").read_text().splitlines(keepends=True)
    bed.write_text("".join(row for row in rows if row.split()[3] in ELEMENTS))
    files = {"alignment": "real.fa.gz", "model": "neutral.mod", "coalescent_tree": "coalescent.tre"}
    options = [f"input.{key}='{folder / file}'" for key, file in files.items()]
    options += [
        f"species.{key}=[{tips}]" for key, tips in zip(("targets", "outgroup"), GROUPS["ratite43"], strict=True)
    ]
    for seed in range(11, 15):
        out = tmp_path / str(seed)
        call("run", "backend=cpu", "input.mask=false", f"input.bed='{bed}'", f"seed={seed}", f"out='{out}'", *options)
        with h5py.File(out / "results.h5") as results:
            assert list(results["status"]) == [b"ok"] * len(ELEMENTS)
            runs.append((results["log_bf"][:], results["log_bf_se"][:]))
    for (values, errors), (other_values, other_errors) in itertools.combinations(runs, 2):
        assert (abs(values - other_values) < 4 * np.hypot(errors, other_errors)).all()
