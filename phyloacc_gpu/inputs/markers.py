"""Marker files and the user's settings, as the data and the model that a likelihood takes."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.formats.markers.files import MarkerFile, read_marker_file
from phyloacc_gpu.formats.markers.phylonet import PhyloNetOptions
from phyloacc_gpu.formats.markers.species_map import Members, check_members, read_species_map
from phyloacc_gpu.messages import some
from phyloacc_gpu.networks.genotypes import LONE_COPY, MISSING, Genotypes, is_polymorphic
from phyloacc_gpu.networks.markers import MarkerModel, Markers

log = logging.getLogger(__name__)

Value = TypeVar("Value")

CERTAINLY_FILTERED_SITES = 1000
"""So many polymorphic sites, without one constant site, turn the conditioning on."""
SUSPECT_SITES, SUSPECT_CONSTANT_SHARE = 20, 0.1
REFERENCE_SHARE, REFERENCE_SITES = 0.25, 50
"""A species is like a reference if it has under this share of its due of an allele, and its due is so many sites."""


@dataclass(frozen=True)
class MarkerSettings:
    """None leaves a setting to the file's PhyloNet block, and then to the data."""

    markers: Path
    species_map: Path | None = None
    likelihood: str | None = None
    pi0: float | None = None
    ploidy: int | None = None
    dominant: int | None = None
    polymorphic_only: bool | None = None
    drop_incomplete_sites: bool = False


@dataclass(frozen=True)
class MarkerInput:
    markers: Markers
    model: MarkerModel
    likelihood: str
    members: Members
    phylonet: PhyloNetOptions


def first_set(*values: Value | None) -> Value | None:
    return next((value for value in values if value is not None), None)


def load_markers(settings: MarkerSettings, allow_absent_species: bool = False) -> MarkerInput:
    """A species with no data at all can be summed out of a score, but a search cannot place it."""
    path, file = settings.markers, read_marker_file(settings.markers)
    block, members = file.phylonet, _members(settings, file)
    dominant = first_set(settings.dominant, block.dominant)
    genotypes, ploidy = _with_ploidy(file, members, first_set(settings.ploidy, block.ploidy), dominant, path)
    markers = genotypes.as_markers(members, MarkerModel(ploidy=ploidy, dominant=dominant))
    if absent := [name for name, sampled in zip(members, markers.sampled, strict=True) if not sampled.any()]:
        if not allow_absent_species or len(absent) == len(members):
            raise InputError(f"{path}: there are no data for {some(absent)}. Leave them out of input.species_map.")
        log.warning("%s: there are no data for %s.", path, some(absent))
    model = MarkerModel(
        _pi0(first_set(settings.pi0, block.pi0), markers, file, path),
        ploidy,
        dominant,
        _conditioning(first_set(settings.polymorphic_only, block.polymorphic_only), genotypes, ploidy, dominant, file),
        settings.drop_incomplete_sites,
    )
    likelihood = settings.likelihood or block.likelihood or "pseudo"
    _require_scored_sites(markers, model, likelihood, path)
    kind = "haploid" if ploidy == 1 else "diploid" if dominant is None else "dominant"
    log.info(
        f"Read {markers.sites:,} {kind} markers, {is_polymorphic(markers).sum():,} of them polymorphic, for "
        f"{sum(map(len, members.values()))} individuals of {len(members)} species. pi0 is {model.pi0:.6g}."
    )
    if settings.likelihood is None and block.likelihood == "full":
        log.info("The file's PhyloNet block has no -pseudo, so the likelihood is the full one.")
    return MarkerInput(markers, model, likelihood, members, block)


def _members(settings: MarkerSettings, file: MarkerFile) -> Members:
    individuals = file.genotypes.individuals
    if settings.species_map:
        members, source = read_species_map(settings.species_map, individuals), str(settings.species_map)
    elif file.phylonet.members is not None:
        members, source = file.phylonet.members, "PhyloNet's -tm"
    else:
        members, source = {name: [name] for name in individuals}, str(settings.markers)
    check_members(members, individuals, source, settings.markers)
    if len(members) < 2:
        raise InputError(f"{source}: there are fewer than two species. Give at least two.")
    return members


def _with_ploidy(
    file: MarkerFile, members: Members, ploidy: int | None, dominant: int | None, path: Path
) -> tuple[Genotypes, int]:
    """The genotypes with states as the model reads them, which are changed in place, and the ploidy."""
    names, states = file.genotypes.individuals, file.genotypes.states
    is_dosage = file.coding != "digits" or any((row == 2).any() for row in states)
    if dominant is not None:
        if is_dosage or ploidy == 1:
            raise InputError(
                f"{path}: dominant={dominant} is for diploids whose markers are written as 0 and 1 alone. Set "
                "dominant=null, or give such markers with ploidy=2."
            )
        return file.genotypes, 2
    if not is_dosage:
        if ploidy == 2:
            log.warning("%s has no 2, which is odd for diploids. Its markers may be haploid, or dominant.", path)
        return file.genotypes, ploidy or 1

    listed = {name for own in members.values() for name in own}
    mixed = next((row for row, name in enumerate(names) if name in listed and (states[row] == 1).any()), None)
    if mixed is not None and ploidy != 2:
        place = f"{path}: {names[mixed]} has two alleles at marker {np.argmax(states[mixed] == 1) + 1:,}"
        if file.coding == "dna" and ploidy is None:
            raise InputError(
                f"{place}. Set ploidy=2 if codes such as R are heterozygotes, or ploidy=1 to read them as missing."
            )
        if file.coding != "dna" and ploidy == 1:
            raise InputError(f"{place}, as diploids do. Set ploidy=2, or write heterozygotes as missing.")
    if ploidy is None and mixed is None and file.coding != "dna" and (states[0] == 2).any():
        log.info("No individual is heterozygous, as in inbred lines, so each counts as one gene copy (ploidy=1).")
    ploidy = ploidy or (1 if mixed is None else 2)
    if ploidy == 1:
        haploid = np.full(256, MISSING, np.uint8)
        haploid[[0, 2, LONE_COPY, LONE_COPY + 1]] = 0, 1, 0, 1
        for row in states:
            row[:] = haploid[row]
    return file.genotypes, ploidy


def _require_scored_sites(markers: Markers, model: MarkerModel, likelihood: str, path: Path) -> None:
    species_with_data = sum((sampled > 0).astype(np.int32) for sampled in markers.sampled)
    fewest = 1 if not model.drop_incomplete_sites else len(markers.species) if likelihood == "full" else 3
    if not np.any((species_with_data >= fewest) & (is_polymorphic(markers) | (not model.polymorphic_only))):
        raise InputError(
            f"{path}: no site is left to score. Check the file, the species map, polymorphic_only and "
            "drop_incomplete_sites."
        )


def _pi0(given: float | None, markers: Markers, file: MarkerFile, path: Path) -> float:
    """At 0.5, it does not matter which allele of a site is called 0. So that is right where the names are arbitrary."""
    if file.coding == "dna":
        if given not in (None, 0.5):
            raise InputError(f"{path}: DNA does not say which allele is 0, so pi0={given} has no meaning. Set pi0=0.5.")
        return 0.5
    if given is not None:
        return given
    pi0 = 1 - int(markers.ones.sum(dtype=np.int64)) / int(markers.sampled.sum(dtype=np.int64))
    if not 0 < pi0 < 1:
        raise InputError(f"{path}: every marker has the same allele, so there is no estimate of pi0. Check the file.")
    if file.coding == "vcf":
        return 0.5
    if reference := _reference_species(markers, rarer_allele=int(pi0 > 0.5)):
        log.warning(
            f"{reference} seldom has the rarer allele, so the alleles were named after a reference like it, and their "
            "shares say nothing of mutation rates: pi0 is set to 0.5."
        )
        return 0.5
    return pi0


def _reference_species(markers: Markers, rarer_allele: int) -> str | None:
    """The model gives every species the same share of each allele. A reference, and its close kin, have only one."""
    sampled, ones = (counts.sum(axis=1, dtype=np.int64) for counts in (markers.sampled, markers.ones))
    rare = ones if rarer_allele else sampled - ones
    expected = sampled * (rare.sum() / sampled.sum())
    copies = markers.sampled.max(axis=1)
    is_lacking = (rare < REFERENCE_SHARE * expected) & (expected / copies.clip(1) >= REFERENCE_SITES)
    return markers.species[is_lacking.argmax()] if is_lacking.any() else None


def _conditioning(
    given: bool | None, genotypes: Genotypes, ploidy: int, dominant: int | None, file: MarkerFile
) -> bool:
    """Judged on the whole file, since sites that were filtered on all individuals can be constant in some."""
    if given:
        return True
    has_zero, has_one = np.zeros((2, genotypes.states.shape[1]), bool)
    all_ones = ploidy if dominant is None else 1
    for row in genotypes.states:
        has_zero |= (row < all_ones) | (row == LONE_COPY)
        has_one |= (row - 1 < 2) | (row == LONE_COPY + 1)
    polymorphic = int(np.sum(has_zero & has_one))
    # A VCF of variants alone still has the sites at which every sample differs from the reference.
    constant = int(np.sum(has_zero & ~has_one if file.coding == "vcf" else has_zero ^ has_one))
    if given is None and not constant and polymorphic >= CERTAINLY_FILTERED_SITES:
        log.warning(
            f"The file has {polymorphic:,} polymorphic sites and no constant ones, so it was filtered: conditioning on "
            "polymorphism is turned on (polymorphic_only=true)."
        )
        return True
    if polymorphic >= SUSPECT_SITES and constant < SUSPECT_CONSTANT_SHARE * (constant + polymorphic):
        log.warning(
            f"Warning: only {constant:,} of {constant + polymorphic:,} sites are constant. If the data were filtered "
            "to polymorphic sites, set polymorphic_only=true, or lengths and theta will be far too large."
        )
    return False
