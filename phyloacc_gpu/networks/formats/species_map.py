"""Which individuals belong to which species."""

import csv
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.formats.nexus import unquoted
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.networks.network import plain_name

log = logging.getLogger(__name__)

Members = dict[str, list[str]]
"""Each species' individuals."""

_LEFT_OUT = "xxx"
"""Dsuite's mark, in place of a species."""
_HEADING = re.compile(r"(individual|ind|indiv|sample|accession|specimen|name|id|taxon|label)s?([ _.]?(id|name))?", re.I)
_SPECIES_HEADING = re.compile(r"(species|sp|population|pop|taxon|group|clade)s?([ _.]?(id|name))?", re.I)


def read_species_map(path: Path, individuals: Sequence[str]) -> Members:
    """Lines of an individual and its species. Lists as in `<A:a1,a2; B:b>`, or one such list a line, are read too."""
    text, known = read_text(path), set(individuals)
    numbered = enumerate(text.splitlines(), start=1)
    lines = {number: line for number, line in numbered if line.strip(" \t,;") and not line.lstrip().startswith("#")}
    if not lines:
        raise InputError(f"{path}: found no individuals. Put an individual, a tab and its species on each line.")
    rows = {number: _fields(line) for number, line in lines.items()}
    if not any(row[0] in known for row in rows.values()):
        if all(":" in line for line in lines.values()):
            return parse_taxon_map(";".join(lines.values()), str(path))
        if any(row[1] in known for row in rows.values()):
            raise InputError(f"{path}: the individuals are in the second column. Put them first, and then the species.")
    number, first = next(iter(rows.items()))
    if first[0] not in known and (_HEADING.fullmatch(first[0]) or _SPECIES_HEADING.fullmatch(first[1])):
        del rows[number]
    for number, (individual, species, *_) in rows.items():
        if not individual or not species:
            raise InputError(
                f"{path}, line {number}: expected an individual, a tab and its species. Found '{lines[number][:80]}'."
            )
    kept = {number: row for number, row in rows.items() if row[1].lower() != _LEFT_OUT}
    return _members((row[0], row[1], f"{path}, line {number}") for number, row in kept.items())


def _fields(line: str) -> list[str]:
    """At least two."""
    delimiter = next((mark for mark in "\t,;" if mark in line.strip()), None)
    fields = next(csv.reader([line[:10_000]], delimiter=delimiter)) if delimiter else line.split(maxsplit=1)
    fields = list(map(plain_name, fields))
    return [*(filter(None, fields) if delimiter == "\t" else fields), "", ""]


def parse_taxon_map(text: str, source: str) -> Members:
    entries = []
    for entry in filter(None, map(str.strip, _split(text.strip().removeprefix("<").removesuffix(">"), ";"))):
        parts = _split(entry, ":")
        if len(parts) != 2 or not parts[1].strip(", "):
            raise InputError(f"{source}: expected a species and its individuals, as in A:a1,a2. Found '{entry[:80]}'.")
        species, names = plain_name(unquoted(parts[0].strip())), filter(None, map(str.strip, _split(parts[1], ",")))
        entries += [(plain_name(unquoted(name)), species, source) for name in names]
    return _members(entries)


def _split(text: str, mark: str) -> list[str]:
    """At each `mark` outside single quotes."""
    return re.findall(rf"(?:(?<!\w)'(?:[^']|'')*'|[^{mark}])+", text)


def _plainest(species: str) -> str:
    """Two species that share this are one, mistyped."""
    return unicodedata.normalize("NFKC", species).lower().replace(" ", "_").rstrip(".,;")


def _members(entries: Iterable[tuple[str, str, str]]) -> Members:
    members: Members = {}
    species_of: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for individual, species, place in entries:
        earlier = spellings.setdefault(_plainest(species), species)
        if earlier != species and len(species) > 2:
            raise InputError(f"{place}: '{species}' is also spelt '{earlier}'. Use one spelling, or distinct names.")
        if individual not in species_of:
            members.setdefault(species, []).append(individual)
        if species_of.setdefault(individual, species) != species:
            raise InputError(f"{place}: {individual} is put in {species} and in {species_of[individual]}. Keep one.")
    return members


def check_members(members: Members, individuals: Sequence[str], source: str, markers: Path) -> None:
    """A map may leave individuals out, which is how to analyse some of them."""
    listed, known = [name for own in members.values() for name in own], set(individuals)
    unlisted = sorted(known.difference(listed))
    if strangers := [name for name in listed if name not in known]:
        others = f" Nor are {some(strangers[1:])}." if strangers[1:] else ""
        raise InputError(
            f"{source}: the individual '{strangers[0]}' is not in {markers}, whose nearest names are "
            f"{nearest(strangers[0], unlisted or individuals)}.{others} Mend the name, or remove it."
        )
    if unlisted:
        log.warning(
            "%s gives no species for %d individuals of %s, so they are left out: %s",
            source,
            len(unlisted),
            markers,
            some(unlisted),
        )


def format_species_map(members: Members) -> str:
    return "".join(f"{individual}\t{species}\n" for species, own in members.items() for individual in own)
