"""Opening `input.alignment`, whatever its form."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.common.options import Paths
from phyloacc_gpu.common.provenance import fingerprint
from phyloacc_gpu.formats.text import open_text, plain_name
from phyloacc_gpu.inputs.cache import cached
from phyloacc_gpu.inputs.concatenated import pack_concatenated
from phyloacc_gpu.inputs.folder import pack_folder
from phyloacc_gpu.inputs.genome import pack_genome
from phyloacc_gpu.inputs.options import MAF_SUFFIX, InputOptions, alignment_files
from phyloacc_gpu.inputs.packed import Index, PackedAlignments, load_index
from phyloacc_gpu.model.species_tree import SpeciesTree

log = logging.getLogger(__name__)


def open_alignments(options: InputOptions, species: SpeciesTree, cache: Path) -> PackedAlignments:
    paths, bed, tips = alignment_files(options.alignment), options.bed, species.tip_names

    def pack(folder: Path) -> Index:
        if _is_maf(options.alignment, paths):
            if bed is None:
                raise InputError(f"{options.alignment} is MAF. Give the elements' genome coordinates with input.bed.")
            return pack_genome(list(paths), bed, options.reference, tips, folder)
        if options.alignment.is_dir():
            return pack_folder(paths, bed, tips, folder)
        return pack_concatenated(options.alignment, bed, tips, folder)

    key = fingerprint(itertools.chain(paths, filter(None, [bed])), tips, options.reference, options.alignment.is_dir())
    folder = cached(cache / f"packed-{key}", lambda into: pack(into).save(into))
    index = load_index(folder)
    _require_species(index, options, species)
    if bed is None and not options.alignment.is_dir():
        columns = f"{index.catalogue.lengths[0]:,}"
        log.warning("There is no input.bed, so all %s columns of %s are one locus.", columns, options.alignment)
    return PackedAlignments(folder, index, len(tips))


def _is_maf(alignment: Path, paths: Paths) -> bool:
    """A folder's files are told by their suffixes, and a single file by its start."""
    if not alignment.is_dir():
        with open_text(alignment) as file:
            first = re.search(r"^[ \t]*(>|##maf|a\s)", file.read(2**16), re.MULTILINE)
        return first is not None and first[1] != ">"
    kinds = {plain_name(path).suffix.lower() == MAF_SUFFIX for path in paths}
    if len(kinds) > 1:
        raise InputError(f"{alignment}: this folder holds both MAF and FASTA files. Give a folder with one kind.")
    return kinds.pop()


def _require_species(index: Index, options: InputOptions, species: SpeciesTree) -> None:
    found, tips = index.sequences, species.tip_names
    if found.keys().isdisjoint(tips):
        stranger = next(iter(found))[:80]
        raise InputError(
            f"{options.alignment}: no sequence is named like a tip of the model's tree. The tips nearest to "
            f"'{stranger}' are {nearest(stranger, tips)}. Use the same names in both files."
        )
    is_target = species.clades([*options.targets, *options.target_branches], "species.targets")[species.tips]
    for key, names in (("targets", options.targets), ("target_branches", options.target_branches)):
        for name in names:
            own = list(itertools.compress(tips, species.clades([name], key)[species.tips]))
            if found.keys().isdisjoint(own):
                raise InputError(
                    f"species.{key}: {options.alignment} has no sequence of {some(own)}. Its nearest names are "
                    f"{nearest(own[0], found.keys() - tips or found)}. Use the same names, or leave out {name}."
                )
    if is_target.any() and not any(map(found.get, itertools.compress(tips, is_target))):
        log.warning("%s: no target species has any data, so log_bf1 can only be 0.", options.alignment)


def report_coverage(index: Index, path: Path, tips: Sequence[str]) -> dict[str, Any]:
    """Log what is absent or left out, and return the same as notes."""
    loci = len(index.catalogue)
    strangers = sorted(index.sequences.keys() - tips)
    absent = [tip for tip in tips if not index.sequences.get(tip)]
    faults = Counter(filter(None, index.faults))
    lacking = {tip: loci - faults.total() - index.sequences[tip] for tip in tips if index.sequences.get(tip)}
    partial = [f"{tip} ({count:,})" for tip, count in sorted(lacking.items(), key=lambda item: -item[1]) if count]
    for names, finding in (
        (strangers, "sequences are not in the tree, and are left out"),
        (absent, "species of the tree have no data, and count as missing"),
        (partial, f"species are missing from some of the {loci:,} loci"),
    ):
        if names:
            log.warning("%s: %d %s: %s", path, len(names), finding, some(names))
    for status, count in faults.items():
        log.warning("%s: %s of the %s loci are skipped as %s.", path, f"{count:,}", f"{loci:,}", status)
    return {
        "species_not_in_tree": strangers[:1000],
        "species_without_sequence": absent,
        "loci_with_species": {tip: index.sequences.get(tip, 0) for tip in tips},
    }
