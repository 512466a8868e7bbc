"""The program, as users call it."""

import dataclasses
import json
import subprocess
import sys

import dendropy
import h5py
import numpy as np
import pytest
from omegaconf import OmegaConf

from phyloacc_gpu.common import hardware
from phyloacc_gpu.common.device import NoDeviceError
from phyloacc_gpu.drivers import backends
from phyloacc_gpu.formats import fasta
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.results.gene_trees import gene_trees
from phyloacc_gpu.sampler.settings import Settings
from tests.support.runs import call, read_table

MODEL = ["input.model=neutral.mod", "input.coalescent_tree=coalescent.tre", "species.outgroup=[reptiles]"]
TARGETS = "species.targets=[divers,walkers]"
RUN = ["run", *MODEL, TARGETS, "input.alignment=loci.fa", "input.bed=loci.bed"]
FEW = [*RUN, "input.ids=[L0,L6]"]


def no_device():
    raise NoDeviceError("none here")


@pytest.fixture(autouse=True)
def here(in_example, monkeypatch):
    monkeypatch.setattr(hardware, "visible_devices", no_device)
    return in_example


@pytest.mark.parametrize("mode", ["gt", "st"])
def test_run_finds_the_accelerated_loci_of_the_example(here, mode, caplog, capsys):
    before = set(here.iterdir())
    call(*RUN, f"mode={mode}")
    assert set(here.iterdir()) - before == {here / "results"}
    assert "Backend: cpu (the job is too small" in caplog.text
    assert "20/20 loci" in capsys.readouterr().err

    rows = read_table(here / "results" / "loci.tsv")
    for row, truth in zip(rows, read_table(here / "truth.tsv"), strict=True):
        assert (row["locus"], row["status"], row["mode"], row["q_value"]) == (truth["locus"], "ok", mode, "NA")
        assert row["best_model"] == ("M1" if truth["scenario"] == "target" else "M0")
        assert (row["loglik_m0"] == row["loglik_m2_se"] == "NA") == (mode == "gt")
    assert {"diver1", "diver2", "walker1", "walker2", "walkers"} <= set(rows[6]["accelerated_m1"].split(","))

    with h5py.File(here / "results" / "results.h5") as file:
        assert file.attrs["format_version"] == 1
        assert json.loads(file.attrs["config"])["prior"]["r1"]["shape"] == 5
        assert json.loads(file.attrs["identity"])["input.model"].startswith("sha256:")
        assert [axis.label for axis in file["state_probability"].dims] == ["locus", "model", "branch", "state"]
        np.testing.assert_allclose(file["log_bf"][:, 0], [float(row["log_bf1"]) for row in rows], atol=1e-4)
        np.testing.assert_allclose(file["state_probability"][:].sum(axis=3), 1, rtol=1e-5)
        assert not (file["pattern"][:, 0] == 2).any()
        assert ("gene_tree_parent" in file) == (mode == "gt")


@pytest.mark.parametrize("option", ["mode=st", "sampler.evidence_se=1", "sampler=site_blocks"])
def test_log_evidences_are_given_where_they_were_measured(here, option):
    call(*FEW, option)
    for row in read_table(here / "results" / "loci.tsv"):
        m0, m1, m2 = (float(row[f"loglik_m{model}"]) for model in range(3))
        assert [float(row[f"log_bf{n}"]) for n in (1, 2, 3)] == pytest.approx([m1 - m0, m1 - m2, m2 - m0], abs=1e-3)
        assert m0 < -100


def test_gene_trees_come_out_as_five_distinct_topologies(here):
    call(*FEW)
    chances, texts = zip(*gene_trees(here / "results" / "results.h5", "L6", "M1"), strict=True)
    assert list(chances) == sorted(chances, reverse=True)
    assert 0 < sum(chances) <= 1
    trees = dendropy.TreeList.get(data="".join(texts), schema="newick", rooting="force-rooted")
    assert len(trees.taxon_namespace) == 10
    assert len({frozenset(tree.encode_bipartitions()) for tree in trees}) == 5
    length = {leaf.taxon.label: leaf.edge_length for leaf in trees[0].leaf_nodes()}
    assert length["diver2"] > 2 * length["crow"]


def test_without_targets_only_m0_and_m2_are_fitted(here):
    call(*FEW, "species.targets=[]")
    null, accelerated = read_table(here / "results" / "loci.tsv")
    assert {null[key] for key in ("loglik_m1", "loglik_m1_se", "log_bf1", "log_bf2_se", "r2_m1")} == {"NA"}
    assert (null["best_model"], accelerated["best_model"]) == ("M0", "M2")


def test_a_bad_locus_has_a_row_of_na_in_its_place(here):
    (here / "loci.bed").write_text("x\t0\t50\t=first\nx\t60\t60\tnothing\nx\t20\t90\tlast\n")
    call(*RUN)
    rows = read_table(here / "results" / "loci.tsv")
    assert [(row["locus"], row["status"]) for row in rows] == [
        ("'=first", "ok"),
        ("nothing", "no_data"),
        ("last", "ok"),
    ]
    assert {rows[1][key] for key in ("loglik_m0", "log_bf1", "log_bf3_se", "best_model", "accelerated_m2")} == {"NA"}


def test_without_a_bed_the_alignment_is_one_locus(here):
    call(*RUN, "input.bed=null", "mode=st", "sampler.max_effort=1")
    assert [row["locus"] for row in read_table(here / "results" / "loci.tsv")] == ["loci"]


def test_results_are_neither_redone_nor_overwritten_unasked(here):
    results, table = here / "results" / "results.h5", here / "results" / "loci.tsv"
    call(*FEW)
    written, text = results.stat().st_mtime_ns, table.read_text()
    table.unlink()
    call(*FEW, "threads=1")
    assert (results.stat().st_mtime_ns, table.read_text()) == (written, text)

    (here / "loci.bed").write_text("x\t0\t50\tL0\nx\t50\t90\tL6\n")
    with pytest.raises(SystemExit, match=r"another input\.bed, seed\. .*overwrite=true"):
        call(*FEW, "seed=2")
    assert table.read_text() == text
    call(*FEW, "seed=2", "overwrite=true")
    assert table.read_text() != text

    results.unlink()
    with pytest.raises(SystemExit, match="another seed"):
        call(*FEW)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("input.alignment=absent.fa", "absent.fa is not a file"),
        ("input.alignment=neutral.mod", "neutral.mod: found no sequences"),
        ("input.model=loci.fa", "loci.fa: found 0 BACKGROUND"),
        ("input.bed=truth.tsv", "truth.tsv, line 1"),
        ("input.coalescent_tree=null", "theta.value, or use mode=st"),
        ("input.ids=[L99]", "'L99' is no locus"),
        ("species.targets=[Divers]", "nearest names are divers"),
        ("mode=both", "one of gt, st, adaptive"),
        ("threads=0", "threads=0: expected a whole number"),
        ("seed=one", "seed=one: expected a whole number"),
        ("theta.value=-1", "theta.value=-1: expected a number"),
        ("prior.r1.scale=25", "scale and not a rate"),
        ("prior.reversal=maybe", "true or false"),
        ("+sampler.replicas=3", "nearest are sampler.replicates"),
        ("backend=cuda", "none here"),
        ("out=loci.fa", "loci.fa"),
    ],
)
def test_bad_input_is_refused_before_any_sampling(here, override, message, capsys):
    with pytest.raises(SystemExit, match=f"^Error: .*{message}"):
        call(*RUN, override)
    assert "loci |" not in capsys.readouterr().err
    assert not (here / "results").exists()


def test_an_alignment_that_is_not_dna_is_refused(here):
    (here / "loci.fa").write_text(">crow\nMEEPQSDPSVEPPLSQETFS\n")
    with pytest.raises(SystemExit, match="crow is not DNA, from column 2"):
        call(*RUN)


def test_the_real_program_fails_with_one_message_and_no_traceback(here):
    done = subprocess.run([sys.executable, "-m", "phyloacc_gpu", "run"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: input.alignment is not set. Add input.alignment=... to the command.\n",
    )


def test_help_imports_no_compiler(here):
    command = [sys.executable, "-X", "importtime", "-m", "phyloacc_gpu", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "coalescent_tree" in done.stdout
    assert "llvmlite" not in done.stderr


def test_a_users_yaml_file_sits_between_the_defaults_and_the_command_line(here, capsys):
    (here / "mine.yaml").write_text("mode: st\nseed: 5\nsampler:\n  site_blocks: 3\n")
    call("run", "--config-path", ".", "--config-name", "mine", "--cfg", "job", "seed=6")
    config = OmegaConf.create(capsys.readouterr().out)
    assert (config.mode, config.seed, config.sampler.site_blocks, config.sampler.max_effort) == ("st", 6, 3, 200)


def test_a_printed_config_runs_as_a_users_file(here, capsys):
    call(*FEW, "sampler=site_blocks", "--cfg", "job")
    (here / "saved.yaml").write_text(capsys.readouterr().out)
    call("run", "--config-name", "saved.yaml")
    with h5py.File(here / "results" / "results.h5") as file:
        assert json.loads(file.attrs["config"])["sampler"]["site_blocks"] == 10


def test_the_configs_defaults_are_the_librarys(capsys):
    call("run", "--cfg", "job")
    config = OmegaConf.to_container(OmegaConf.create(capsys.readouterr().out))
    assert config["sampler"] == dataclasses.asdict(Settings())
    assert config["prior"] == dataclasses.asdict(Priors())


def test_multirun_gives_each_job_a_folder(here):
    call(*FEW, "--multirun", "mode=gt,st")
    assert [read_table(here / "results" / job / "loci.tsv")[0]["mode"] for job in "01"] == ["gt", "st"]


def test_auto_takes_a_working_gpu_and_says_so(here, make_device, monkeypatch, caplog):
    monkeypatch.setattr(backends, "WORTH_A_GPU_SECONDS", 0)
    call(*RUN, "input.ids=L2", "mode=st", "out=without")
    assert "Backend: cpu (none here)" in caplog.text
    monkeypatch.setattr(hardware, "visible_devices", lambda: (make_device(),))
    call(*RUN, "input.ids=L2", "mode=st", "threads=1")
    assert "Backend: cuda, on emulated GPU" in caplog.text
    assert read_table(here / "results" / "loci.tsv")[0]["best_model"] == "M0"


def test_doctor_passes_a_sound_backend_and_fails_a_broken_one(make_device, monkeypatch, capsys):
    call("doctor")
    assert capsys.readouterr().out.count("ok     cpu") == 5
    monkeypatch.setattr("phyloacc_gpu.drivers.checks.LIKELIHOOD_CASES", [(5, 40, 1)])  # the emulator is slow
    monkeypatch.setattr("phyloacc_gpu.commands.doctor.TIPS", 5)
    broken = make_device(edit=lambda text: text.replace("expm1f", "expf"))
    monkeypatch.setattr(hardware, "visible_devices", lambda: (broken,))
    with pytest.raises(SystemExit, match="checks failed"):
        call("doctor")
    assert "FAILED cuda" in capsys.readouterr().out


def test_simulate_writes_inputs_for_run_and_their_truth(here):
    simulate = ["simulate", *MODEL, TARGETS, "loci=6", "sites=[200,400]", "accelerated_share=0.5"]
    call(*simulate)
    call(*simulate)
    with pytest.raises(SystemExit, match="another seed"):
        call(*simulate, "seed=2")
    call(*simulate, "out=twin")
    assert (here / "twin" / "loci.fa").read_text() == (here / "simulated" / "loci.fa").read_text()

    files = {"alignment": "loci.fa", "bed": "loci.bed", "model": "neutral.mod", "coalescent_tree": "coalescent.tre"}
    call(*RUN, *(f"input.{key}=simulated/{name}" for key, name in files.items()))
    truths, rows = read_table(here / "simulated" / "truth.tsv"), read_table(here / "results" / "loci.tsv")
    assert [row["best_model"] == "M1" for row in rows] == [truth["scenario"] == "target" for truth in truths]
    assert sum(truth["accelerated"] != "none" for truth in truths) == 3
    assert all(200 <= int(row["sites"]) <= 400 for row in rows)


def test_simulate_draws_states_from_a_models_prior(here):
    call("simulate", *MODEL, "states=M2", "loci=30", "sites=5")
    truths = read_table(here / "simulated" / "truth.tsv")
    assert len({truth["accelerated"] for truth in truths}) > 10
    assert not any("lizard" in truth["accelerated"] for truth in truths)


def test_simulate_does_not_overwrite_a_users_files():
    with pytest.raises(SystemExit, match=r"loci\.fa exists already"):
        call("simulate", *MODEL, "out=.")


def test_a_simulation_is_the_same_in_any_size_of_buffer(here, monkeypatch):
    call("simulate", MODEL[0], "mode=st", "loci=9", "sites=[5,50]", "out=whole")
    monkeypatch.setattr(fasta, "_BUFFERED_BASES", 300)
    call("simulate", MODEL[0], "mode=st", "loci=9", "sites=[5,50]", "out=parts")
    assert (here / "parts" / "loci.fa").read_text() == (here / "whole" / "loci.fa").read_text()
