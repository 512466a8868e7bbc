"""A sweep's comparison of its runs, against a join of their whole tables."""

import itertools
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.formats.table import write_table
from phyloacc_gpu.jobs.comparison import write_comparison
from tests.support.runs import read_table

OTHERS = dict.fromkeys(["q_value", "q_value_any", "log_bf1_se", "log_bf2", "log_bf3", "effort"], 0.5)
NAMES = ["a", "007", "NA", "=b", 'c"\td', "e\nf", "é"]
CALLS = st.sampled_from([("M0", -10.5), ("M0", -2.0), ("M1", 9.0), ("M1", 11.0), ("M2", None), (None, None)])


def compare(folder, runs):
    """Each run is pairs of a locus and its call."""
    tables = {str(number): folder / f"{number}.tsv" for number in range(len(runs))}
    for path, run in zip(tables.values(), runs, strict=True):
        rows = ({"locus": name, "status": "ok", "best_model": call[0], "log_bf1": call[1]} for name, call in run)
        write_table(path, (row | OTHERS for row in rows))
    return write_comparison(folder / "comparison.tsv", tables), tables


@given(st.integers(0, 4), st.lists(st.dictionaries(st.sampled_from(NAMES), CALLS, min_size=1), min_size=1, max_size=3))
def test_loci_are_matched_by_name_whatever_their_order(tmp_path_factory, in_step, runs):
    folder, shared = tmp_path_factory.getbasetemp(), [(f"L{index}", ("M1", 6.0)) for index in range(in_step)]
    totals, tables = compare(folder, [[*shared, *run.items()] for run in runs])
    whole = [{row["locus"]: row for row in read_table(path)} for path in tables.values()]
    found = read_table(folder / "comparison.tsv")
    assert [row["locus"] for row in found] == list(dict.fromkeys(itertools.chain(*whole)))
    for row in found:
        own = [rows.get(row["locus"], {}) for rows in whole]
        for (number, cells), column in itertools.product(
            enumerate(own), ("status", "best_model", "log_bf1", "log_bf3")
        ):
            assert row[f"run{number}_{column}"] == cells.get(column, "NA")
        calls = [cells.get("best_model", "NA") for cells in own]
        assert [int(row[f"runs_m{model}"]) for model in range(3)] == [calls.count(f"M{model}") for model in range(3)]
        assert row["agree"] == ("NA" if set(calls) == {"NA"} else "yes" if len(set(calls)) == 1 else "no")
        factors = [float(cells["log_bf1"]) for cells in own if cells.get("log_bf1", "NA") != "NA"]
        ends = [f"{end(factors):.4f}" if factors else "NA" for end in (min, max)]
        assert [row["log_bf1_min"], row["log_bf1_max"]] == ends
    for total, rows in zip(totals, whole, strict=True):
        assert (total.total(), total["M1"]) == (len(rows), sum(row["best_model"] == "M1" for row in rows.values()))


def test_runs_of_the_same_loci_are_compared_in_constant_memory(tmp_path):
    def peak(loci):
        _, tables = compare(tmp_path, [[(f"L{index}", ("M0", 1.0)) for index in range(loci)]] * 2)
        tracemalloc.start()
        try:
            write_comparison(tmp_path / "comparison.tsv", tables)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) == pytest.approx(peak(200), abs=20_000)
