"""What a locus's range means, how much of it is aligned, and what else lies there."""

import numpy as np
import pytest
from Bio import AlignIO

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.inputs.options import Filters
from tests.inputs.test_inputs import entries
from tests.support.texts import fasta_of

LETTER = dict(zip((1, 2, 4, 8, 15), "ACGT-", strict=True))
NINE = ">A\nAC--GTACG\n>B\nAACCGGTTA\n"
BLOCK = "a\ns A.chr1 {start} 8 + 200 ACGTACGT\ns B.x 0 8 + 99 ACGTACGA\n"


def rows(source, tip=1):
    return {entry.locus.name: "".join(map(LETTER.get, entry.locus.bases[tip])) for entry in entries(source)}


def column(source, name):
    return [np.asarray(entry.statistics[name]).item() for entry in entries(source)]


@pytest.mark.parametrize("tips", ["A", "Z"])
def test_with_a_reference_a_bed_counts_its_bases_and_not_the_columns(source, save, tips):
    alignment, bed = save("w.fa", NINE.replace(">A", f">{tips}")), save("w.bed", "w 1 3 w.1\nw 2 7 w.2\nw 0 0 w.3\n")
    assert rows(source(alignment, bed=bed, reference=tips)) == {"w.1": "ACCG", "w.2": "GGTTA", "w.3": ""}
    assert rows(source(alignment, bed=bed, counted_from=0))["w.1"] == "AC"
    with pytest.raises(InputError, match=f"phastCons .* input.reference={tips}"):
        source(alignment, bed=bed)
    with pytest.raises(InputError, match=f"inside the 7 bases of {tips}"):
        source(alignment, bed=save("far.bed", "w 2 8\n"), reference=tips)
    with pytest.raises(InputError, match=r"has no 'b'\. The nearest are B"):
        source(alignment, bed=bed, reference="b")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a 0 3\nb 3 6\nc 6 9\n", {}),
        ("c 7 9\na 1 3\nb 4 6\n", {}),
        ("a 1 3\nb 4 6\nc 7 9\n", {"counted_from": 1}),
        ("charset a = 1-3;\ncharset b = 4-6;\ncharset c = 7-9;\n", {}),
    ],
)
def test_loci_that_lie_end_to_end_show_how_they_are_counted(source, save, text, options):
    assert rows(source(save("a.fa", NINE), bed=save("a.txt", text), **options)) == {"a": "AAC", "b": "CGG", "c": "TTA"}


@pytest.mark.parametrize("text", ["a 1 3\nb 4 6\n", "a 0 2\nb 3 5\nc 6 8\n"])
def test_ranges_that_seem_to_include_their_ends_need_a_word_from_the_user(source, save, text):
    with pytest.raises(InputError, match=r"include their ends.* input\.counted_from=1"):
        source(save("a.fa", NINE), bed=save("a.txt", text))
    assert rows(source(save("a.fa", NINE), bed=save("a.txt", text), counted_from=0))["a"] in ("AC", "AA")


@pytest.mark.parametrize("format", ["phylip", "phylip-relaxed", "phylip-sequential", "nexus"])
def test_phylip_and_nexus_read_as_fasta_does(source, save, tmp_path, format):
    fasta = save(
        "a.fa", fasta_of({tip: "".join(np.random.default_rng(ord(tip)).choice(list("ACGT-"), 1500)) for tip in "ABC"})
    )
    AlignIO.convert(fasta, "fasta", other := save(f"loci/a.{format[:3]}", ""), format, molecule_type="DNA")
    assert rows(source(other)) == rows(source(tmp_path / "loci")) == rows(source(fasta))


def test_a_nexus_files_own_charsets_are_its_loci_and_excluded_sites_are_unknown(source, save):
    matrix = "#NEXUS\nbegin data; dimensions ntax=2 nchar=6; format matchchar=.;\nmatrix\nA ACGTAC\nB ..C..G\n;\nend;\n"
    sets = "begin sets;\ncharset a = 1-4;\n[charset old = 1-2;\n] charset b = 5-6;\nexset * x = 2;\nend;\n"
    assert rows(source(save("a.nex", matrix + sets))) == {"a": "A-CT", "b": "AG"}


def test_the_chromosome_that_phastcons_named_after_its_file_is_found(source, save):
    bed = save("a.bed", "part2 102 106 part2.1\n")
    opened = source(save("part2.maf", BLOCK.format(start=100)), bed=bed)
    assert (rows(opened), list(opened.catalogue.chromosomes)) == ({"part2.1": "GTAC"}, ["chr1"])
    two = "".join(BLOCK.format(start=100).replace("chr1", name) for name in ("chr1", "chr2"))
    with pytest.raises(InputError, match="which holds several"):
        source(save("part2.maf", two), bed=bed)


def test_nested_folders_of_maf_files_give_an_element_each(source, save, tmp_path):
    save("loci/x/e.maf", BLOCK.format(start=10) + BLOCK.format(start=18))
    save("loci/y/e.maf", BLOCK.format(start=50))
    opened = source(tmp_path / "loci")
    assert rows(opened) == {"x/e": "ACGTACGA" * 2, "y/e": "ACGTACGA"}
    assert (opened.catalogue.starts.tolist(), opened.catalogue.ends.tolist()) == ([10, 50], [26, 58])


def test_an_element_that_is_hardly_covered_is_skipped(source, save, caplog):
    files = {"alignment": save("a.maf", BLOCK.format(start=100)), "bed": save("a.bed", "chr1 100 116\nchr1 106 126\n")}
    assert column(source(**files), "covered_share") == [0.5, 0.1]
    assert [entry.skip for entry in entries(source(**files))] == [None, "hardly_aligned"]
    assert "2 of the 2 elements only in part (covered_share). Of those, 1 are skipped" in caplog.text
    assert [entry.skip for entry in entries(source(**files, filters=Filters(min_covered=0)))] == [None, None]


def test_copies_are_named_and_counted(source, save, caplog):
    copies = "s C.y 0 4 + 99 ACGT----\ns B.y 0 4 + 99 TTGT----\ns C.z 0 8 + 99 AAAAAAAA\n"
    alignment, bed = save("a.maf", BLOCK.format(start=0) + copies), save("a.bed", "chr1 0 4 a\nchr1 4 8 b\n")
    opened = source(alignment, bed=bed, targets=["C"])
    assert rows(opened, 2) == {"a": "ACGT", "b": "AAAA"}
    assert column(opened, "several_copies") == [b"C,B", b"none"]
    assert column(opened, "target_copy_differences") == [3, 0]
    assert "1 of the 2 loci have several copies of a species: B (1), C (1)" in caplog.text


def test_loci_that_overlap_coding_exons_are_marked_and_can_be_left_out(source, save, caplog):
    caplog.set_level("INFO")
    lines = [("CDS", 3, 4), ("CDS", 4, 5), ("exon", 1, 8), ("CDS", 7, 7)]
    files = {
        "alignment": save("a.maf", BLOCK.format(start=0)),
        "bed": save("a.bed", "chr1 0 2\nchr1 0 4\nchr1 4 8\nchr1 7 8\n"),
        "annotation": save("a.gff", "".join("1\t.\t{}\t{}\t{}\t.\t.\t.\tx\n".format(*line) for line in lines)),
    }
    assert column(source(**files), "coding_share") == [0, 0.5, 0.5, 0]
    assert "2 of the 4 loci overlap coding exons" in caplog.text
    skips = [entry.skip for entry in entries(source(**files, filters=Filters(coding=True)))]
    assert skips == [None, "coding", "coding", None]
    with pytest.raises(InputError, match="no genome coordinates"):
        source(save("a.fa", NINE), annotation=files["annotation"])
    with pytest.raises(InputError, match="are not those of the loci"):
        source(**files | {"annotation": save("b.gff", "NC_1.1\t.\tCDS\t1\t3\t.\t+\t0\tx\n")})
