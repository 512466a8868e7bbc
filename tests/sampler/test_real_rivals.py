"""Real elements with rival explanations, where the reference data sets are beside the checkout."""

import itertools

import h5py
import numpy as np
import pytest

from phyloacc_gpu.sampler.settings import Settings
from tests.sampler.test_expected_values import GROUPS
from tests.support.runs import call

ELEMENTS = {"acc0386": 40.3, "acc0951": 16.8, "acc0994": 26.3, "acc1107": 25.6, "acc1358": 38.3}
"""With the `log_bf1` of long runs. Under M0, the rheas' lineage coalesces far up the tree in the first three, and the
ostrich's in the fourth. In the last, the rheas end a background path. Gene trees seldom pass there or back."""


@pytest.fixture(scope="module")
def runs(shared_data, tmp_path_factory):
    """The log Bayes factors and their errors, by seed."""
    tmp_path = tmp_path_factory.mktemp("rivals")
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
    return runs


def test_the_median_of_the_seeds_is_that_of_long_runs(runs):
    medians = np.median([values[:, 0] for values, _ in runs], axis=0)
    np.testing.assert_allclose(medians, list(ELEMENTS.values()), rtol=2 * Settings.relative_se)


@pytest.mark.parametrize("element", range(len(ELEMENTS)), ids=list(ELEMENTS))
def test_seeds_agree_within_their_errors(runs, element):
    for (values, errors), (other_values, other_errors) in itertools.combinations(runs, 2):
        assert (abs(values - other_values) < 4 * np.hypot(errors, other_errors))[element].all()
