"""Telling a file's format by its start. One that we do not read is named, with the command that converts it."""

import re
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import open_bytes

_START_BYTES = 2**16
_BIGBED, _TWO_BIT, _HDF5 = b"\xeb\xf2\x89\x87", b"\x43\x27\x41\x1a", b"\x89HDF"

_READ = {
    "NEXUS": rb"(?i:#nexus)",
    "PHYLIP": rb"\d+[ \t]+\d+[^\r\n]*[\r\n]+\s*[^>\s]",
    "MAF": rb"##maf",
}
_OTHERS = {
    "TAF": (rb"#taf\b", "taffy view --inputFile FILE --maf > genome.maf"),
    "HAL": (_HDF5 + rb"|HAL-MMAP", "cactus-hal2maf JOBSTORE FILE genome.maf.gz --refGenome SPECIES --chunkSize 500000"),
    "bigMaf": (_BIGBED, "bigMafToMaf FILE genome.maf"),
    "AXT": (rb"(?:#[^\n]*\n)*\d+ \S+ \d+ \d+ \S+ \d+ \d+ [+-] ", "axtToMaf FILE FIRST.sizes SECOND.sizes pair.maf"),
    "PHAST's SS": (rb"NSEQS\s*=", "msa_view FILE --in-format SS --out-format FASTA > alignment.fa"),
    "Clustal": (rb"CLUSTAL|MUSCLE \(", "esl-reformat afa FILE > alignment.fa"),
    "Stockholm": (rb"# STOCKHOLM", "esl-reformat afa FILE > alignment.fa"),
}
_NO_ALIGNMENTS = {
    "VCF": rb"##fileformat=VCF",
    "BAM": rb"BAM\x01",
    "2bit": re.escape(_TWO_BIT),
    "GFF": rb"##gff-version",
}


def alignment_format(path: Path) -> str:
    """FASTA, PHYLIP, NEXUS or MAF."""
    start = _start_of(path)
    for name, (pattern, command) in _OTHERS.items():
        if re.match(pattern, start):
            raise InputError(f"{path} is in {name} format, which is not read. Convert it with: {command}")
    for name, pattern in _NO_ALIGNMENTS.items():
        if re.match(pattern, start):
            raise InputError(f"{path} is {name}, which holds no alignment. Give FASTA, PHYLIP, NEXUS or MAF.")
    for name, pattern in _READ.items():
        if re.match(pattern, start):
            return name
    first = re.search(rb"(?:^|[\r\n])[ \t]*(>|##maf|a\s)", start)
    return "MAF" if first and first[1] != b">" else "FASTA"


def refuse_binary_ranges(path: Path) -> None:
    if _start_of(path).startswith(_BIGBED):
        raise InputError(f"{path} is in bigBed format, which is not read. Convert it with: bigBedToBed FILE loci.bed")


def _start_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(_START_BYTES).removeprefix("\N{BYTE ORDER MARK}".encode()).lstrip()
