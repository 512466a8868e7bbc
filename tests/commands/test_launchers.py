"""Sweeps, and Hydra's launchers: in this process, on this machine, and through a real Slurm."""

import os
import subprocess
import sys

import pytest
from omegaconf import OmegaConf

from phyloacc_gpu.inputs import alignments
from phyloacc_gpu.jobs.run import run
from tests.conftest import CHECKOUT, skip_outside_ci
from tests.support.runs import COMMAND, assert_same_run, call, datasets, example_job, read_table, recorded
from tests.support.slurm import loopback_slurm, wait_for, why_no_slurm

FEW = ["L0", "L1", "L6"]
SMALL = [*COMMAND, "input.ids=[L0,L1,L6]"]
STALL = """
import os, time
from phyloacc_gpu.common.journal import JournalWriter
from phyloacc_gpu.inputs import source

def append_and_wait(self, key, payload, append=JournalWriter.append):
    append(self, key, payload)
    if key >= 0 and "SLURM_RESTART_COUNT" not in os.environ:
        time.sleep(300)

JournalWriter.append = append_and_wait
source.BATCH_LOCI = 1
"""


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def by_seed(tmp_path_factory):
    """Undisturbed runs, which also leave the compiled code on disk for other processes."""
    return {seed: run(example_job(tmp_path_factory.mktemp("seed"), FEW, seed=seed)) for seed in (1, 2)}


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    return run(example_job(tmp_path_factory.mktemp("whole")))


@pytest.fixture
def stalling(tmp_path_factory):
    """Variables under which a job waits after its first locus, so that it is stopped halfway on any machine."""
    folder = tmp_path_factory.mktemp("stalling")
    (folder / "sitecustomize.py").write_text(STALL)
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(CHECKOUT)])}


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if reason := why_no_slurm():
        skip_outside_ci(reason)
    with loopback_slurm(tmp_path_factory.mktemp("slurm")) as environment:
        yield environment


def start(environment, *arguments):
    command = [sys.executable, "-m", "phyloacc_gpu", *arguments]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    try:
        message = process.communicate(timeout=240)[1]
    finally:
        process.kill()
    return process.returncode, message


def test_a_sweep_compares_its_runs_locus_by_locus(tmp_path, monkeypatch):
    packed, cached = [], alignments.cached
    monkeypatch.setattr(alignments, "cached", lambda at, fill: cached(at, lambda into: packed.append(at) or fill(into)))
    call(*SMALL, "--multirun", "species.targets=[divers,walkers],[crow]", "theta.scale=1,2", "shards=2")
    assert len(packed) == 1

    out = tmp_path / "results"
    assert [(row["run"], row["species.targets"], row["theta.scale"]) for row in read_table(out / "sweep.tsv")] == [
        ("0", "[divers,walkers]", "1"),
        ("1", "[divers,walkers]", "2"),
        ("2", "[crow]", "1"),
        ("3", "[crow]", "2"),
    ]
    assert [row["loci_m1"] for row in read_table(out / "sweep.tsv")] == ["1", "1", "0", "0"]
    rows = read_table(out / "comparison.tsv")
    assert [(row["locus"], row["agree"], row["runs_m0"], row["runs_m1"]) for row in rows] == [
        ("L0", "yes", "4", "0"),
        ("L1", "yes", "4", "0"),
        ("L6", "no", "0", "2"),
    ]
    for number in range(4):
        for row, own in zip(rows, read_table(out / str(number) / "loci.tsv"), strict=True):
            assert row[f"run{number}_best_model"] == own["best_model"]
            assert float(row["log_bf1_min"]) <= float(row[f"run{number}_log_bf1"]) == float(own["log_bf1"])
    thetas = [datasets(out / name / "results.h5")["problem_branch_theta"][0, -1] for name in "01"]
    assert thetas[1] == pytest.approx(2 * thetas[0])
    assert not (out / "unfinished").exists()


def test_a_widened_sweep_keeps_its_finished_runs(tmp_path, by_seed):
    out = tmp_path / "results"
    call(*SMALL, "--multirun", "seed=2,3")
    written = (out / "0" / "results.h5").stat().st_mtime_ns
    call(*SMALL, "--multirun", "seed=1,2")
    assert (out / "0" / "results.h5").stat().st_mtime_ns == written
    assert [(row["run"], row["seed"]) for row in read_table(out / "sweep.tsv")] == [("0", "2"), ("2", "1")]
    assert_same_run(out / "2", by_seed[1])

    with pytest.raises(SystemExit, match=r"another theta\.scale"):
        call(*SMALL, "--multirun", "seed=1,2", "theta.scale=2")
    before = (out / "comparison.tsv").read_text()
    call(*SMALL, "--multirun", "seed=1,2", "theta.scale=2", "overwrite=true")
    assert (out / "comparison.tsv").read_text() != before


def test_merge_of_a_sweep_names_what_each_run_lacks(tmp_path, by_seed):
    sweep = [*SMALL, "--multirun", "seed=1,2", "shards=2"]
    call(*sweep, "shard=1")
    with pytest.raises(SystemExit, match=r"results/0: shard 0 of 2 .*\nresults/1: shard 0 of 2 "):
        call("merge")
    call(*sweep, "shard=0")
    (tmp_path / "results" / "comparison.tsv").unlink()
    call("merge")
    assert len(read_table(tmp_path / "results" / "comparison.tsv")) == 3
    assert_same_run(tmp_path / "results" / "1", by_seed[2])


def test_only_the_shards_that_are_left_are_launched(tmp_path, by_seed, caplog):
    for shard in (0, 2):
        run(example_job(tmp_path / "results", FEW, shard=shard, shards=4))
    caplog.clear()
    call(*SMALL, "--multirun", "shards=4")
    assert caplog.text.count("in adaptive mode") == 2
    assert_same_run(tmp_path / "results", by_seed[1])


def test_out_may_start_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    call(*SMALL, "--multirun", "shards=2", "out='~/results'")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert (tmp_path / "home" / "results" / "loci.tsv").exists()


def test_runs_with_other_loci_are_compared_by_name(tmp_path):
    (tmp_path / "a.bed").write_text("x\t0\t50\t007\nx\t50\t90\tNA\n")
    (tmp_path / "b.bed").write_text("x\t90\t150\t=sum\nx\t0\t50\t007\n")
    call(*COMMAND, "--multirun", "input.bed=a.bed,b.bed")
    rows = read_table(tmp_path / "results" / "comparison.tsv")
    assert [(row["locus"], row["run0_status"] != "NA", row["run1_status"] != "NA") for row in rows] == [
        ("007", True, True),
        ("NA", True, False),
        ("'=sum", False, True),
    ]
    assert rows[0]["run0_log_bf1"] == rows[0]["run1_log_bf1"]


@pytest.mark.parametrize(("experiment", "runs"), [("seeds", 3), ("theta", 3), ("priors", 4), ("targets", 3)])
def test_each_shipped_experiment_runs(tmp_path, experiment, runs):
    assert len(list((CHECKOUT / "conf" / "experiment").iterdir())) == 4
    own = [argument for argument in COMMAND if not argument.startswith("species.targets")]
    targets = [] if experiment == "targets" else ["species.targets=[divers]"]
    call(*own, *targets, "input.ids=L6", "mode=gt", f"experiment={experiment}")
    (row,) = read_table(tmp_path / "results" / "comparison.tsv")
    assert len({row[f"run{number}_log_bf1"] for number in range(runs)}) == runs


def test_a_users_file_can_choose_presets(tmp_path, capsys):
    (tmp_path / "site.yaml").write_text("launcher: {name: slurm_gpu, account: lab}\nexperiment: seeds\n")
    call("run", "--config-name", "site.yaml", "launcher.gpus=2", "--cfg", "hydra")
    hydra = OmegaConf.to_container(OmegaConf.create(capsys.readouterr().out))["hydra"]
    assert hydra["launcher"]["_target_"].endswith("SlurmLauncher")
    assert hydra["sweeper"]["params"] == {"seed": "1,2,3"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["--multirun", "seed=1,two"], "seed=two: expected a whole number"),
        (["--multirun", "shards=2,3"], "shards cannot be swept"),
        (["launcher.minutes=2h"], r"launcher\.minutes=2h: expected a whole number"),
        (["+launcher.acount=lab"], r"nearest are launcher\.account"),
        (["input.bed=absent.bed"], r"absent\.bed is not a file"),
        (["shard=2", "shards=2"], "counted from 0"),
    ],
)
def test_mistakes_are_refused_before_anything_is_submitted(tmp_path, monkeypatch, overrides, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=f"^Error: .*{message}"):
        call(*SMALL, "launcher=slurm", *overrides)
    assert not (tmp_path / "results").exists()


def test_without_slurm_its_launcher_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"sbatch.*launcher=local"):
        call(*SMALL, "launcher=slurm")


def test_a_failed_job_lets_the_others_finish_and_fails_the_command(tmp_path):
    with pytest.raises(SystemExit, match=r"^Error: species\.targets: .*'divres'"):
        call(*SMALL, "--multirun", "species.targets=[divres],[divers]")
    assert (tmp_path / "results" / "1" / "loci.tsv").exists()


def test_one_command_runs_and_merges_shards_on_this_machine(tmp_path, whole_run, stalling):
    """And carries on after a kill -9, which its workers do not outlive."""
    out, command = tmp_path / "results", [*COMMAND, "launcher=local", "launcher.jobs=2", "shards=3"]
    killed = start(os.environ | stalling, *command)
    try:
        wait_for(lambda: recorded(out), "the first locus")
    finally:
        killed.kill()
    finish(killed)  # returns once every worker has closed its stderr
    assert len(recorded(out)) in (1, 2)
    status, message = finish(start(os.environ, *command))
    assert status == 0, message
    assert_same_run(out, whole_run)


def test_a_sharded_sweep_runs_through_slurm(tmp_path, slurm, by_seed):
    site = ["launcher=slurm_gpu", "launcher.cpus=1", "launcher.account=lab", "launcher.partition=gpus"]
    setup = "launcher.setup='echo $SLURM_JOB_ACCOUNT ${SLURM_JOB_PARTITION} $SLURM_GPUS_ON_NODE >> granted'"
    command = [*SMALL, *site, setup, "shards=2", "--multirun", "seed=1,2"]
    status, message = finish(start(slurm, *command))
    assert status == 0, message
    assert (tmp_path / "granted").read_text() == "lab gpus 1\n" * 4
    for number, seed in enumerate((1, 2)):
        assert_same_run(tmp_path / "results" / str(number), by_seed[seed])
    assert [row["locus"] for row in read_table(tmp_path / "results" / "comparison.tsv")] == FEW

    assert finish(start(slurm, *command))[0] == 0
    assert (tmp_path / "granted").read_text().count("\n") == 4, "finished runs were submitted again"


def test_a_job_out_of_time_is_requeued_and_finishes_without_its_launcher(tmp_path, slurm, whole_run, stalling):
    """The test sends the signal that Slurm sends shortly before the time limit."""

    def ask(*command):
        return subprocess.run(command, env=slurm, capture_output=True, text=True, check=True).stdout.strip()

    out = tmp_path / "results"
    launcher = start(slurm | stalling, *COMMAND, "launcher=slurm", "launcher.cpus=1", "launcher.minutes=10")
    try:
        wait_for(lambda: recorded(out), "the first locus")
        job = ask("squeue", "--noheader", "--format=%i")
        ask("scancel", "--signal=USR2", job)
    finally:
        launcher.kill()
        launcher.communicate()
    wait_for(lambda: ask("squeue", "--noheader", "--format=%t") in ("PD", ""), "the requeue")
    # This only shortens the wait, and fails if the job has started already.
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+6"], env=slurm, capture_output=True)
    wait_for(lambda: not ask("squeue", "--noheader"), "the second attempt")
    assert "Carrying on: 1 of 20" in next(out.glob("slurm/*_0_log.err")).read_text()
    assert_same_run(out, whole_run)
