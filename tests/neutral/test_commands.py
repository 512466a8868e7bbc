"""From a MAF, a tree and a GFF to results, and the check of a model's scale."""

import re
from pathlib import Path

import numpy as np
import pytest

import phyloacc_gpu
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.mod import read_mod, read_model_table
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.inputs.models import read_models
from phyloacc_gpu.inputs.options import InputOptions, ModelOptions
from phyloacc_gpu.jobs.opening import open_source
from phyloacc_gpu.model.simulation import States, simulate_locus
from tests.support.runs import EXAMPLE, call, read_table
from tests.support.texts import MOD

LETTERS = np.array(list("?AC?G???T"))
GENOME = ["input.alignment=genome.maf", "input.tree=topology.tre", "input.annotation=genes.gff", "threads=1"]
CODONS = {"chr1": 8000, "chrX": 6000, "chrY": 100}


@pytest.fixture
def genome(in_example):
    """Genes of glycines with neutral third bases, which are twice as fast on chrX. The example's loci lie on chr7."""
    (problem,) = read_models(ModelOptions(model=EXAMPLE / "neutral.mod")).problems
    species, random = problem.species, np.random.default_rng(1)
    lines = Path("loci.fa").read_text().split()
    chromosomes = {"chr7": {name[1:]: row for name, row in zip(lines[::2], lines[1::2], strict=True)}}
    for name, codons in CODONS.items():
        species.lengths[:] *= (rate := 1 + (name == "chrX"))
        bases = simulate_locus(problem, States(np.zeros(len(species.names), int)), codons, random).bases
        species.lengths[:] /= rate
        chromosomes[name] = {
            tip: "GG" + "GG".join(LETTERS[row]) for tip, row in zip(species.tip_names, bases, strict=True)
        }
    with Path("genome.maf").open("w") as file:
        for name, rows in chromosomes.items():
            file.writelines(["a\n", *(f"s {tip}.{name} 0 {len(row)} + 99999 {row}\n" for tip, row in rows.items())])
    Path("genes.gff").write_text("".join(f"{name}\t.\tCDS\t1\t{3 * n}\t.\t+\t0\tID=g\n" for name, n in CODONS.items()))
    Path("topology.tre").write_text(re.sub(r":[\d.]+", "", format_newick(species.as_tree())))
    Path("elements.bed").write_text(re.sub(r"(?m)^L\d+", "chr7", Path("loci.bed").read_text()) + "chr1\t0\t90\tgene\n")
    return species


def length_of(path):
    return sum(filter(None, read_mod(Path(path))[1].lengths))


def test_a_run_without_a_model_fits_the_one_that_neutral_writes(genome):
    call("neutral", *GENOME)
    keys = ["input.bed=elements.bed", "species.targets=divers,walkers", "mode=st", "backend=cpu", "filter.coding=true"]
    for _ in range(2):
        call("run", *GENOME, *keys, "input.ids=L6,gene")
    assert Path("results/neutral.mod").read_text() == Path("neutral/neutral.mod").read_text()
    assert not Path("results/unfinished").exists()
    names = ("status", "best_model", "coding_share", "several_copies")
    assert [[row[name] for name in names] for row in read_table("results/loci.tsv")] == [
        ["ok", "M1", "0", "none"],
        ["coding", "NA", "1.0000", "none"],
    ]
    call("summarize", *GENOME, *keys, "trial_seconds=0")
    assert "20 ok, 1 coding" in Path("summary/summary.txt").read_text()


def test_each_large_chromosome_gets_a_model_of_its_own(genome):
    call("neutral", *GENOME, "neutral.by_chromosome=true", "neutral.gc=0.4", "neutral.substitution=SSREV")
    table = read_model_table(Path("neutral/neutral-models.tsv"))
    assert list(table) == ["chr1", "chrX", "*"]
    assert [length_of(table[name]) / genome.lengths.sum() for name in ("chr1", "chrX")] == pytest.approx([1, 2], 0.04)
    assert read_mod(table["chrX"])[0].frequencies.tolist() == [0.3, 0.2, 0.2, 0.3]
    assert len(read_models(ModelOptions(model=Path("neutral/neutral-models.tsv"))).problems) == 3


def test_an_unrooted_tree_stays_so_and_loses_the_species_that_have_no_sites(in_example, caplog):
    Path("a.tre").write_text("(diver1,(crow,finch,dove),((lizard,turtle),absent));")
    model = phyloacc_gpu.fit_neutral("loci.fa", "a.tre", out="a")
    tree = read_mod(model)[1]
    assert (len(tree.children()[-1]), tree.lengths.count(0), "absent" in tree.labels) == (3, 1, False)
    assert "left out of the model: absent" in caplog.text
    rooted = phyloacc_gpu.fit_neutral("loci.fa", "a.tre", outgroup=["lizard", "turtle"], out="b")
    assert len(read_mod(rooted)[1].children()[-1]) == 2
    assert length_of(rooted) == pytest.approx(length_of(model), rel=1e-3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("neutral input.bed=few.bed", "found 999 sites .* needs at least 1,000"),
        ("neutral input.bed=few.bed input.annotation=few.bed", "each say which sites are neutral"),
        ("neutral species.outgroup=reptiles", "species.outgroup has no effect .* rooted already"),
        ("neutral neutral.gc=41", "expected genome, or a share"),
        ("run", "input.model is not set. .* input.tree and input.annotation"),
        ("run input.annotation=few.bed", "input.bed is not set.* phastCons"),
        ("run input.annotation=few.bed input.bed=few.bed species.targets=diver", "has no 'diver'"),
        ("run input.model=neutral.mod", "input.tree has no effect"),
        ("run input.annotation=few.bed theta.value=0.1 input.gene_trees=few.bed", "input.gene_trees has no effect"),
        ("run input.annotation=few.bed mode=st theta.scale=2", "theta.scale has no effect"),
        ("summarize input.annotation=few.bed adaptive.low_share=0.5", "adaptive.low_share has no effect"),
        ("summarize input.annotation=few.bed input.counted_from=1", "input.counted_from has no effect"),
    ],
)
def test_refusals(in_example, command, message):
    Path("few.bed").write_text("a\t0\t999\n")
    with pytest.raises(SystemExit, match=message):
        call(*command.split(), "input.alignment=loci.fa", "input.tree=coalescent.tre")


def opened(model, **options):
    Path("scaled.mod").write_text(model)
    files = {"alignment": Path("loci.fa"), "bed": Path("loci.bed"), "model": Path("scaled.mod")}
    return open_source(InputOptions(**files | options, mode="st", targets=["divers", "walkers"]), Path("cache"))


def scaled(factor):
    return re.sub(r":([\d.]+)(?=[,)])", lambda found: f":{float(found[1]) * factor:.6g}", MOD)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (scaled(10), "seems too long"),
        (scaled(0.1), "seems too short"),
        (scaled(500), "half of the tree's branches"),
        (re.sub(r":[\d.]+(?=[,)])", ":1", MOD), "branches are 1.01 or longer"),
    ],
    ids=["ten times", "a tenth", "years", "ones"],
)
def test_lengths_that_cannot_be_neutral_stop_a_run_and_summarize_says_so(in_example, model, message):
    with pytest.raises(InputError, match=message):
        opened(model)
    assert len(opened(model, check_scale=False).catalogue) == 20
    call("summarize", "input.alignment=loci.fa", "input.bed=loci.bed", "input.model=scaled.mod", "trial_seconds=0")
    assert "A run would stop" in Path("summary/summary.txt").read_text()


def test_believable_lengths_pass_and_one_odd_locus_draws_a_warning(in_example, caplog):
    for factor in (0.2, 1, 3):  # at the first, the loci are neutral
        opened(scaled(factor))
    assert "seems too" not in caplog.text
    opened(scaled(0.02), bed=None)
    assert "too few loci to be sure" in caplog.text
