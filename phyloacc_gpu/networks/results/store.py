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
from phyloacc_gpu.networks.search.result import SearchResult, Solution
from phyloacc_gpu.networks.search.support import Part

FORMAT_VERSION = 1
TABLES = ("networks.tsv", "best_by_reticulations.tsv", "support.tsv")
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

    with replacing(path) as partial:
        write_hdf5(partial, "w", write)


def read_search(path: Path) -> tuple[SearchResult, dict[str, Any]]:
    """The result, and the identity of the search that made it."""
    try:
        with h5py.File(path, locking=False) as file:
            if (version := file.attrs["format_version"]) != FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, and this program reads {FORMAT_VERSION}. Update it.")
            species = file["species"].asstr()[:]

            def solutions(group: str, row: Any = ...) -> list[Solution]:
                networks = (_network(text, species) for text in file[group]["network"].asstr()[row])
                others = (file[group][name][row].tolist() for name in Solution._fields[1:])
                return list(map(Solution, networks, *others))

            rows = range(len(file["bootstrap/loglik"]) if "bootstrap" in file else 0)
            groups = solutions("best"), solutions("by_reticulations"), [solutions("bootstrap", row) for row in rows]
            facts = (file.attrs[name].item() for name in _FACTS)
            return SearchResult(*groups, *facts), json.loads(file.attrs["identity"])
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is no search's.") from error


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
    for name, rows in zip(TABLES, (best, by_size, _support_rows(result)), strict=True):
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
