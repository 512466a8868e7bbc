"""NEXUS and PHYLIP matrices."""

from pathlib import Path

import numpy as np
import pytest
from Bio import Align, SeqIO
from Bio.Seq import Seq

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.nexus import parse_nexus
from phyloacc_gpu.formats.phylip import parse_phylip

PATH = Path("matrix")


@pytest.mark.parametrize("layout", ["phylip", "phylip-relaxed", "phylip-sequential"])
@pytest.mark.parametrize("sites", [7, 130])
def test_phylip_as_biopython_writes_it(layout, sites):
    names = ["tenletters", "cat", "Homo sap" if layout != "phylip-relaxed" else "Homo_sapiens_1"]
    random = np.random.default_rng(1)
    rows = [(name, random.choice(list(b"ACGT-"), sites).astype(np.uint8).tobytes()) for name in names]
    alignment = Align.MultipleSeqAlignment([SeqIO.SeqRecord(Seq(row), name) for name, row in rows])
    assert parse_phylip(format(alignment, layout), PATH) == rows


@pytest.mark.parametrize(
    "text",
    ["2 6\na ACG\nTAC\nb ACC\nTAA\n", " 2 6 I\na ACG\nb ..C\n\na TAC\nb ..A\n", "2 6\na\nACGTAC\nb\nACC TAA\n"],
    ids=["wrapped", "repeated names and dots", "names on their own lines"],
)
def test_other_phylip_layouts(text):
    assert parse_phylip(text, PATH) == [("a", b"ACGTAC"), ("b", b"ACCTAA")]


@pytest.mark.parametrize(
    ("text", "message"), [("2 4\na ACGT\nb ACG\n", "b has 3 sites"), ("3 4\na ACGT\nb ACGT\n", "2 lines follow")]
)
def test_a_cut_phylip_file_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_phylip(text, PATH)


def nexus(settings="", later="", row="01010101"):
    return parse_nexus(f"#NEXUS\nbegin data; format {settings}; matrix\na {row}\nb 00110011\n; end; {later}", PATH)


@pytest.mark.parametrize(
    ("later", "excluded"),
    [
        ("begin assumptions; exset * bad = 1-3 8; end;", [1, 2, 3, 8]),
        ("begin assumptions; exset spare = 1-3; wtset * even = 1: 1-8; end;", []),
        ("begin assumptions; EXSET *bad (vector) = 0100 0001; end;", [2, 8]),
        ("begin sets; charset Third = 3 - .\\3; end; begin paup; exclude third 1; include 6; end;", [1, 3]),
        ("begin characters; eliminate 4-5; end;", [4, 5]),
    ],
)
def test_excluded_sites(later, excluded):
    assert (np.flatnonzero(nexus(later=later).is_excluded) + 1).tolist() == excluded


def test_the_format_lines_own_symbols():
    assert nexus('missing=x gap=~ equate="P=1 q=0"', row="x~Pq0101").rows[0] == ("a", b"?-100101")


@pytest.mark.parametrize(
    ("settings", "later", "message"),
    [
        ("transpose", "", "Format has 'transpose'"),
        ("nolabels", "", "Format has 'nolabels'"),
        ("datatype=protein", "", "datatype=protein"),
        ('equate="H={01}"', "", "equates H"),
        ("", "begin assumptions; wtset * w = 2: 1-3, 1: 4-8; end;", "weights"),
        ("", "begin assumptions; exset * bad = 5-9; end;", "within 1-8"),
        ("", "begin mrbayes; delete a; end;", "deletes taxa"),
    ],
)
def test_declarations_that_cannot_be_applied_are_refused(settings, later, message):
    with pytest.raises(InputError, match=message):
        nexus(settings, later)
