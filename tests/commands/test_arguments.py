"""Command lines as people type them."""

import subprocess

import pytest
import yaml

from phyloacc_gpu import __version__
from tests.support.runs import COMMAND, call


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "argument", "expected"),
    [
        ("run", "out=2024_01", "2024_01"),
        ("run", "out=0.10", "0.10"),
        ("run", "out=Zoë's runs (1), a=b", "Zoë's runs (1), a=b"),
        ("run", "out='quoted, for Hydra'", "quoted, for Hydra"),
        ("run", "input.bed=null", None),
        ("run", "species.targets=divers,walkers", "divers,walkers"),
        ("run", "species.targets=[]", []),
        ("run", "input.ids=[1_10, 1.10,chr1:5-9(+),true]", ["1_10", "1.10", "chr1:5-9(+)", "true"]),
        ("run", "input.ids=['a,b',c]", ["a,b", "c"]),
        ("plot", "locus=1_10", "1_10"),
        ("export", "loci=1_10", "1_10"),
        ("simulate", "loci=1_000", 1000),
        ("network-score", "input.markers=snps[2].vcf", "snps[2].vcf"),
    ],
)
def test_paths_and_names_are_taken_as_typed(command, argument, expected, capsys):
    call(command, argument, "--cfg", "job", "overwrite=true")
    value = yaml.safe_load(capsys.readouterr().out)
    assert value["overwrite"] is True
    for part in argument.partition("=")[0].split("."):
        value = value[part]
    assert value == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run thread=2", "thread is not an option of this command. The nearest are threads,"),
        ("run targets=a", r"The nearest are species\.targets\. "),
        ("run -m seed=1,2 thread=2", "The nearest are threads,"),
        ("run launcher=slurm launcher.acount=lab", r"The nearest are launcher\.account,"),
        ("run launcher.account=lab", "needs a launcher"),
        ("plot launcher=local", "launcher is not an option"),
        ("network-search markers=a.vcf", r"The nearest are input\.markers\. "),
        ("run --threads 2", "--threads is not an option. Write key=value"),
        ("run seed = 3", "'seed' is not key=value"),
        ("run study.yaml", "put --config-name before it"),
        ("run species.targets=[divers, walkers]", "the list is not closed"),
        ("run sampler=fast", "sampler=fast: expected one of default, site_blocks"),
        ("run launcher=pbs", "launcher=pbs: expected one of local, slurm, slurm_gpu"),
        ("run seed=1,2", "add --multirun"),
        ("simulate sites=50,80", r"'sites=\[50,80\]'"),
        ("run seed=(1", "cannot be read"),
    ],
)
def test_a_slip_gets_one_line_with_its_remedy(arguments, message, capsys):
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        call(*arguments.split())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("arguments", "text"), [("", "network-search"), ("help", "network-search"), ("run --version", __version__)]
)
def test_the_program_introduces_itself(arguments, text, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        call(*arguments.split())
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argument", "message"),
    [("species.targets=targts.txt", r"targts\.txt is not a file"), ("out=loci.tsv", r"out=loci\.tsv is a file")],
)
def test_a_missing_list_and_a_file_for_a_folder_are_named(tmp_path, argument, message):
    (tmp_path / "loci.tsv").touch()
    with pytest.raises(SystemExit, match=message):
        call(*COMMAND, argument)


@pytest.mark.parametrize("quote", ["", "'", "file"])
def test_the_launchers_setup_may_hold_the_shells_variables(quote, tmp_path, capsys):
    setup = 'echo "${HOME}/x" ${UNSET:-y} ${#HOME}'
    (tmp_path / "site.yaml").write_text(yaml.safe_dump({"launcher": {"setup": setup}}))
    given = ["--config-name", "site.yaml"] if quote == "file" else [f"launcher.setup={quote}{setup}{quote}"]
    call("run", "launcher=slurm", *given, "--cfg", "job", "--resolve")
    line = yaml.safe_load(capsys.readouterr().out)["launcher"]["setup"]
    assert subprocess.check_output(["/bin/sh", "-c", line], env={"HOME": "/me"}, text=True) == "/me/x y 3\n"
