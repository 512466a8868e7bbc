"""Networks in rich and extended Newick. DendroPy misreads both without a word, so they have a parser of their own."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.newick import quoted
from phyloacc_gpu.formats.nexus import unquoted
from phyloacc_gpu.networks.network import NONE, Edge, Network, network_from_edges, plain_name

MAX_NODES = 20_000
ROUNDING = 0.011
"""How far a reticulation's two printed inheritance probabilities may be from summing to 1."""

_TOKEN = re.compile(r"\[[^\]]*\]|'(?:[^']|'')*'|[(),:;]|#[^\s()\[\],:;'#]*|[^\s()\[\],:;'#]+|\S")
_ROOT_THETA = re.compile(r"\[\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*\]")


@dataclass
class _Mention:
    """A node as it stands in the text, with the fields of the edge above it. A reticulation is mentioned twice."""

    parent: int
    place: int
    has_children: bool = False
    label: str = ""
    tag: str = ""
    fields: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        return self.label + self.tag or f"the clade at character {self.place + 1}"


def parse_network(text: str, source: str = "the network") -> Network:
    """Lengths, thetas and inheritance probabilities that the text does not give are NaN.

    An edge's second field is its theta if the text starts with the root's `[theta]`, and otherwise its support.
    """
    try:
        mentions, root_theta = _mentions(text)
        leaves, edges = _graph(mentions, root_theta)
        return network_from_edges(leaves, _binary(edges), root_theta)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _mentions(text: str) -> tuple[list[_Mention], float]:
    tokens = [(match.start(), match[0]) for match in _TOKEN.finditer(text.strip().strip('"'))]
    start = next((index for index, (_, token) in enumerate(tokens) if token[0] != "["), len(tokens))
    if start == len(tokens) or tokens[start][1] != "(":
        raise InputError("expected one network in rich or extended Newick, which starts with '(' or '[theta]('.")
    prefixes = [match[1] for _, token in tokens[:start] if (match := _ROOT_THETA.fullmatch(token))]
    root_theta = _number(prefixes[0], 0) if prefixes else math.nan
    tokens = [(place, token) for place, token in tokens if token[0] != "[" or len(token) == 1]
    if tokens[-1][1] == ";":
        tokens.pop()

    mentions, current = [_Mention(NONE, tokens[0][0])], 0
    for index, (place, token) in enumerate(tokens):
        mention, previous = mentions[current], tokens[index - 1][1] if index else ","
        if token == "(" and previous in ("(", ","):
            mention.has_children, mention.place = True, place
            mentions.append(_Mention(current, place))
            current = len(mentions) - 1
        elif token == "," and mention.parent != NONE:
            mentions.append(_Mention(mention.parent, place))
            current = len(mentions) - 1
        elif token == ")" and mention.parent != NONE:
            current = mention.parent
        elif token == ":" and len(mention.fields) < 3:
            mention.fields.append(math.nan)
        elif token == ";" and current == 0:
            raise InputError(f"there is more text after the ';' at character {place + 1}. Give exactly one network.")
        elif previous == ":" and token not in "(),:;":
            mention.fields[-1] = _number(token, place)
        elif re.fullmatch(r"#[A-Za-z]*\d+", token) and not mention.tag and not mention.fields:
            mention.tag = token
        elif token[0] not in "(),:;#[]" and token != "'" and previous in ("(", ",", ")"):
            mention.label = plain_name(unquoted(token))
        else:
            raise InputError(
                f"unexpected '{token[:40]}' at character {place + 1}. Write each node as name#H1:length:theta:gamma, "
                "with single quotes around a name that holds spaces, and check the brackets."
            )
        if len(mentions) > MAX_NODES:
            raise InputError(f"the network has over {MAX_NODES:,} nodes. Prune it.")
    if current != 0:
        raise InputError(f"{mentions[mentions[current].parent]} is never closed. Check that the text is whole.")
    return mentions, root_theta


def _number(token: str, place: int) -> float:
    try:
        value = float(token)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"expected a number of 0 or more at character {place + 1}, and found '{token[:40]}'.")
    return value


def _graph(mentions: list[_Mention], root_theta: float) -> tuple[dict[int, str], list[Edge]]:
    """A node's number is that of its first mention."""
    groups: dict[str | int, list[int]] = {}
    for index, mention in enumerate(mentions):
        groups.setdefault(mention.tag or index, []).append(index)
    node_of = {index: group[0] for group in groups.values() for index in group}
    leaves, edges = {}, []
    for group in groups.values():
        own = [mentions[index] for index in group]
        if own[0].tag and (len(own) != 2 or all(mention.has_children for mention in own) or group[0] == 0):
            raise InputError(
                f"{own[0].tag} must stand exactly twice, once under each parent, and list its descendants only once."
            )
        if not any(mention.has_children for mention in own):
            leaves[group[0]] = next((mention.label for mention in own if mention.label), "")
            if not leaves[group[0]]:
                raise InputError(f"the leaf after character {own[0].place + 1} has no name. Name every leaf.")
        for mention, gamma in zip(own, _gammas(own), strict=True):
            length, second, *_ = [*mention.fields, math.nan, math.nan]
            theta = root_theta if math.isnan(root_theta) or math.isnan(second) else second
            if theta == 0:
                raise InputError(f"the theta of {mention} is 0. Give a positive one.")
            if mention.parent != NONE:
                edges.append(Edge(group[0], node_of[mention.parent], length, theta, gamma))

    name, uses = Counter(leaves.values()).most_common(1)[0] if leaves else ("", 0)
    if uses > 1:
        raise InputError(f"the leaf '{name}' stands {uses} times. Give each leaf a name of its own.")
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for edge in edges:
        sorter.add(edge.parent, edge.child)
    try:
        sorter.prepare()
    except CycleError as error:
        tag = next(mentions[node].tag for node in error.args[1] if mentions[node].tag)
        raise InputError(f"{tag} is its own ancestor. Move one of its two edges.") from None
    if len(leaves) < 2:
        raise InputError("the network has one leaf. Give at least two species.")
    if (degree := sum(edge.parent == 0 for edge in edges)) > 2:
        raise InputError(f"the root has {degree} children, so the network looks unrooted. Root it on its outgroup.")
    return leaves, edges


def _gammas(mentions: list[_Mention]) -> list[float]:
    given = [mention.fields[2] if len(mention.fields) > 2 else math.nan for mention in mentions]
    if len(given) == 1:
        if abs(given[0] - 1) > ROUNDING:
            raise InputError(f"{mentions[0]} has an inheritance probability, but no tag such as #H1. Add one.")
        return [1.0]
    first, second = (1 - other if math.isnan(own) else own for own, other in (given, given[::-1]))
    if abs(first + second - 1) > ROUNDING or min(first, second) < 0:
        raise InputError(
            f"the inheritance probabilities of {mentions[0].tag} are {first:g} and {second:g}. "
            "Give two that lie from 0 to 1 and sum to 1."
        )
    return [first, second] if abs(first + second - 1) < 1e-15 else [first / (first + second), second / (first + second)]


def _binary(edges: list[Edge]) -> list[Edge]:
    """The same model on a binary network: crowded nodes gain edges of length 0, and nodes on a plain path go."""
    parent_counts = Counter(edge.child for edge in edges)
    below: dict[int, list[Edge]] = {edge.child: [] for edge in edges} | {0: []}
    for edge in edges:
        below[edge.parent].append(edge)
    on_paths = {node for node, own in below.items() if len(own) == 1 and parent_counts[node] == 1}
    if len(below[0]) == 1:
        raise InputError("the root has one child. Remove the outermost pair of brackets.")

    binary: list[Edge] = []
    spare = 2 * MAX_NODES
    for node in (node for node in below if node not in on_paths):
        own = []
        for edge in below[node]:
            while edge.child in on_paths:
                (lower,) = below[edge.child]
                if abs(lower.theta - edge.theta) > 0:
                    raise InputError("theta changes at a node with one child. Give that whole branch one theta.")
                edge = lower._replace(parent=node, length=lower.length + edge.length)
            if not below[edge.child] and parent_counts[edge.child] == 2:  # a leaf that is itself a reticulation
                reticulation = MAX_NODES + edge.child
                if all(other.parent != reticulation for other in binary):
                    binary.append(Edge(edge.child, reticulation, 0.0, edge.theta))
                edge = edge._replace(child=reticulation)
            own.append(edge)
        while len(own) > (1 if parent_counts[node] == 2 else 2):
            spare += 1
            binary += [edge._replace(parent=spare) for edge in own[-2:]]
            own[-2:] = [Edge(spare, node, 0.0, own[-1].theta)]
        binary += own
    return binary


def rich_newick(network: Network, with_theta: bool = True) -> str:
    """PhyloNet's form, at full precision: `[theta](...)`, with `:length:theta:gamma` on edges.

    Edges carry a theta only if some differ from the root's.
    """
    if not with_theta or math.isnan(network.root_theta):
        return extended_newick(network)
    varies = (network.thetas[network.parents != NONE] != network.root_theta).any()
    return f"[{network.root_theta!r}]" + _format(network, network.thetas if varies else None, True)


def extended_newick(network: Network, support: NDArray[np.float64] | None = None, with_gammas: bool = True) -> str:
    """PhyloNetworks' form, with `:length:support:gamma` on edges. Dendroscope's has neither support nor gammas."""
    return _format(network, support, with_gammas)


def _format(network: Network, seconds: NDArray[np.float64] | None, with_gammas: bool) -> str:
    tags = {node: f"#H{count}" for count, node in enumerate(network.reticulations, start=1)}
    below, root = network.edges_below(), len(network.parents) - 1
    first_leaves = list(range(len(below)))
    for node in range(len(network.names), len(below)):
        below[node].sort(key=lambda edge: first_leaves[edge[0]])
        first_leaves[node] = first_leaves[below[node][0][0]]
    pieces: list[str] = []
    waiting: list[str | tuple[int, int]] = [(root, 0)]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            pieces.append(item)
            continue
        node, column = item
        values = [network.lengths[item], math.nan if seconds is None else seconds[item]]
        values.append(network.gammas[item] if with_gammas and node in tags else math.nan)
        fields = "".join(":" if math.isnan(value) else f":{float(value)!r}" for value in values).rstrip(":")
        name = quoted(network.names[node]) if node < len(network.names) else tags.get(node, "")
        waiting.append(name + (fields if node != root else ";"))
        # Descendants go under the major edge, which is what readers assume where there are no gammas.
        if below[node] and column == int(network.gammas[node, 1] > network.gammas[node, 0]):
            first, *others = below[node]
            waiting += [")", *(entry for edge in others for entry in (edge, ",")), first, "("]
    return "".join(pieces)
