"""A genome's inputs and outputs pass through in blocks, which change no result."""

import gc
import tracemalloc

import pytest

from benchmarks.large_results import tile
from phyloacc_gpu.formats import fasta, text
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.jobs.opening import open_source
from phyloacc_gpu.results import listing, page_views, reader, report, store
from phyloacc_gpu.results.outputs import write_outputs
from tests.support.finished_runs import copy_of_example
from tests.support.runs import EXAMPLE


def bytes_used(function, *arguments):
    """Held by the result, and at the peak."""
    tracemalloc.start()
    try:
        _result = function(*arguments)
        gc.collect()  # the result holds neither garbage nor the interpreter's free lists
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.fixture
def genome(tmp_path):
    source = copy_of_example(tmp_path) / "results.h5"

    def make(loci, name):
        (out := tmp_path / name / "out").mkdir(parents=True)
        tile(source, out / "results.h5", loci)
        return out

    return make


def test_the_outputs_do_not_depend_on_the_blocks(genome, monkeypatch):
    monkeypatch.setattr(page_views, "MOST_LOCI", 90)
    monkeypatch.setattr(report, "ALL_LISTED", 100)
    monkeypatch.setattr(listing, "CHUNK_LOCI", 32)
    write_outputs(whole := genome(300, "whole"))
    monkeypatch.setattr(reader, "BLOCK_LOCI", 7)
    write_outputs(cut := genome(300, "cut"))
    for name in ("loci.tsv", "branches.tsv", "report.html", "summary.json"):
        assert (cut / name).read_bytes() == (whole / name).read_bytes()


def test_the_outputs_hold_little_more_than_the_q_values_for_all_loci(genome, monkeypatch):
    monkeypatch.setattr(page_views, "MOST_LOCI", 5)
    monkeypatch.setattr(report, "ALL_LISTED", 100)
    monkeypatch.setattr(listing, "CHUNK_LOCI", 100)
    monkeypatch.setattr(reader, "BLOCK_LOCI", 200)
    monkeypatch.setattr(store, "CHUNK_BYTES", 2**13)
    _, few, many = (bytes_used(write_outputs, genome(loci, str(loci)))[1] for loci in (200, 600, 4600))
    assert (many - few) / 4000 < 100


def test_a_long_fasta_sequence_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(fasta, "PIECE", 2**14)
    monkeypatch.setattr("phyloacc_gpu.inputs.source.BATCH_CELLS", 2**16)  # the check of the scale reads some loci
    monkeypatch.setattr(text, "MAX_TEXT", 2**14)  # reading a model reserves this much, without touching it
    loci, sites, tip = 5000, 2000, (EXAMPLE / "loci.fa").read_text().split()[0]

    def options_for(count):
        alignment, bed = tmp_path / f"{count}.fa", tmp_path / f"{count}.bed"
        alignment.write_text(f"{tip}\n{'ACGT' * (count * sites // 4)}\n")
        bed.write_text("".join(f"L{n}\t{n * sites}\t{(n + 1) * sites}\n" for n in range(count)))
        return InputOptions(model=EXAMPLE / "neutral.mod", alignment=alignment, bed=bed, mode="st")

    few, many = options_for(500), options_for(loci)
    source = open_source(many, tmp_path / "first")
    assert [entry.locus.name for entry in source.read([4999, 255, 256, 0])] == ["L4999", "L255", "L256", "L0"]
    # About 100 kB does not depend on the loci, and varies with what the process has done before.
    held_by_few, _ = bytes_used(open_source, few, tmp_path / "few")
    held, peak = bytes_used(open_source, many, tmp_path / "many")
    assert (held - held_by_few) / (loci - 500) < 50
    assert peak / loci < sites / 4
