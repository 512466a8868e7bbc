"""Genes and their coding segments, from GFF3, GTF or BED. All ranges are counted from 0, and without the end."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.bed import read_rows
from phyloacc_gpu.formats.gff import STRANDS, Feature, is_gff, read_gff

_NAME_KEYS = ("gene_name", "Name", "gene", "gene_symbol")


class Gene(NamedTuple):
    """`strand` is 1, -1, or 0 if unknown. A gene without a name has its id for one."""

    name: str
    id: str
    chromosome: str
    start: int
    end: int
    strand: int


class Segment(NamedTuple):
    """`phase` is the number of bases before the first whole codon, from the end at which translation enters."""

    start: int
    end: int
    phase: int


class Transcript(NamedTuple):
    """Its coding segments are in the order of translation."""

    id: str
    chromosome: str
    strand: int
    segments: list[Segment]


def read_features(path: Path) -> Iterator[Feature]:
    """A line of BED has the kind "region", and its name as the attribute `Name`."""
    if is_gff(path):
        return read_gff(path)
    return (
        Feature(
            row.first, "region", row.start, row.end, STRANDS.get(row.column(6), 0), None, _named(row.name), row.line
        )
        for row in read_rows(path)
    )


def _named(name: str) -> str:
    return f'Name "{name}"' if name else ""


def read_genes(path: Path) -> list[Gene]:
    """A file without lines for genes gets them from its transcripts, joined where those of one gene overlap."""
    genes: list[Gene] = []
    transcripts: dict[tuple[str, str, int], Gene] = {}
    for feature in read_features(path):
        if feature.kind in ("gene", "pseudogene") or feature.kind.endswith("_gene"):
            genes.append(_gene(feature, feature.attributes()))
        elif not genes:
            notes = feature.attributes()
            is_part = "Parent" in notes and feature.kind not in ("mRNA", "transcript")
            if is_part or (feature.kind in ("region", "chromosome", "scaffold") and "ID" in notes):
                continue
            gene = _gene(feature, notes | {"ID": notes["Parent"]} if "Parent" in notes else notes)
            key = (notes.get("transcript_id", str(feature.line)), gene.chromosome, gene.strand)
            transcripts[key] = _spanning(transcripts.get(key, gene), gene)
    genes = genes or _joined(transcripts.values())
    if not genes:
        raise InputError(f"{path}: found no genes. Give an annotation in GFF3, GTF or BED format.")
    return genes


def _gene(feature: Feature, notes: dict[str, str]) -> Gene:
    name = _first(notes, _NAME_KEYS)
    place = f"{feature.chromosome}:{feature.start}-{feature.end}"
    gene_id = _first(notes, ("gene_id", "geneID", "ID")) or name or place
    return Gene(name or gene_id, gene_id, feature.chromosome, feature.start, feature.end, feature.strand)


def _first(notes: dict[str, str], keys: Iterable[str]) -> str:
    return next(filter(None, map(notes.get, keys)), "")


def _spanning(gene: Gene, other: Gene) -> Gene:
    return gene._replace(start=min(gene.start, other.start), end=max(gene.end, other.end))


def _joined(transcripts: Iterable[Gene]) -> list[Gene]:
    """UCSC gives one id to all copies of a gene, however far apart."""
    genes: list[Gene] = []
    for gene in sorted(transcripts, key=lambda gene: (*_identity(gene), gene.start)):
        if genes and _identity(genes[-1]) == _identity(gene) and gene.start < genes[-1].end:
            gene = _spanning(genes.pop(), gene)
        genes.append(gene)
    return sorted(genes, key=lambda gene: (gene.chromosome, gene.start))


def _identity(gene: Gene) -> tuple[str, str, int]:
    return gene.id, gene.chromosome, gene.strand


def read_transcripts(path: Path, needs_strands: bool = True) -> list[Transcript]:
    """Those that code for a protein: the CDS lines of GFF3 or GTF, or the thick parts of a BED of twelve columns."""
    transcripts = list(_gff_transcripts(path, needs_strands) if is_gff(path) else _bed_transcripts(path))
    if not transcripts:
        raise InputError(
            f"{path}: found no coding exons. Give a GFF3 or GTF file with CDS lines, or a BED file of twelve columns."
        )
    return transcripts


_Piece = tuple[int, int, int | None]


def _gff_transcripts(path: Path, needs_strands: bool) -> Iterator[Transcript]:
    pieces: defaultdict[tuple[str, str, int], set[_Piece]] = defaultdict(set)
    for feature in read_gff(path):
        if feature.kind.upper() != "CDS":
            continue
        if needs_strands and not feature.strand:
            raise InputError(f"{path}, line {feature.line}: this CDS has no strand. Put + or - in column 7.")
        owners = feature.first_of("Parent", "transcript_id", "ID") or feature.notes or str(feature.line)
        for owner in owners.split(","):
            pieces[owner, feature.chromosome, feature.strand].add((feature.start, feature.end, feature.phase))
    return itertools.starmap(_transcript, ((*key, found) for key, found in pieces.items()))


def _bed_transcripts(path: Path) -> Iterator[Transcript]:
    for row in read_rows(path):
        if not row.column(12) or not (strand := STRANDS.get(row.column(6))):
            continue
        try:
            coding_start, coding_end = int(row.column(7)), int(row.column(8))
            sizes, offsets = ([int(item) for item in row.column(n).rstrip(",").split(",")] for n in (11, 12))
            exons = [(row.start + at, row.start + at + size) for at, size in zip(offsets, sizes, strict=True)]
        except ValueError as error:
            raise InputError(f"{path}, line {row.line}: columns 7 to 12 do not describe exons ({error}).") from error
        cut = ((max(start, coding_start), min(end, coding_end)) for start, end in exons)
        if pieces := [(start, end, None) for start, end in cut if start < end]:
            yield _transcript(row.name, row.first, strand, pieces)


def _transcript(name: str, chromosome: str, strand: int, pieces: Iterable[_Piece]) -> Transcript:
    """A phase that is not given follows from the segment before."""
    segments, expected = [], 0
    for start, end, phase in sorted(pieces, key=lambda piece: piece[:2], reverse=strand < 0):
        segments.append(Segment(start, end, expected if phase is None else phase))
        expected = (segments[-1].phase - (end - start)) % 3
    return Transcript(name, chromosome, strand, segments)
