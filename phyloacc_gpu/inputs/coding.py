"""Where the reference's coding exons lie."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.formats.annotation import Transcript, read_transcripts
from phyloacc_gpu.inputs.catalogue import Catalogue

Ranges = tuple[NDArray[np.int64], NDArray[np.int64]]


def transcripts_by_chromosome(annotation: Path, needs_strands: bool = True) -> dict[str, list[Transcript]]:
    transcripts = defaultdict(list)
    for transcript in read_transcripts(annotation, needs_strands):
        transcripts[transcript.chromosome].append(transcript)
    return dict(transcripts)


def name_among(chromosome: str, known: Container[str]) -> str | None:
    """Ensembl calls chr1 '1', and a MAF puts the species before it."""
    forms = [chromosome]
    if not (rest := chromosome.partition(".")[2]).isdecimal():  # NC_000067.1 is not chromosome 1
        forms.append(rest)
    names = (name for form in forms if form for name in (form, form.removeprefix("chr"), f"chr{form}"))
    return next((name for name in names if name in known), None)


def merged(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Ranges:
    """The same positions as sorted ranges that do not touch."""
    order = np.argsort(starts)
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    is_first = starts > np.append(-1, reach)[:-1]
    return starts[is_first], reach[np.roll(is_first, -1)]


def exons_of(transcripts: list[Transcript]) -> Ranges:
    starts, ends, _ = np.array([segment for transcript in transcripts for segment in transcript.segments]).T
    return merged(starts, ends)


def coding_shares(annotation: Path, loci: Catalogue) -> NDArray[np.float64]:
    """The share of each locus that lies in coding exons. NaN for one without coordinates."""
    if loci.starts.max() < 0:
        raise InputError(
            "input.annotation has no effect here, since the loci have no genome coordinates. Give a MAF, or a folder "
            "of alignments with input.bed, or leave it out."
        )
    transcripts = transcripts_by_chromosome(annotation, needs_strands=False)
    loci_of = defaultdict(list)
    for locus, chromosome in enumerate(loci.chromosomes):
        loci_of[chromosome].append(locus)
    names = {chromosome: name for chromosome in loci_of if (name := name_among(chromosome, transcripts))}
    if not names:
        raise InputError(
            f"{annotation}: its chromosomes, such as {some(list(transcripts), 3)}, are not those of the loci, such as "
            f"{some(list(loci_of), 3)}. Give the annotation of the reference, with the same names."
        )
    shares = np.where(loci.starts < 0, np.nan, 0)
    for chromosome, name in names.items():
        own, (starts, ends) = loci_of[chromosome], exons_of(transcripts[name])
        edges = np.column_stack([starts, ends]).ravel()
        coding_before_edge = np.repeat(np.append(0, np.cumsum(ends - starts)), 2)[1:-1]
        before_start, before_end = (np.interp(at[own], edges, coding_before_edge) for at in (loci.starts, loci.ends))
        shares[own] = (before_end - before_start) / np.maximum(loci.ends[own] - loci.starts[own], 1)
    return shares
