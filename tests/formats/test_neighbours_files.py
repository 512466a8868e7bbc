"""Files as the field's other programs write them."""

import gzip

import numpy as np
import pytest
from Bio import bgzf

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.kinds import alignment_format
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import read_tree, tree_texts
from phyloacc_gpu.formats.sequences import read_sequences
from phyloacc_gpu.formats.text import files_in, read_names, read_text
from tests.support.texts import MOD, RESAVED


@pytest.fixture
def save(tmp_path):
    def save(content, name="uce-1.fa"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Canis_lupus.chr1:0-60(+) id:chr1.cnee1", "Canis_lupus"),
        ("Canis_lupus::chr1:0-60", "Canis_lupus"),
        ("Canis_lupus.chr1(+):100-200|hg38_0", "Canis_lupus"),
        ("Canis_lupus/1-60", "Canis_lupus"),
        ("gene7|Canis_lupus", "Canis_lupus"),
        ("Canis_lupus@gene7", "Canis_lupus"),
        ("uce-1_Canis_lupus |uce-1", "Canis_lupus"),
        ("Canis\N{NO-BREAK SPACE}lupus", "Canis_lupus"),
        ("GCA_1.2.NC_7.1:5-9", "GCA_1.2"),
        ("Canis_lupus_dingo", "Canis_lupus_dingo"),
        ("Canis_lupus_dingo.chr1:0-60", "Canis_lupus_dingo"),
        ("fox aligned to Canis_lupus", "fox"),
    ],
)
def test_a_header_may_hold_more_than_the_species(save, header, name):
    assert list(read_sequences(save(f">{header}\nACGT\n"), ["Canis_lupus", "GCA_1", "GCA_1.2"])) == [name]


def test_two_headers_that_name_one_species_are_both_shown(save):
    with pytest.raises(InputError, match=r"two sequences named dog \('dog.chr1:0-4' and 'dog.chr9:0-4'\)"):
        read_sequences(save(">dog.chr1:0-4\nACGT\n>dog.chr9:0-4\nACGT\n"), ["dog"])


@pytest.mark.parametrize("way", RESAVED)
@pytest.mark.parametrize(
    "text",
    [
        "charset a = 1-60;\ncharset b = 61-140;\n",
        "#NEXUS\nbegin sets; [two]\nCHARSET 'a'=1 - 60; charset b = 61-140;\ncharpartition all = 1:a, 2:b;\nend;\n",
        "DNA, a = 1-60\nGTR{1,2}+G, b=61-140\n",
        "a = 1-60\nb\t=\t61-140\n",
        "alignment = all.phy;\n[data_blocks]\na = 1-60;\nb = 61-140;\n[schemes]\nsearch = greedy;\n",
        '##gff-version 2\nc\tPHAST\tx\t1\t60\t.\t+\t.\tid "a"\nc\tPHAST\tx\t61\t140\t.\t+\t.\tid "b"\n',
        "c\t.\tenhancer\t1\t60\t.\t.\t.\tID=a\nc\t.\tsilencer\t61\t140\t.\t.\t.\tName=b;note=1-2\n",
    ],
)
def test_partitions_and_gff_count_from_one(save, text, way):
    regions = read_regions(save(RESAVED[way](text)))
    assert (regions.names.tolist(), regions.starts.tolist(), regions.ends.tolist()) == (["a", "b"], [0, 60], [60, 140])


@pytest.mark.parametrize("name", ["g1\t", "gene 1 ", "g1.treefile:", "g1,", ">g1\n", "tree g1 = "])
def test_a_gene_tree_may_follow_its_name(save, name):
    path = save(f"{name}(a,\n(b,c));\n{name}[&U](a,c);")
    assert [text for text, _ in tree_texts(path)] == ["(a, (b,c));", "[&U](a,c);"]


def test_an_average_of_two_models_is_made_reversible(save, caplog):
    model, _ = read_mod(save(MOD.replace("-0.870000    0.110000", "-0.872000    0.112000")))
    assert model.exchangeabilities[0, 1] == model.exchangeabilities[1, 0] == pytest.approx((0.56 + 0.55) / 2)
    assert "differ by up to 1.8%" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"#taf version:1\nGG ; i 0 a.c 0 + 9\n"), "TAF format.* taffy view"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HAL format.* cactus-hal2maf"),
        ("NSEQS = 4\nLENGTH = 9\n", "SS format.* msa_view"),
        ("CLUSTAL W (1.83)\n\na ACGT\n", "Clustal format"),
        ("##fileformat=VCFv4.2\n", "VCF, which holds no alignment"),
    ],
)
def test_a_format_that_is_not_read_is_named(save, content, message):
    with pytest.raises(InputError, match=message):
        alignment_format(save(content))


def test_a_bgzip_file_that_stops_between_two_blocks_is_refused(save, tmp_path):
    text = "".join(np.random.default_rng(1).choice(list("ACGT"), 100_000))
    with bgzf.BgzfWriter(tmp_path / "whole.gz") as file:
        file.write(text)
    assert read_text(tmp_path / "whole.gz") == text
    with (tmp_path / "whole.gz").open("rb") as file:
        _, first_block, *_ = next(bgzf.BgzfBlocks(file))
    with pytest.raises(InputError, match="cut off"):
        read_text(save((tmp_path / "whole.gz").read_bytes()[:first_block], "cut.gz"))


def test_odd_spaces_are_no_part_of_a_name(save):
    assert read_names(save("Mus\N{NO-BREAK SPACE}caroli\N{ZERO WIDTH SPACE}\n")) == ["Mus caroli"]
    assert read_tree(save("(a\N{NO-BREAK SPACE}:1,b:1);")).tip_names() == ["a", "b"]


def test_subfolders_are_searched_if_the_folder_has_no_files_of_its_own(save, tmp_path):
    for name in ("x/chr10/a.fa", "x/chr2/b.fa", "x/.snakemake/c.fa", "notes.txt"):
        save("", name)
    (tmp_path / "x/chr2/circle").symlink_to(tmp_path / "x")
    assert files_in(tmp_path, [".fa"]).names.tolist() == ["x/chr2/b.fa", "x/chr10/a.fa"]
    save("", "own.fa")
    assert files_in(tmp_path, [".fa"]).names.tolist() == ["own.fa"]
