"""The example's two trees, traits on them, and made-up accelerations."""

import numpy as np

from phyloacc_gpu.formats.mod import read_mod
from phyloacc_gpu.model.hypotheses import M2, free_branches
from phyloacc_gpu.model.species_tree import species_tree
from phyloacc_gpu.traits.history import find_history
from phyloacc_gpu.traits.scan import signal_of
from phyloacc_gpu.traits.trait import NO, YES, YES_OR_NO, Trait
from tests.support.runs import EXAMPLE

TEN, BIRDS = (species_tree(read_mod(EXAMPLE / name)[1], [], name) for name in ("neutral.mod", "birds/neutral.mod"))
DIVERS = ["duck1-duck2", "rail3", "gull1-gull2", "wren3"]


def free(species):
    return free_branches(species, [], ["reptiles"])[M2]


def yes_in(species, clades, gaps=()):
    has_it, is_gap = species.clades(clades, ""), species.clades(gaps, "")
    return Trait("t", YES_OR_NO, {tip: YES if has_it[tip] else NO for tip in species.tips.tolist() if not is_gap[tip]})


def history_of(trait, species=BIRDS, controls=1000):
    return find_history(trait, species, free(species), controls, 1)


def certain_signal(loci, species=BIRDS):
    """Each of `loci` lists the clades that are accelerated."""
    accelerated = np.array([species.clades(clades, "") for clades in loci], np.float32)
    return signal_of(np.arange(len(loci)), accelerated, np.full(len(loci), 50.0))
