"""networks.h5, and the tables of a search."""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing
from phyloacc_gpu.common.hdf5 import write_hdf5
from phyloacc_gpu.formats.rich_newick import extended_newick, parse_network, rich_newick
from phyloacc_gpu.formats.table import Cell, write_table
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.result import Reticulation, SearchResult, Solution
from phyloacc_gpu.networks.search.support import Part

FORMAT_VERSION = 2
"""Format 1 lacks `tests`, `bootstrap/chosen_size` and `wrong_alleles`."""
TABLES = ("networks.tsv", "best_by_reticulations.tsv", "reticulations.tsv", "support.tsv")
_FACTS = ("unit", "chosen_size", "coalescent_units_are_known")


def write_search(path: Path, result: SearchResult, provenance: Mapping[str, Any]) -> None:
    groups = {"best": result.best, "by_reticulations": result.by_size}
    groups["bootstrap"] = [solution for replicate in result.replicates for solution in replicate]

    def write(file: h5py.File, _: object) -> None:
        file.attrs.update(format_version=FORMAT_VERSION, **{name: getattr(result, name) for name in _FACTS})
        file.attrs.update({name: json.dumps(value, default=str) for name, value in provenance.items()})
        file.create_dataset("species", data=result.best[0].network.names, dtype=h5py.string_dtype())
        for name, solutions in groups.items():
            shape = (len(result.replicates), -1) if name == "bootstrap" else (-1,)
            for column, dtype, values in (
                ("network", h5py.string_dtype(), [rich_newick(solution.network) for solution in solutions]),
                ("loglik", float, [solution.loglik for solution in solutions]),
                ("theta_is_known", bool, [solution.theta_is_known for solution in solutions]),
                ("reticulations", int, [solution.reticulations for solution in solutions]),
            ):
                if values:
                    file[f"{name}/{column}"] = np.array(values, dtype).reshape(shape)
        file["best/rank"] = result.ranks
        if result.replicate_sizes:
            file["bootstrap/chosen_size"] = result.replicate_sizes
        if result.wrong_alleles:
            file["wrong_alleles"] = list(result.wrong_alleles.values())
        if tests := [(size, *own) for size, of_size in result.tests.items() for own in of_size]:
            for name, cells in zip(("reticulations", *Reticulation._fields), zip(*tests, strict=True), strict=True):
                is_text = isinstance(cells[0], tuple)
                texts = np.array(list(map(json.dumps, cells)), h5py.string_dtype())
                file[f"tests/{name}"] = texts if is_text else cells

    with replacing(path) as partial:
        write_hdf5(partial, "w", write)


def read_search(path: Path) -> tuple[SearchResult, dict[str, Any]]:
    """The result, and the identity of the search that made it."""
    try:
        with h5py.File(path, locking=False) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, and this program reads {FORMAT_VERSION}. Update it.")
            species = file["species"].asstr()[:]

            def solutions(group: str, row: Any = ...) -> list[Solution]:
                networks = (_network(text, species) for text in file[group]["network"].asstr()[row])
                others = (file[group][name][row].tolist() for name in Solution._fields[1:])
                return list(map(Solution, networks, *others))

            rows = range(len(file["bootstrap/loglik"]) if "bootstrap" in file else 0)
            groups = solutions("best"), solutions("by_reticulations"), [solutions("bootstrap", row) for row in rows]
            facts = (file.attrs[name].item() for name in _FACTS)
            sizes = file["bootstrap/chosen_size"][:].tolist() if "bootstrap/chosen_size" in file else []
            wrong = (
                dict(zip(species, file["wrong_alleles"][:].tolist(), strict=True)) if "wrong_alleles" in file else {}
            )
            unit, size, has_units = facts
            result = SearchResult(*groups, unit, size, has_units, _tests(file), sizes, wrong)
            return result, json.loads(file.attrs["identity"])
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is no search's.") from error


def _tests(file: h5py.File) -> dict[int, list[Reticulation]]:
    tests: dict[int, list[Reticulation]] = {}
    columns = [file["tests"][name][:].tolist() for name in ("reticulations", *Reticulation._fields) if "tests" in file]
    for size, *row in zip(*columns, strict=True):
        values: list[Any] = [tuple(json.loads(value)) if isinstance(value, bytes) else value for value in row]
        tests.setdefault(size, []).append(Reticulation(*values))
    return tests


def read_model(path: Path) -> MarkerModel:
    return MarkerModel(**read_attribute(path, "model"))


def read_attribute(path: Path, name: str) -> Any:
    with h5py.File(path, locking=False) as file:
        return json.loads(file.attrs[name])


def _network(text: str, species: list[str]) -> Network:
    network = parse_network(text)
    return network.with_theta(network.root_theta).with_leaf_order(species)


def write_search_tables(out: Path, result: SearchResult) -> None:
    best = ({**_row(solution, result), "rank": rank} for solution, rank in zip(result.best, result.ranks, strict=True))
    gains = [None, *((new.loglik - old.loglik) / result.unit for old, new in itertools.pairwise(result.by_size))]
    by_size = (
        {**_row(solution, result), "gain": gain, "chosen": "yes" if solution is result.chosen else "no"}
        for solution, gain in zip(result.by_size, gains, strict=True)
    )
    for name, rows in zip(TABLES, (best, by_size, _test_rows(result), _support_rows(result)), strict=True):
        if table := list(rows):
            with replacing(out / name) as partial:
                write_table(partial, table)


def _row(solution: Solution, result: SearchResult) -> dict[str, Cell]:
    row: dict[str, Cell] = {
        "reticulations": solution.reticulations,
        "loglik": solution.loglik,
        "network": rich_newick(solution.network),
        "theta": solution.network.root_theta if solution.theta_is_known else None,
    }
    if support := result.support(solution):
        row["network_with_support"] = extended_newick(solution.network, support.edges)
    return row


def _test_rows(result: SearchResult) -> Iterator[dict[str, Cell]]:
    for size, tests in result.tests.items():
        for test in tests:
            cells = {
                key: ",".join(own) or None if isinstance(own, tuple) else own for key, own in test._asdict().items()
            }
            yield {"reticulations": size, "chosen": "yes" if size == result.chosen_size else "no", **cells}


def _order(part: Part) -> tuple[object, ...]:
    return part.kind != "clade", len(part.clade), sorted(part.clade), sorted(part.sister)


def _support_rows(result: SearchResult) -> Iterator[dict[str, Cell]]:
    for solution in result.by_size:
        names, support = solution.network.names, result.support(solution)
        parts = sorted(support.parts.items(), key=lambda item: _order(item[0])) if support else []
        for part, share in parts:
            clade, sister = (",".join(names[leaf] for leaf in sorted(leaves)) for leaves in part[1:])
            yield {
                "reticulations": solution.reticulations,
                "kind": part.kind,
                "clade": clade,
                "sister": sister or None,
                "support": share,
            }
