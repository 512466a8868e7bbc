"""The program, installed away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import CHECKOUT

SHIPPED = ("phyloacc_gpu", "conf", "kernels", "pyproject.toml", "README.md")
CHECK_KERNELS = """
import phyloacc_gpu
from phyloacc_gpu.common.launcher import kernel_source
assert "__global__" in kernel_source("pruning", {})
print(phyloacc_gpu.__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_finds_its_configs_and_kernels(tmp_path, origin):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, source / name)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if origin == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    shutil.rmtree(source)

    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", CHECK_KERNELS, **elsewhere).startswith(str(site))
    model = f"input.model='{CHECKOUT / 'example' / 'neutral.mod'}'"
    run(sys.executable, site / "bin" / "phyloacc-gpu", "simulate", model, "mode=st", "loci=1", **elsewhere)
    alignment = "input.alignment=simulated/loci.fa"
    run(sys.executable, site / "bin" / "phyloacc-gpu", "run", model, alignment, "mode=st", "backend=cpu", **elsewhere)
    assert "\tok\t" in (tmp_path / "results" / "loci.tsv").read_text()
