"""A network of five species, and small searches for it."""

from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.search.clock import ClockLandscape
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.moves import Surroundings, apply
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.simulation import simulate_markers

FIVE_TEXT = (
    "[0.01](((((Q:0.004)#H1:0.002::0.7,A:0.006):0.016,L:0.022):0.02,(#H1:0.003::0.3,R:0.007):0.035):0.038,C:0.08);"
)
FIVE = parse_network(FIVE_TEXT).with_theta(0.01)
QUICK = {"max_reticulations": 1, "restarts": 2, "exact_restarts": 1, "steps": 20}


def dated(text, names=FIVE.names):
    return dated_from(parse_network(text).with_leaf_order(names), 0.01)


def landscape(model, individuals=1, sites=10_000, device=None, **settings):
    return ClockLandscape(
        simulate_markers(FIVE, model, individuals, sites, 1), model, SearchSettings(**settings), device
    )


def closure(start, moves_from):
    found, waiting = {start.key: start}, [start]
    while waiting:
        current = waiting.pop()
        for result in filter(None, (apply(move, current) for move in moves_from(Surroundings(current)))):
            if found.setdefault(result.key, result) is result:
                waiting.append(result)
    return list(found.values())


def all_trees():
    return closure(dated("((((Q,A),L),R),C);"), Surroundings.slides)
