"""The gene trees in results.h5, as Newick."""

from pathlib import Path

import numpy as np

from phyloacc_gpu.common.tree import tree_from_parents
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.store import open_results


def gene_trees(results: Path | str, locus: str, model: str = "M2") -> list[tuple[float, str]]:
    """A locus's most frequent topologies under a model: each one's posterior probability, and its mean lengths."""
    with open_results(Path(results)) as file:
        if "gene_tree_parent" not in file:
            return []
        place = list(file["locus"].asstr()[:]).index(locus), MODEL_NAMES.index(model)
        tips = list(file["tip"].asstr()[:])
        ranked = zip(*(file[f"gene_tree_{part}"][place] for part in ("probability", "parent", "length")), strict=True)
        return [
            (float(probability), format_newick(tree_from_parents(parents.tolist(), tips, lengths.tolist())))
            for probability, parents, lengths in ranked
            if not np.isnan(probability)
        ]
