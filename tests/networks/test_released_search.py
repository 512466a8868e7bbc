"""The search that release 0.1.0 stored still opens whole, and gives the tables that it gave."""

import json

import pytest

from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.inputs.markers import MarkerSettings, load_markers
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from phyloacc_gpu.networks.results.store import read_model, read_search, write_search_tables
from tests.support.networks import paths
from tests.support.released import RELEASED, attributes
from tests.support.runs import datasets, read_table

STORE = RELEASED / "search" / "networks.h5"


def test_every_dataset_is_read():
    result, stored = read_search(STORE)[0], datasets(STORE)
    assert [len(replicate) for replicate in result.replicates] == [2, 2, 2]
    resampled = [solution for replicate in result.replicates for solution in replicate]
    for group, solutions in {"best": result.best, "by_reticulations": result.by_size, "bootstrap": resampled}.items():
        for name in ("loglik", "reticulations", "theta_is_known"):
            assert [getattr(one, name) for one in solutions] == stored.pop(f"{group}/{name}").ravel().tolist()
        for solution, text in zip(solutions, stored.pop(f"{group}/network").ravel(), strict=True):
            network = parse_network(text.decode())
            assert paths(solution.network) == paths(network.with_theta(network.root_theta))
    assert result.ranks == stored.pop("best/rank").tolist() == [1, 2, 2]
    assert result.chosen.network.names == tuple(name.decode() for name in stored.pop("species"))
    assert not stored


def test_every_attribute_is_read():
    (result, identity), stored = read_search(STORE), attributes(STORE)
    for name, value in {"unit": 6, "chosen_size": 1, "coalescent_units_are_known": False}.items():
        assert getattr(result, name) == stored.pop(name) == value
    assert identity.items() >= json.loads(stored.pop("identity")).items()
    assert read_model(STORE) == MarkerModel(**json.loads(stored.pop("model"))) == MarkerModel()
    assert stored.pop("format_version") == 1
    assert json.loads(stored.pop("versions"))["phyloacc-gpu"] == "0.1.0"
    assert json.loads(stored.pop("config"))["bootstrap"]["replicates"] == 3
    assert stored == {"device": '"cpu"', "likelihood": '"pseudo"'}


def test_the_tables_are_made_from_the_store_alone(tmp_path):
    write_search_tables(tmp_path, read_search(STORE)[0])
    for table in ("networks.tsv", "best_by_reticulations.tsv", "support.tsv"):
        assert read_table(tmp_path / table) == read_table(STORE.with_name(table))


def test_the_networks_score_as_they_did():
    data, by_size = load_markers(MarkerSettings(RELEASED / "markers.nex")), read_search(STORE)[0].by_size
    likelihood = PseudoLikelihood(data.markers, read_model(STORE))
    scores = [likelihood.loglik(solution.network) for solution in by_size]
    assert scores == pytest.approx([-218352.1770, -218216.1800], abs=1e-3)
