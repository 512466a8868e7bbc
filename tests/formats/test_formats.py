"""Reading the neutral model, trees, alignments and loci."""

import gzip
import re
from unittest.mock import patch

import numpy as np
import pytest
from Bio.SeqIO.FastaIO import SimpleFastaParser
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.formats import fasta
from phyloacc_gpu.formats.bed import read_regions
from phyloacc_gpu.formats.decimals import number_rows, number_text
from phyloacc_gpu.formats.fasta import write_alignment
from phyloacc_gpu.formats.mod import read_mod, read_mod_thetas, read_model_table
from phyloacc_gpu.formats.newick import MAX_TIPS, format_newick, parse_newick, read_tree, tree_texts
from phyloacc_gpu.formats.sequences import read_sequences
from phyloacc_gpu.formats.table import write_table
from phyloacc_gpu.formats.text import files_in, read_names
from phyloacc_gpu.model.locus import GAP, LOWER_CASE
from phyloacc_gpu.model.species_tree import species_tree
from tests.support.texts import MOD, RESAVED, mod_with, newick_of, random_tree


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("way", RESAVED)
def test_a_mod_gives_its_rate_matrix_and_tree(save, way):
    model, tree = read_mod(save(RESAVED[way](MOD)))
    np.testing.assert_allclose(model.frequencies, [0.3, 0.2, 0.2, 0.3])
    np.testing.assert_allclose(model.rate_matrices(model.frequencies)[1], [0.165, -1.21, 0.13, 0.915])
    assert (tree.labels[:3], tree.lengths[:3]) == (["diver1", "diver2", "divers"], [0.035, 0.04, 0.03])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("A C G T", "A C G T -", "ALPHABET: A C G T -"),
        ("ORDER: 0", "ORDER: 2", "ORDER: 2"),
        ("ORDER: 0", "NRATECATS: 4", "without rate categories"),
        ("BACKGROUND", "FOREGROUND", "0 BACKGROUND lines"),
        ("0.300000 0.200000", "0,300000 0,200000", "BACKGROUND must be 4 numbers"),
        ("0.300000 0.200000", "0.400000 0.200000", "sum to 1"),
        ("-0.870000", "-0.970000", "rows that sum to 0"),
        ("-0.870000", "nan", "RATE_MAT must be 16 numbers"),
        ("0.110000    0.610000", "0.610000    0.110000", "not reversible"),
        ("root;", "root;\nALT_SUBST_MOD: divers:bgc", "ALT_SUBST_MOD: divers:bgc"),
        ("ORDER: 0", "SELECTION_PAR: 2", "SELECTION_PAR: 2"),
        ("diver2", "diver1", "the tip 'diver1' 2 times"),
        (")root;", ";", "not valid Newick"),
    ],
)
def test_a_mod_that_cannot_be_honoured_is_refused(save, old, new, message):
    with pytest.raises(InputError, match=f"input: .*{message}"):
        read_mod(save(MOD.replace(old, new)))


@given(st.lists(st.text("ab_ '(),:;[é-", min_size=1, max_size=5), min_size=2, max_size=2, unique=True))
def test_any_names_survive_newick(names):
    tree = Tree([2, 2, -1], [*(f"x{name}y" for name in names), None], [0.5, 1e-7, None])
    assert parse_newick(format_newick(tree), "test") == tree


def test_theta_suffixes_are_read_apart_from_the_lengths(save):
    plain = read_mod(save(MOD))
    assert read_mod_thetas(save(MOD)) is None
    path = save(re.sub(r":([\d.]+)(?=[,)])", r":\1#\g<1>e-1", MOD).replace("root;", "root#0.5;"))
    assert read_mod(path)[1] == plain[1]
    assert read_mod_thetas(path).lengths == pytest.approx([length / 10 for length in plain[1].lengths[:-1]] + [0.5])
    partly = read_mod_thetas(save(MOD.replace("divers:0.03", "divers:0.03#2e-2")))
    assert partly.lengths[:4] == [None, None, 0.02, None]


@pytest.mark.parametrize("way", RESAVED)
def test_a_table_of_models_has_paths_from_its_own_folder(save, tmp_path, way):
    (tmp_path / "my x.mod").touch()
    (tmp_path / "auto.mod").touch()
    table = read_model_table(save(RESAVED[way]("chromosome\tmodel\nchrX\tmy x.mod\n* auto.mod\n")))
    assert table == {"chrX": tmp_path / "my x.mod", "*": tmp_path / "auto.mod"}
    assert read_model_table(save(MOD)) is None
    with pytest.raises(InputError, match=r"line 2: .*chrY absent\.mod"):
        read_model_table(save("chrX auto.mod\nchrY absent.mod\n"))


def test_mp_ests_result_is_taken_from_its_nexus_file():
    text = """#Nexus
    Begin trees;
      translate
        1 a_x,
        2 b,
        3 c;
      tree round100 [-20.5] = ((1:9.0,3:9.0):0.1,2:9.0);
      tree mpest [-10.5] = ((1:9.0,2:9.0):0.5,3:9.0);
    end;"""
    assert format_newick(parse_newick(text, "test")) == "((a_x:9,b:9):0.5,c:9);"


def test_astrals_full_annotations_are_one_label():
    assert parse_newick("((a,b)'[q1=0.9;q2=0.1]':0.5,c,d);", "test").lengths[2] == 0.5


def test_a_file_of_trees_may_wrap_them(save):
    assert [text for text, _ in tree_texts(save("(a,b);\n\n(a,\nc);\n(b,c)"))] == ["(a,b);", "(a, c);", "(b,c)"]


def test_a_folder_is_listed_in_natural_order_without_hidden_files(tmp_path):
    for name in ("L10.fa", "L2.FA.gz", "._L2.fa", "L1.fa.fai", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub.fa").mkdir()
    assert [path.name for path in files_in(tmp_path, [".fa"])] == ["L2.FA.gz", "L10.fa"]


@pytest.mark.parametrize("way", RESAVED)
def test_a_file_of_names(save, way):
    assert read_names(save(RESAVED[way]("# targets\nMus musculus\nrat; cat\n"))) == ["Mus musculus", "rat", "cat"]


def test_names_that_differ_in_case_or_are_numbers_stay_apart():
    assert parse_newick("((a,A),(2,1))", "test").tip_names() == ["a", "A", "2", "1"]


def caterpillar(tips):
    return "(" * (tips - 1) + "t0:1" + "".join(f",t{tip}:1):1" for tip in range(1, tips)) + ";"


def test_the_deepest_allowed_tree_loads_and_a_larger_one_is_refused():
    assert len(parse_newick(caterpillar(MAX_TIPS), "test").tip_names()) == MAX_TIPS
    with pytest.raises(InputError, match="at most 10,000 tips"):
        parse_newick(caterpillar(MAX_TIPS + 1), "test")


@pytest.mark.parametrize("way", [*RESAVED, "gzip"])
def test_fasta_gives_sets_of_bases_and_marks_gaps_and_case(save, way):
    text = ">stranger\nAAAAAAAA\n> B a description\nacgu\nRYnN\n>A\nAC-? *BVX\n"
    path = save(gzip.compress(text.encode()) if way == "gzip" else RESAVED[way](text))
    lower = [code | LOWER_CASE for code in (1, 2, 4, 8)]
    expected = {"stranger": [], "B": [*lower, 5, 10, 15, 15], "A": [1, 2, GAP, 15, 15, 14, 7, 15]}
    assert {name: list(codes) for name, codes in read_sequences(path, ["A", "B", "absent"]).items()} == expected


@given(st.lists(st.text("ACgtN- \n", max_size=40), min_size=1, max_size=4), st.integers(1, 30), st.integers(8, 20))
def test_fasta_reads_as_in_biopython_wherever_its_pieces_end(tmp_path_factory, sequences, piece, longest_header):
    path = tmp_path_factory.getbasetemp() / "pieces.fa"
    path.write_text("".join(f">s{number} >x\n{text}\n" for number, text in enumerate(sequences)))
    with patch.multiple(fasta, PIECE=piece, _LONGEST_HEADER=longest_header), path.open() as file:
        for header, text in SimpleFastaParser(file):
            name = header.split()[0]
            assert read_sequences(path, [name])[name] == text.encode().translate(fasta.ENCODING)


def test_a_header_is_a_tip_whole_with_underscores_or_by_its_first_word(save):
    path = save(">Mus musculus\nA\n>  Mus  spretus \nA\n>Mus caroli\nA\n")
    tips = ["Mus musculus", "Mus_spretus", "Mus"]
    assert list(read_sequences(path, tips)) == tips


def test_every_set_of_bases_survives_fasta(tmp_path):
    alignment = np.arange(1, 16, dtype=np.uint8)[None]
    write_alignment(tmp_path / "all.fa", ["a name"], alignment)
    assert (tmp_path / "all.fa").read_text() == ">a name\nACMGRSVTWYHKDB-\n"
    assert read_sequences(tmp_path / "all.fa", ["a name"]) == {"a name": bytes([*range(1, 15), GAP])}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">human\nACG\n>mouse\nAC\n", "mouse has 2 columns, and human has 3"),
        (">human\nACG\n>human\nACG\n", "two sequences named human"),
        (">human\nMEEPQSDPSVEPPLSQ\n", "human is not DNA, from column 2"),
        ("", "found no sequences"),
        ("human ACG\nmouse ACG\n", "found no sequences"),
        (gzip.compress(b">human\n" + b"ACGT" * 1000, mtime=0)[:-12], "cannot be read"),
        (gzip.compress(b"", mtime=0)[:10] + b"\xff" * 30, "cannot be read"),
        (">human\nACG\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_fasta_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_sequences(save(content), ["human", "mouse"])


@pytest.mark.parametrize("way", RESAVED)
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("chr\t5\t9\tb\nchr\t0\t7\ta\n", ["b", "a"]),
        ("b\t5\t9\na\t0\t7\n", ["b", "a"]),
        ('chrom,start,end,name\nc,5.0,9.0,"b, c"\nc,0.0,7.0,a b c\n', ["b, c", "a b c"]),
        ('"c";5;9;b,1\n"c";0;7;a\n', ["b,1", "a"]),
        ("chr\t5\t9\tb=1-2\nchr\t0\t7\ta\n", ["b=1-2", "a"]),
        ("track name=1-2\nc 5 9 1 0 . . .\nc 0 7 2 0 . . .\n", ["1", "2"]),
        ("b,1,2 5 9\na 0 7\n", ["b,1,2", "a"]),
        ('"chr"\t"start"\t"end"\t"id"\n"c"\t5e+00\t9\t"b"\n"c"\t0\t7\t"a"\n', ["b", "a"]),
        ("track name=x\n# note\nchrom\tstart\tend\tname\nchr 5 9 b\nchr 0 7 a\n", ["b", "a"]),
        ("b\t5\t9\t1\t0.2\na\t0\t7\t1\t0.3\n", ["b", "a"]),
        ("chr\t5\t9\t.\nchr\t0\t7\t.\n", ["chr:5-9", "chr:0-7"]),
        ("chr\t5\t9\tmy locus\nchr\t0\t7\tmy locus\n", ["my locus:5-9", "my locus:0-7"]),
    ],
)
def test_bed_starts_order_and_names_are_honoured(save, way, text, names):
    regions = read_regions(save(RESAVED[way](text)))
    assert (regions.names.tolist(), regions.starts.tolist(), regions.ends.tolist()) == (names, [5, 0], [9, 7])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("chr1 5 9\nchr2 0 7\n", ["chr1:5-9", "chr2:0-7"]),
        ("chr1 5 9 lod=9\nchr2 5 9 lod=9\n", ["lod=9:chr1:5-9", "lod=9:chr2:5-9"]),
        ("1 5 9 0\n2 0 7 0\n", ["0:1:5-9", "0:2:0-7"]),
    ],
)
def test_in_genome_coordinates_a_chromosome_is_never_a_locus_name(save, text, names):
    assert read_regions(save(text), is_genomic=True).names.tolist() == names


WORDS = st.text("abXY_.:-é7", min_size=1, max_size=6).map("n{}".format)


@given(
    st.dictionaries(WORDS, st.tuples(WORDS, st.integers(0, 10**12), st.integers(0, 10**4)), min_size=1),
    st.sampled_from(["\t", " ", "   ", " \t"]),
    st.sampled_from(list(RESAVED)),
    st.sampled_from([[], ["0", "+"]]),
)
def test_any_bed_reads_back(tmp_path_factory, loci, gap, way, extra):
    rows = [(chromosome, start, start + size, name) for name, (chromosome, start, size) in loci.items()]
    path = tmp_path_factory.getbasetemp() / "any.bed"
    path.write_bytes(RESAVED[way]("".join(gap.join(map(str, [*row, *extra])) + "\n" for row in rows)))
    found = read_regions(path, is_genomic=True)
    assert list(zip(found.chromosomes, found.starts, found.ends, found.names, strict=True)) == rows


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_mod, MOD),
        (read_mod_thetas, MOD.replace("0.035", "0.035#0").replace("divers:0.03", "divers:0.03#0.01")),
        (read_regions, "track x\nchr1\t0\t10\ta\nchr1\t5\t12\tb\n"),
        (read_model_table, "chr1\ta.mod\n*\ta.mod\n"),
        (read_tree, "#NEXUS\nbegin trees;\ntranslate 1 a, 2 b, 3 c;\ntree mpest [-1] = ((1:9,2:9):1,3:9);\nend;\n"),
    ],
    ids=["mod", "thetas", "bed", "table", "nexus"],
)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, read, text, data):
    folder = tmp_path_factory.getbasetemp()
    (folder / "a.mod").touch()
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text("():,;#'[ \t\n-.e09A\0²", max_size=3))
    (folder / "damaged").write_text(text[:start] + patch + text[start + data.draw(st.integers(0, 9)) :])
    try:
        read(folder / "damaged")
    except InputError as error:
        assert str(error).startswith(str(folder / "damaged"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("c x gene 10 20 . + . ID=a\nc x CDS 10 20 . + . Parent=a\n", "line 2: .* several kinds"),
        ("DNA, a = 1-60\\3\n", "line 1: a has the columns .* one unbroken range"),
        ("charset a = 1-60 80-90;\n", "one unbroken range"),
        ("a = 0-60\n", "counted from 1"),
        ("a = 1-60\nb 61 70\n", "line 2: expected a partition"),
        (b"\xeb\xf2\x89\x87\4\0", "bigBedToBed"),
        ("a\t0\t" + "9" * 5000, "line 1: expected"),
        ("a\t6\t5\n", "line 1: the range 6-5"),
        ("a\t0\t5\nb\t5\t9\nTotal\t5\t14\n", "line 3: 'Total' looks like a spreadsheet's sum"),
        ("a,0,5\nGrand total:,0,5\n", "line 2: .* sum"),
        ("a\t-1\t5\n", "line 1: expected"),
        ("a\t0\t1.23E+08\n", "line 1: expected"),
        ("c 0 90 gene 0 + 0 90 0 2 10,20, 0,70,\n", "several blocks"),
        ('c,0,90,gene,0,+,0,90,0,2,"10,20,","0,70,"\n', "several blocks"),
        ('a,0,"1,500"\n', "line 1: expected"),
        ("a\t0\t1.000\n", "line 1: expected"),
        ("0,a,10,50\n", "line 1: expected"),
        ("a\t0\t5\na\t0\t5\n", "listed 2 times"),
        ("# nothing\n", "found no loci"),
        ("a\t0\t5\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_bed_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_regions(save(content))


def test_tables_mark_what_is_missing_and_keep_text_from_being_a_formula(tmp_path):
    write_table(tmp_path / "table", [{"a": "=1+1", "b": None, "c": np.nan, "d": -12345.678912, "e": 1.23456e-5}])
    assert (tmp_path / "table").read_text() == "a\tb\tc\td\te\n'=1+1\tNA\tNA\t-12345.6789\t1.235e-05\n"


@pytest.mark.parametrize("tips", [4, 95, 241])
def test_trees_that_dendropy_writes_are_read_alone_and_in_a_model(save, tips):
    written = random_tree(tips, tips)
    depths = {leaf.taxon.label: leaf.distance_from_root() for leaf in written.leaf_nodes()}
    model = mod_with(newick_of(written)).replace("BACKGROUND", "TRAINING_LNL: -1234.5\nBACKGROUND")
    for tree in (read_tree(save(written.as_string("newick"))), read_mod(save(model))[1]):
        species = species_tree(tree, [], "test")
        assert dict(zip(species.tip_names, -species.heights[species.tips], strict=True)) == pytest.approx(depths)


def test_real_models_and_trees_are_read_or_refused_by_name(shared_data):
    folder = shared_data / "as-found" / "format_variants"
    for name, reason in {"hky-dg": "rate categories", "rev-gaps": "ALPHABET", "unrest": "not reversible"}.items():
        with pytest.raises(InputError, match=reason):
            read_mod(folder / f"{name}.mod")
    trees = [read_mod(folder / name)[1] for name in ("rev-lnl.mod", "95_mammals.nonconserved-4d.mod")]
    trees.append(read_tree(folder / "zoonomia241.nh"))
    assert [len(species_tree(tree, [], "test").tips) for tree in trees] == [4, 95, 241]
    assert [len(read_tree(folder / name).tip_names()) for name in ("astral_18tips.tre", "mpest_ratite.tre")] == [16, 15]


def test_numbers_written_in_bulk_are_pythons_own():
    random = np.random.default_rng(0)
    spread = random.choice([-1, 1], 20_000) * np.exp(random.normal(0, 10, 20_000))
    ties = (np.arange(1000, 11_000) + 0.5) / 10.0 ** random.integers(2, 12, 10_000)
    edges = [0, -0.0, np.nan, np.inf, -np.inf, 5e-324, 1e-200, 1e300, 0.99996, 9.9996e-5, 9.99996, 0.03125, 1.03125]
    values = np.concatenate([spread, spread.astype(np.float32), ties, edges, 10.0 ** np.arange(-12, 9)]).reshape(-1, 2)
    assert number_rows(values) == ["\t".join(map(number_text, row)) for row in values.tolist()]
    assert number_rows(values[:0]) == []
