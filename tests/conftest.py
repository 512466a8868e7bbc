import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from phyloacc_gpu.jobs import stream
from phyloacc_gpu.jobs.run import run
from tests.support.emulated_device import EmulatedDevice
from tests.support.runs import datasets, example_job

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

CHECKOUT = Path(__file__).parent.parent


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def in_example(tmp_path, monkeypatch):
    """The test stands in a copy of the example."""
    shutil.copytree(CHECKOUT / "example", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def make_device(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        skip_outside_ci("running the CUDA sources on the CPU needs Linux and g++")
    folder = tmp_path_factory.mktemp("kernels")
    return lambda **options: EmulatedDevice(folder, **options)


@pytest.fixture(scope="session")
def shared_data():
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = run(example_job(tmp_path_factory.mktemp("undisturbed"), threads=1))
    assert set(datasets(out / "results.h5")["mode"]) == {b"gt", b"st"}
    return out


@pytest.fixture
def fitted(monkeypatch):
    """The index of every locus that this process hands to the sampler."""
    indices, fit = [], stream.fit_and_probe

    def noted(order):
        indices.extend(order.task.indices.tolist())
        return order

    monkeypatch.setattr(stream, "fit_and_probe", lambda engine, orders: fit(engine, map(noted, orders)))
    return indices
