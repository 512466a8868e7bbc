"""Reading the neutral model, trees, alignments and loci."""

import gzip

import numpy as np
import pytest
from conftest import CHECKOUT
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.bed import read_bed
from phyloacc_gpu.formats.fasta import read_alignment, write_alignment
from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.formats.newick import MAX_TIPS, format_newick, parse_newick
from phyloacc_gpu.formats.table import write_table
from phyloacc_gpu.model.tree import Tree

MOD = (CHECKOUT / "example" / "neutral.mod").read_text()
RESAVED = {
    "as it is": str.encode,
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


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


def test_names_that_differ_in_case_or_are_numbers_stay_apart():
    assert parse_newick("((a,A),(2,1))", "test").tip_names() == ["a", "A", "2", "1"]


def caterpillar(tips):
    return "(" * (tips - 1) + "t0:1" + "".join(f",t{tip}:1):1" for tip in range(1, tips)) + ";"


def test_the_deepest_allowed_tree_loads_and_a_larger_one_is_refused():
    assert len(parse_newick(caterpillar(MAX_TIPS), "test").tip_names()) == MAX_TIPS
    with pytest.raises(InputError, match="at most 10,000 tips"):
        parse_newick(caterpillar(MAX_TIPS + 1), "test")


@pytest.mark.parametrize("way", [*RESAVED, "gzip"])
def test_fasta_gives_sets_of_bases_in_the_trees_order(save, way):
    text = ">stranger\nAAAAAAAA\n> B a description\nacgu\nRYnN\n>A\nAC-? *BVX\n"
    path = save(gzip.compress(text.encode()) if way == "gzip" else RESAVED[way](text))
    expected = [[1, 2, 15, 15, 15, 14, 7, 15], [1, 2, 4, 8, 5, 10, 15, 15], [15] * 8]
    assert read_alignment(path, ["A", "B", "absent"]).tolist() == expected


def test_every_set_of_bases_survives_fasta(tmp_path):
    alignment = np.arange(1, 16, dtype=np.uint8)[None]
    write_alignment(tmp_path / "all.fa", ["a name"], alignment)
    assert (tmp_path / "all.fa").read_text() == ">a name\nACMGRSVTWYHKDB-\n"
    assert (read_alignment(tmp_path / "all.fa", ["a name"]) == alignment).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">human\nACG\n>mouse\nAC\n", "mouse has 2 columns, and human has 3"),
        (">human\nACG\n>human\nACG\n", "two sequences named human"),
        (">Human\nACG\n", "nearest to 'Human' are human"),
        ("", "found no sequences"),
        ("2 3\nhuman ACG\nmouse ACG\n", "found no sequences"),
        (gzip.compress(b">human\n" + b"ACGT" * 1000)[:-12], "cannot be read"),
        (gzip.compress(b"")[:10] + b"\xff" * 30, "cannot be read"),
        (">human\nACG\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_fasta_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_alignment(save(content), ["human", "mouse"])


@pytest.mark.parametrize("way", RESAVED)
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("chr\t5\t9\tb\nchr\t0\t7\ta\n", ["b", "a"]),
        ("b\t5\t9\na\t0\t7\n", ["b", "a"]),
        ("track name=x\n# note\nchrom\tstart\tend\tname\nchr 5 9 b\nchr 0 7 a\n", ["b", "a"]),
        ("b\t5\t9\t1\t0.2\na\t0\t7\t1\t0.3\n", ["b", "a"]),
        ("chr\t5\t9\t.\nchr\t0\t7\t.\n", ["chr:5-9", "chr:0-7"]),
        ("chr\t5\t9\tmy locus\nchr\t0\t7\tmy locus\n", ["my locus:5-9", "my locus:0-7"]),
    ],
)
def test_bed_starts_order_and_names_are_honoured(save, way, text, names):
    assert read_bed(save(RESAVED[way](text)), 9) == [(names[0], 5, 9), (names[1], 0, 7)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\t0\t5\nb\t5\t11\n", "line 2: the range 5-11 .* 10 columns"),
        ("a\t6\t5\n", "line 1: the range 6-5"),
        ("a\t-1\t5\n", "line 1: expected"),
        ("a,0,5\n", "line 1: expected"),
        ("a\t0\t5\na\t0\t5\n", "listed 2 times"),
        ("# nothing\n", "found no loci"),
        ("a\t0\t5\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_bed_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_bed(save(content), 10)


def test_tables_mark_what_is_missing_and_keep_text_from_being_a_formula(tmp_path):
    write_table(tmp_path / "table", [{"a": "=1+1", "b": None, "c": np.nan, "d": -12345.678912, "e": 1.23456e-5}])
    assert (tmp_path / "table").read_text() == "a\tb\tc\td\te\n'=1+1\tNA\tNA\t-12345.6789\t1.235e-05\n"
