import gzip

import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.annotation import Gene, read_features, read_genes, read_transcripts

GFF3 = """##gff-version 3
chr1|x|region|1|900|.|+|.|ID=chr1:1..900;Name=1
chr1|x|gene|101|400|.|-|.|ID=g1;Name=Shh%3Bb
chr1|x|mRNA|101|400|.|-|.|ID=t1;Parent=g1
chr1|x|CDS|111|120|.|-|1|ID=c1;Parent=t1
chr1|x|CDS|301|320|.|-|0|ID=c1;Parent=t1
##FASTA
>chr1
ACGT
""".replace("|", "\t")
GTF = """chr1|x|exon|101|120|.|-|.|gene_id "g1"; transcript_id "t1"; gene_name "Shh;b";
chr1|x|CDS|111|120|.|-|.|gene_id "g1"; transcript_id "t1"; gene_name "Shh;b";
chr1|x|CDS|301|320|.|-|.|gene_id "g1"; transcript_id "t1"; gene_name "Shh;b"; exon_number 1;
chr1|x|exon|301|400|.|-|.|gene_id "g1"; transcript_id "t1"; gene_name "Shh;b";
""".replace("|", "\t")
BED = "chr1|100|400|t1|0|-|110|320|0|2|20,100,|0,200,\n".replace("|", "\t")


def saved(folder, text):
    path = folder / "genes.gz"
    path.write_bytes(gzip.compress(text.encode()))
    return path


@pytest.mark.parametrize(("text", "names"), [(GFF3, ("Shh;b", "g1")), (GTF, ("Shh;b", "g1")), (BED, ("t1", "t1"))])
def test_the_three_formats_give_the_same_gene_and_coding_segments(tmp_path, text, names):
    path = saved(tmp_path, text)
    assert read_genes(path) == [Gene(*names, "chr1", 100, 400, -1)]
    assert read_transcripts(path) == [("t1", "chr1", -1, [(300, 320, 0), (110, 120, 1)])]


def test_transcripts_of_one_gene_are_joined_only_where_they_overlap(tmp_path):
    path = saved(tmp_path, "chr1 0 10 A\nchr1 5 20 A\nchr1 900 950 A\nchr1 8 9 B\n")
    assert [(gene.name, gene.start, gene.end) for gene in read_genes(path)] == [
        ("A", 0, 20),
        ("B", 8, 9),
        ("A", 900, 950),
    ]
    assert [feature.attributes()["Name"] for feature in read_features(path)] == list("AAAB")


def test_a_key_inside_another_or_inside_a_value_is_not_taken_for_it(tmp_path):
    notes = 'old_transcript_id "a"; note "see transcript_id b"; transcript_id_2 "c"; transcript_id'
    assert [found.id for found in read_transcripts(saved(tmp_path, GTF.replace("transcript_id", notes)))] == ["t1"]


def test_a_segment_may_belong_to_several_transcripts(tmp_path):
    path = saved(tmp_path, GFF3.replace("0\tID=c1;Parent=t1", "0\tID=c1;Parent=t1,t2"))
    assert [(found.id, len(found.segments)) for found in read_transcripts(path)] == [("t1", 2), ("t2", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GFF3.replace("CDS", "exon"), "no coding exons"),
        (GFF3.replace("-\t1", ".\t1"), "line 5: this CDS has no strand"),
        (GFF3.replace("111", "0"), "GFF counts from 1"),
        (GFF3.replace("\t120\t.\t-\t1", ""), "line 5: expected the nine columns"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_transcripts(saved(tmp_path, text))
