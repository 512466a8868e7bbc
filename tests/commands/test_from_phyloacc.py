"""PhyloAcc's settings files, and its priors."""

import json
import math

import h5py
import pytest

from phyloacc_gpu import Beta, InputError, Priors, prior_preset
from phyloacc_gpu.commands.from_phyloacc import translate
from tests.support.runs import call, read_table

PARAMETERS = """# A run
PHYTREE_FILE neutral.mod
ALIGN_FILE loci.fa
SEG_FILE\tloci.bed
ID_FILE rows.txt
RESULT_FOLDER theirs
PREFIX test
TARGETSPECIES diver1;diver2;walker1;walker2
CONSERVE wader;finch;crow;dove
OUTGROUP lizard;turtle;
BURNIN 400
HYPER_LRATE_B 4  # rarer
CONSERVE_PRIOR_AA 3
SEED 5
"""
YAML = """aln_file: loci.fa
bed_file: loci.bed
id_file:
mod_file: neutral.mod
coal_tree: coalescent.tre
targets: divers;walkers
outgroup: [lizard, turtle]
run_mode: GT
dollo_flag: True
filter_alns: False
cluster_part: shared
phyloacc_opts: 'ACCE_PRIOR_A 12; ROPT 0;'
"""


@pytest.fixture
def read(tmp_path, in_example):
    (tmp_path / "rows.txt").write_text("0\n6\n")

    def read(text, **typed):
        (tmp_path / "settings").write_bytes(text.encode())
        return translate(tmp_path / "settings", typed)

    return read


def test_the_presets_are_phyloaccs_defaults():
    assert prior_preset("default") == Priors()
    assert prior_preset("phyloacc_gt") == Priors(reversal=True, deleted_weight=0.5)
    assert prior_preset("phyloacc_st") == Priors(Beta(3, 1), Beta(1, 9), Beta(1, 9), reversal=True, deleted_weight=0.01)


def test_run_takes_a_parameter_file_and_the_command_line_wins(read, tmp_path, caplog):
    read(PARAMETERS)
    caplog.clear()
    call("run", "from_phyloacc=settings", "seed=9", "backend=cpu")
    rows = read_table(tmp_path / "theirs" / "loci.tsv")
    assert [(row["locus"], row["mode"], row["best_model"]) for row in rows] == [("L0", "st", "M0"), ("L6", "st", "M1")]
    with h5py.File(tmp_path / "theirs" / "results.h5") as file:
        config = json.loads(file.attrs["config"])
    assert (config["seed"], config["filter"]["min_sites"]) == (9, 50)
    assert (config["prior"]["alpha"], config["prior"]["beta"]) == ({"a": 3, "b": 1}, {"a": 1, "b": 4})
    assert any("no meaning here" in message and "BURNIN" in message for message in caplog.messages)
    assert "line 13: CONSERVE_PRIOR_AA is not a key of PhyloAcc" in caplog.text

    call("run", "from_phyloacc=settings", "prior=phyloacc_gt", "out=ours", "input.ids=L1", "backend=cpu")
    with h5py.File(tmp_path / "ours" / "results.h5") as file:
        assert json.loads(file.attrs["config"])["prior"]["beta"] == {"a": 1, "b": 1}
        assert file["locus"].asstr()[:].tolist() == ["L1"]


def test_a_yaml_file_gives_the_same_keys(read, caplog):
    expected = {
        "mode": "gt",
        "input.coalescent_tree": "coalescent.tre",
        "species.targets": ["divers", "walkers"],
        "species.outgroup": ["lizard", "turtle"],
        "prior.reversal": False,
        "prior.beta.b": 1,
        "prior.r2.shape": 12,
        "prior.r1.upper": math.inf,
        "filter.min_informative_sites": 1,
    }
    values = read(YAML)
    assert {key: values[key] for key in expected} == expected
    assert not {"input.ids", "filter.gappy_columns"} & values.keys()
    assert "cluster_part" in caplog.text


@pytest.mark.parametrize("text", [PARAMETERS, YAML])
def test_a_file_saved_on_windows_reads_the_same(read, text):
    assert read("\ufeff" + text.replace("\n", " \r\n\r\n")) == read(text)


def test_a_coalescent_tree_means_gt_and_no_regain_means_dollo(read):
    values = read(PARAMETERS + "TREE_IN_COALESCENT_UNIT coalescent.tre\nHYPER_LRATE2_A 0\n")
    assert (values["mode"], values["prior.alpha.a"], values["prior.reversal"]) == ("gt", 1, False)


def test_species_in_no_group(read, caplog):
    assert read(PARAMETERS.replace("TARGETSPECIES", "#"))["species.targets"] == [
        "diver1",
        "diver2",
        "walker1",
        "walker2",
    ]
    assert "no group" not in caplog.text
    read(PARAMETERS.replace(";dove", ""))
    assert "puts dove in no group" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PARAMETERS + "NLB 0,6", "line 15: NLB is '0,6'. Expected a number"),
        (PARAMETERS + "SEED 6", "line 15: SEED has another value on line 14"),
        (PARAMETERS.replace("rows.txt", "loci.bed"), "'L0' is no row of loci.bed"),
        (YAML.replace("GT", "both"), "line 8: run_mode is 'both'"),
        (YAML + "aln_dir: loci", "both aln_file and aln_dir"),
        ("input:\n  model: neutral.mod", "use --config-name"),
        ("", "found none of PhyloAcc's keys"),
    ],
)
def test_a_faulty_file_is_refused_by_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_other_commands_take_the_file_too(in_example):
    (in_example / "rows.txt").write_text("0\n2\n")
    (in_example / "params.txt").write_text(PARAMETERS + "TREE_IN_COALESCENT_UNIT coalescent.tre\n")
    call("summarize", "from_phyloacc=params.txt", "trial_seconds=0")
    assert [row["locus"] for row in read_table("theirs/summary.tsv")] == ["L0", "L2"]
    call("theta", "from_phyloacc=params.txt", "theta.value=0.03", "out=theta")
    assert {row["theta"] for row in read_table("theta/thetas.tsv")} == {"0.03"}
    call("simulate", "from_phyloacc=params.txt", "loci=2", "accelerated_share=1", "out=simulated")
    assert "walker1" in read_table("simulated/truth.tsv")[0]["accelerated"]
