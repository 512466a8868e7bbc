"""Runs on alignments and models as other programs write them."""

import json

import h5py
import numpy as np
import pytest
from Bio import SeqIO
from Bio.Seq import Seq

from tests.support.runs import call, read_table
from tests.support.texts import mod_with, newick_of, random_tree

# The alignment, the model, some targets, and how many tips have a base.
AS_FOUND = {
    "HAR1": ("HAR_001.fa", "HAR_001_neutral_SSREV.mod", "hg18", 9),
    "mammal62_VCE138247": ("VCE138247.fna", "hg38.phyloP100way.mam-a.mod", "turTru2;orcOrc1;triMan1", 57),
    "ratite_mCE967994": ("mCE967994.fasta", "neut_ver3_final.named.mod", "strCam;rhePen;rheAme", 41),
    "subterranean_CNE031689": ("CNE031689.fa", "eyeStudy.tree.mod", "nanGal1;chrAsi1;conCri1;hetGla2", 21),
    "maf_ENr334": ("ENr334-100k.maf", "placentalMammals.mod", "mm9-rn4", 4),
}


@pytest.mark.parametrize("name", AS_FOUND)
def test_real_alignments_run_as_they_stand(shared_data, tmp_path, name):
    folder, (alignment, model, targets, species) = shared_data / "as-found" / name, AS_FOUND[name]
    keys = [f"input.alignment={folder / alignment}", f"input.model={folder / model}", f"species.targets='{targets}'"]
    keys += [f"input.bed={folder / 'elements.bed'}"] * alignment.endswith(".maf")
    call("run", *keys, "mode=st", "backend=cpu", "sampler.max_effort=3", f"out={tmp_path}")
    rows = read_table(tmp_path / "loci.tsv")
    assert all(np.isfinite(float(row["log_bf1"])) for row in rows)
    assert len(rows) == (34 if alignment.endswith(".maf") else 1)
    with h5py.File(tmp_path / "results.h5") as file:
        assert sum(map(bool, json.loads(file.attrs["notes"])["loci_with_species"].values())) == species


def test_an_untidy_alignment_of_some_of_a_large_trees_species_runs_as_it_stands(tmp_path):
    """Wrapped, with descriptions, lower case, gaps, ambiguities, an empty row and a species that the tree lacks."""
    random = np.random.default_rng(1)
    ancestor = random.choice(list("ACGT"), 150)
    rows = {
        name: "".join(np.where(random.random(150) < 0.05, random.choice(list("ACGTacgtRN-*"), 150), ancestor))
        for name in ("stranger", *(f"sp{tip}" for tip in range(1, 60, 2)))
    }
    rows["sp2"] = "-" * 150
    records = [SeqIO.SeqRecord(Seq(row), name, description="chr1:1-150") for name, row in rows.items()]
    SeqIO.write(records, tmp_path / "element.fna", "fasta")
    (tmp_path / "neutral.mod").write_text(mod_with(newick_of(random_tree(60, 1))))
    files = f"input.alignment={tmp_path / 'element.fna'}", f"input.model={tmp_path / 'neutral.mod'}"
    call("run", *files, "species.targets='sp1;sp3'", "mode=st", "backend=cpu", f"out={tmp_path / 'out'}")
    (row,) = read_table(tmp_path / "out" / "loci.tsv")
    variable = sum(
        len(set("".join(column[1:]).upper()) & set("ACGT")) > 1 for column in zip(*rows.values(), strict=True)
    )
    assert (row["locus"], row["sites"], row["species"], row["variable_sites"]) == (
        "element",
        "150",
        "30",
        str(variable),
    )
    assert np.isfinite(float(row["log_bf1"]))
