"""Elements cut from MAF, against Biopython's reader and a base-by-base walk along the reference."""

import gzip
import io
import itertools
from unittest.mock import patch

import numpy as np
import pytest
from Bio import AlignIO
from Bio.Align import MultipleSeqAlignment
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats import maf
from phyloacc_gpu.formats.fasta import ENCODING
from phyloacc_gpu.inputs import fragments
from phyloacc_gpu.inputs.genome import pack_genome
from phyloacc_gpu.inputs.options import AlignmentOptions
from phyloacc_gpu.inputs.packed import PackedAlignments
from phyloacc_gpu.inputs.scan import MAX_SPAN
from tests.support.texts import RESAVED

TIPS = ["ref", "GCA_1.2", "cat"]
LETTERS = dict.fromkeys(range(256), "x") | {ENCODING[ord(letter)]: letter for letter in "ACGTacgt-N"}
COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maf")

    def cut(content, bed, tips=TIPS, **options):
        (folder / "in.maf").write_bytes(content if isinstance(content, bytes) else content.encode())
        (folder / "in.bed").write_text(bed)
        options = AlignmentOptions(alignment=folder / "in.maf", bed=folder / "in.bed", **options)
        with patch.object(fragments, "LOCI_A_BIN", 2):
            cut.index = index = pack_genome([options.alignment], options, tips, folder)
        codes, starts = PackedAlignments(folder, index, len(tips)).read(np.arange(len(index.catalogue)))
        codes &= fragments.HAS_COPY - 1
        return [["".join(map(LETTERS.get, row)) for row in locus.T] for locus in np.split(codes, starts[1:-1])]

    return cut


def walk(text, elements, tips):
    """Every column under its place in the reference: the base that it is, or the base that it comes before."""
    columns = {}
    for block in AlignIO.parse(io.StringIO(text), "maf"):
        rows = {tip: str(row.seq) for row in block for tip in tips if row.id.startswith(f"{tip}.")}
        lead, facts, position = str(block[0].seq), block[0].annotations, block[0].annotations["start"]
        if facts["strand"] == -1:
            rows = {tip: row.translate(COMPLEMENT)[::-1] for tip, row in rows.items()}
            lead, position = lead[::-1], facts["srcSize"] - position - facts["size"]
        first = position
        for index, letter in enumerate(lead):
            column = [rows[tip][index] if tip in rows else "N" for tip in tips]
            if letter != "-" or set(column) - set("-N"):
                place = (position, letter != "-", first, index)
                columns.setdefault(block[0].id.split(".", 1)[1], {})[place] = column
            position += letter != "-"
    for chromosome, start, end in elements:
        own = columns.get(chromosome, {})
        inside = [own[place] for place in sorted(own) if (start, True) <= place[:2] < (end, False)]
        yield ["".join(column[tip] for column in inside) for tip in range(len(tips))]


def random_maf(random):
    blocks = []
    for chromosome in ("chr1", "NC_1.2"):
        position = 0
        while position < 40:
            position += random.integers(3) * (random.random() < 0.3)
            width = random.integers(1, 12)
            texts = ["".join(random.choice(list("ACGTacgt---"), width)) for _ in range(4)]
            sizes = [width - text.count("-") for text in texts]
            if sizes[0]:
                start, strand = (position, "+") if random.random() < 0.6 else (99 - position - sizes[0], "-")
                lines = [f"s ref.{chromosome} {start} {sizes[0]} {strand} 99 {texts[0]}"]
                for other in random.permutation(3)[: random.integers(4)]:
                    name = ["GCA_1.2", "cat", "stranger"][other]
                    lines += [f"s {name}.x  7 {sizes[other + 1]} - 99\t{texts[other + 1]}", f"i {name}.x N 0 C 0"]
                blocks.append("a score=1\n" + "\n".join(lines) + "\n\n")
                position += sizes[0]
    return "##maf version=1\n# made up\n" + "".join(random.permutation(blocks))


@given(st.integers(0, 2**32), st.sampled_from(list(RESAVED)), st.sampled_from([7, 200, 2**20]), st.booleans())
def test_any_elements_of_any_blocks(cut, seed, way, piece_bytes, reference_is_tip):
    random, tips = np.random.default_rng(seed), TIPS[not reference_is_tip :]
    text = random_maf(random)
    elements = [("chr1", 0, 60)]
    elements += [(random.choice(["chr1", "NC_1.2", "chrY"]), *np.sort(random.integers(50, size=2))) for _ in range(8)]
    bed = "".join(f"{chromosome}\t{start}\t{end}\te{row}\n" for row, (chromosome, start, end) in enumerate(elements))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(maf, "PIECE_BYTES", piece_bytes)
        assert cut(RESAVED[way](text), bed, tips) == list(walk(text, elements, tips))


@given(st.integers(0, 2**32), st.text("saeqt#+- \t\n\r0-9.Aé", max_size=3))
def test_a_damaged_maf_is_read_or_refused_and_never_crashes(cut, seed, patch):
    random = np.random.default_rng(seed)
    text = random_maf(random)
    start = random.integers(len(text))
    try:
        cut(text[:start] + patch + text[start + random.choice([0, 1, 5, 10**6]) :], "chr1 0 60")
    except InputError as error:
        assert "in.maf" in str(error)


def test_a_stretch_of_a_genome_as_biopython_writes_it(cut):
    random, first, blocks = np.random.default_rng(1), 125_888_800, []
    position = first
    while position < first + 2600:
        width, records = random.integers(20, 400), []
        for name in ("ref", *random.permutation(["GCA_1.2", "cat", "stranger"])[: random.integers(4)]):
            text = "A" + "".join(random.choice(list("ACGTacgt-"), width))
            facts = {"start": position, "size": len(text.replace("-", "")), "strand": 1, "srcSize": 195_154_279}
            records.append(SeqRecord(Seq(text), f"{name}.CM000994.3", annotations=facts))
        blocks.append(MultipleSeqAlignment(records))
        position += records[0].annotations["size"]
    AlignIO.write(blocks, file := io.StringIO(), "maf")
    elements = [("CM000994.3", first + 300 * step, first + 300 * step + 450) for step in range(8)]
    found = cut(gzip.compress(file.getvalue().encode()), "".join("{} {} {}\n".format(*row) for row in elements))
    assert found == list(walk(file.getvalue(), elements, TIPS))
    assert [len(rows[0].replace("-", "")) for rows in found] == [450] * 8


@pytest.mark.parametrize(
    ("name", "tips"),
    [
        ("maf_ENr334/ENr334-100k.maf", ["hg18", "mm9", "rn4", "canFam2"]),
        ("maf_cactus_excerpt/real-excerpt.maf", ["Mus_musculus", "Phodopus_sungorus_new", "Cricetus_cricetus"]),
    ],
)
def test_real_files(cut, shared_data, name, tips):
    text = (shared_data / "as-found" / name).read_text()
    text = "".join(line for line in text.splitlines(keepends=True) if line[0] not in "eq")
    chromosome, first = ("chr6", 41428000) if "hg18" in tips else ("CM000994.3", 125888800)
    elements = [(chromosome, first + 300 * step, first + 300 * step + 450) for step in range(8)]
    found = cut(gzip.compress(text.encode()), "".join("{} {} {}\n".format(*row) for row in elements), tips)
    assert found == list(walk(text, elements, tips))
    assert min(len(rows[0]) for rows in found) > 300


def test_of_two_rows_of_a_species_the_one_like_the_reference_is_taken(cut):
    rows = ["s cat.a 0 4 + 9 TTTT", "s cat.b 0 4 + 9 acgA"]
    for order in (rows, rows[::-1]):
        assert cut("\n".join(["a", "s ref.c 0 4 + 9 ACGT", *order]), "c 0 4") == [["ACGT", "NNNN", "acgA"]]
        assert cut("\n".join(["a", "s ref.c 0 4 + 9 ACGT", *order]), "c 0 4", copies="farthest")[0][2] == "TTTT"


@pytest.mark.parametrize(("strand", "joined"), [("+", "A-GTcc-aa"), ("-", "tt-ggAC-T")])
def test_pieces_of_a_species_are_joined_and_a_copy_fills_no_deletion(cut, strand, joined):
    rows = ["s cat.a 0 3 + 9 A-GT-----", "s cat.b 0 5 + 9 -cccc----", "s cat.c 0 3 + 9 -----c-aa", "e cat.d 0 0 + 9 C"]
    for order in itertools.permutations(rows):
        assert cut("\n".join(["a", f"s ref.c 0 9 {strand} 9 ACGTAAAAA", *order]), "c 0 9")[0][2] == joined


def test_a_base_in_two_blocks_is_read_once_from_the_block_that_it_leads(cut):
    blocks = [
        "a\ns ref.c 20 4 + 99 TTTT\ns ref.c 2 4 + 99 GTAC\ns cat.a 0 4 + 9 gggg\ns GCA_1.2.a 0 4 + 9 gggg\n",
        "a\ns ref.c 0 4 + 99 AC-GT\ns cat.a 0 5 + 9 ccacc\n",
        "a\ns ref.c 1 2 + 99 CG\n",
    ]
    for order in (blocks, blocks[::-1]):
        assert cut("".join(order), "ref.c 0 6") == [["AC-GTAC", "NNNNNgg", "ccaccgg"]]


def test_only_a_contiguous_empty_row_is_a_deletion(cut):
    text = "a\ns ref.c 0 2 + 9 AC\ne GCA_1.2.x 5 80 + 99 I\ne cat.x 5 0 + 99 C\n"
    assert cut(text, "c 0 2") == [["AC", "NN", "--"]]


def test_elements_that_cannot_be_cut_out_have_a_reason(cut):
    cut("a\ns ref.c 0 2 + 9 AC\ns dog.x 0 2 + 9 AC\n", f"c 0 9 a\nc 5 8 b\nd 0 2 c\nc 0 {MAX_SPAN + 1} d\nc 1 10 e")
    assert cut.index.faults.tolist() == ["", "not_aligned", "not_aligned", "too_long", "past_chromosome_end"]
    assert cut.index.sequences == {"ref": 1, "dog": 0}


def test_the_reference_may_be_any_row(cut):
    text = "a\ns ref.c 0 4 + 9 ACGT\ns cat.x 5 3 - 10 A-CC\n"
    assert cut(text, "x 2 4", reference="cat") == [["AC", "NN", "GG"]]


@pytest.mark.parametrize(
    ("text", "bed", "reference", "message"),
    [
        ("a\ns ref.c 0 2 + 9 AC\ns cat.x 0 2 + 9 A", "c 0 2", None, "line 3: this row is not as long"),
        ("a\r\n\r\ns ref.c 0 3 + 9 AC", "c 0 2", None, "line 3: this row's size"),
        ("a\ns ref.c 0 2 ? 9 AC", "c 0 2", None, "line 2: expected a name"),
        ("a\ns ref.c 0 2 + 9", "c 0 2", None, "line 2: expected a name"),
        ("s ref.c 0 2 + 9 AC", "c 0 2", None, "line 1: this row is in no block"),
        ("a\n>ref", "c 0 2", None, "line 2: expected a line of MAF"),
        ("##maf\n", "c 0 2", None, "no alignment blocks"),
        ("a\ns ref.chr1 0 2 + 9 AC", "1 0 2", None, "such as '1', is one of ref .* which has chr1"),
        ("a\ns ref.c 0 2 + 9 AC", "c 5 7", None, "no element overlaps"),
        ("a\ns ref.c 0 2 + 9 AC", "c 0 2", "Ref", "has no 'Ref'. The nearest are ref"),
        (gzip.compress(b"a\ns ref.c 0 2 + 9 AC\n" * 99, mtime=0)[:-12], "c 0 2", None, "cannot be read"),
    ],
)
def test_a_bad_maf_is_refused(cut, text, bed, reference, message):
    with pytest.raises(InputError, match=message):
        cut(text, bed, reference=reference)


def test_a_block_past_the_limit_is_refused(cut, monkeypatch):
    monkeypatch.setattr(maf, "MAX_BLOCK_BYTES", 100)
    with pytest.raises(InputError, match="a block is over"):
        cut("a\ns ref.c 0 200 + 999 " + "A" * 200, "c 0 2")
