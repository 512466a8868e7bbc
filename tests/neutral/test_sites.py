"""The neutral sites of a genome, against a walk through each transcript with Biopython's genetic code."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from Bio.Seq import Seq

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats import maf
from phyloacc_gpu.inputs.options import NeutralSettings
from phyloacc_gpu.neutral import codons, sites
from phyloacc_gpu.neutral.options import NeutralOptions
from tests.support.texts import fasta_of

TIPS, LENGTH = ["ref", "cat", "dog"], 900
LETTER = dict(zip((1, 2, 4, 8, 15), "ACGTN", strict=True))
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def random_genome(random):
    """For each chromosome, a column at each base of the reference."""
    genome = {}
    for chromosome in ("chr1", "chr2"):
        own = random.choice(list("ACGT"), LENGTH)
        others = np.where(random.random((2, LENGTH)) < 0.3, random.choice(list("ACGT-"), (2, LENGTH)), own)
        genome[chromosome] = list(map("".join, zip(own, *others, strict=True)))
    return genome


def maf_of(genome, random):
    """In short blocks, shuffled, on either strand, and with insertions."""
    blocks = []
    for chromosome, columns in genome.items():
        for start in range(0, LENGTH, 10):
            part = columns[start : start + 10]
            part.insert(random.integers(11), "-A-")
            rows, strand = list(map("".join, zip(*part, strict=True))), random.choice(["+", "-"])
            if strand == "-":
                rows, start = [row.translate(COMPLEMENT)[::-1] for row in rows], LENGTH - start - 10
            lines = (
                f"s {tip}.{chromosome} {start} 10 {strand} {LENGTH} {row}\n"
                for tip, row in zip(TIPS, rows, strict=True)
            )
            blocks.append("a\n" + "".join(lines))
    return "##maf version=1\n" + "\n".join(random.permutation(blocks))


def random_transcripts(random):
    """Each has a twin that skips an exon. Some overlap others, and some start within a codon."""
    for chromosome in ("chr1", "chr2") * 3:
        edges = random.integers(600) + np.cumsum(random.integers(1, 45, 6))
        strand, exons = random.choice(["+", "-"]), list(zip(edges[::2], edges[1::2], strict=True))
        exons, phase = exons[:: 1 if strand == "+" else -1], random.integers(3)
        yield from ((chromosome, strand, own, phase) for own in (exons, exons[::2]))


def gff_of(transcripts, dialect):
    for number, (chromosome, strand, exons, phase) in enumerate(transcripts):
        for start, end in exons:
            notes = f"Parent=t{number}" if dialect == "gff3" else f'gene_id "g"; transcript_id "t{number}";'
            name = chromosome if dialect == "gff3" else chromosome.removeprefix("chr")
            yield f"{name}\t.\tCDS\t{start + 1}\t{end}\t.\t{strand}\t{phase}\t{notes}\n"
            phase = (phase - (end - start)) % 3


def walked(genome, transcripts):
    codons_at = defaultdict(set)
    for chromosome, strand, exons, phase in transcripts:
        positions = [at for start, end in exons for at in range(start, end)[:: 1 if strand == "+" else -1]][phase:]
        for codon in zip(*[iter(positions)] * 3, strict=False):
            for position in codon:
                codons_at[chromosome, position].add((chromosome, strand, codon))
    for chromosome, strand, codon in set.union(*codons_at.values()):
        if all(len(codons_at[chromosome, position]) == 1 for position in codon):
            column = ""
            for first, second, third in zip(*(genome[chromosome][at] for at in codon), strict=True):
                prefix = (first + second).translate(COMPLEMENT if strand == "-" else {})
                is_fourfold = "-" not in prefix and len({Seq(prefix + last).translate() for last in "ACGT"}) == 1
                column += third.replace("-", "N") if is_fourfold else "N"
            if column[0] != "N":
                yield chromosome, column


@pytest.fixture
def found_in(tmp_path):
    def found_in(tips=TIPS, settings=None, seed=1, **texts):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        files = {name: tmp_path / name for name in texts}
        options = NeutralOptions(**files, tree=tmp_path, neutral=settings or NeutralSettings(), seed=seed)
        found_in.sites = found = sites.neutral_sites(options, tips, tmp_path)
        columns = ("".join(map(LETTER.get, row)) for row in found.bases)
        return Counter(zip((found.names[number] for number in found.chromosomes), columns, strict=True))

    return found_in


@pytest.mark.parametrize("seed", range(12))
def test_fourfold_sites_on_both_strands_across_exons_and_blocks(found_in, seed, monkeypatch):
    monkeypatch.setattr(maf, "PIECE_BYTES", [500, 2**20][seed % 2])
    monkeypatch.setattr(codons, "_TRANSCRIPTS_AT_ONCE", 1 + seed)
    random = np.random.default_rng(seed)
    genome, transcripts = random_genome(random), list(random_transcripts(random))
    annotation = "".join(random.permutation(list(gff_of(transcripts, ["gff3", "gff3", "gtf"][seed % 3]))))
    expected = Counter(walked(genome, transcripts))
    assert expected.total() > 10
    assert found_in(alignment=maf_of(genome, random), annotation=annotation) == expected


def test_regions_count_once_and_the_reference_need_not_be_in_the_tree(found_in, monkeypatch):
    monkeypatch.setattr(sites, "MAX_SPAN", 7)
    random = np.random.default_rng(1)
    genome = random_genome(random)
    found = found_in(["dog", "cat"], alignment=maf_of(genome, random), bed="chr2 5 50\nchr2 33 71\nchr9 0 9\n")
    pairs = [column[:0:-1].replace("-", "N") for column in genome["chr2"][5:71]]
    assert found == Counter(("chr2", pair) for pair in pairs if pair != "NN")


def test_a_whole_maf_gives_every_column_and_the_genomes_gc(found_in):
    random = np.random.default_rng(1)
    genome = random_genome(random)
    found = found_in(alignment=maf_of(genome, random), settings=NeutralSettings(gc="genome"))
    expected = Counter((name, column.replace("-", "N")) for name in genome for column in genome[name])
    assert found == expected + Counter({(name, "NAN"): LENGTH // 10 for name in genome})
    assert found_in.sites.genome_gc == np.mean([column[0] in "GC" for own in genome.values() for column in own])


def test_a_sample_is_even_and_follows_the_seed(found_in, monkeypatch):
    monkeypatch.setattr(sites, "_CODES_AT_ONCE", 3000)
    alignment = fasta_of({"ref": "A" * 10_000 + "C" * 30_000, "cat": "G" * 40_000})
    counts = [found_in(alignment=alignment, settings=NeutralSettings(sites=2000), seed=seed) for seed in (1, 1, 2)]
    assert counts[0] == counts[1] != counts[2]
    assert (counts[0].total(), found_in.sites.found) == (2000, 40_000)
    assert abs(counts[0]["", "AGN"] - 500) < 4 * np.sqrt(2000 * 3 / 16)


def test_an_annotation_of_other_chromosomes_or_for_fasta_is_refused(found_in):
    random, annotation = np.random.default_rng(1), "NC_1.1\t.\tCDS\t1\t90\t.\t+\t0\tID=a\n"
    with pytest.raises(InputError, match=r"such as 'NC_1\.1', is one of ref"):
        found_in(alignment=maf_of(random_genome(random), random), annotation=annotation)
    with pytest.raises(InputError, match="needs a genome alignment in MAF"):
        found_in(alignment=">ref\nACG\n", annotation=annotation)
