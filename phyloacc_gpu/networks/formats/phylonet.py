"""The options of MLE_BiMarkers, in the PhyloNet block of a NEXUS file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.formats.newick import quoted
from phyloacc_gpu.formats.nexus import unquoted
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.formats.species_map import Members, parse_taxon_map
from phyloacc_gpu.networks.markers import PI0_RANGE, MarkerModel
from phyloacc_gpu.networks.network import THETA_RANGE, Network

COMMANDS = ("mle_bimarkers", "mcmc_bimarkers")


@dataclass(frozen=True)
class PhyloNetOptions:
    """None where the file does not say."""

    likelihood: str | None = None
    members: Members | None = None
    pi0: float | None = None
    ploidy: int | None = None
    dominant: int | None = None
    polymorphic_only: bool | None = None
    max_reticulations: int | None = None
    runs: int | None = None
    states_per_run: int | None = None
    max_rejections: int | None = None
    networks_reported: int | None = None
    starting_theta: float | None = None
    fixed_theta: float | None = None
    starting_network: Network | None = None
    true_network: Network | None = None
    seed: int | None = None
    threads: int | None = None

    @property
    def asks_for_its_search(self) -> bool:
        """Otherwise the block only describes the markers, as that of network-simulate does."""
        of_search = self.max_reticulations, self.runs, self.states_per_run, self.max_rejections, self.networks_reported
        starts = self.starting_theta, self.fixed_theta, self.starting_network
        return self.likelihood == "full" or any(value is not None for value in (*of_search, *starts))


_SWITCHES: dict[str, tuple[str, Any]] = {
    "-pseudo": ("likelihood", "pseudo"),
    "-diploid": ("ploidy", 2),
    "-op": ("polymorphic_only", True),
}
_NUMBERS: dict[str, tuple[str, Callable[[str], float], float, float]] = {
    "-pi0": ("pi0", float, *PI0_RANGE),
    "-polyploid": ("ploidy", int, 1, 2),
    "-dominant": ("dominant", int, 0, 1),
    "-mr": ("max_reticulations", int, 0, 100),
    "-mnr": ("runs", int, 0, 1e9),
    "-mec": ("states_per_run", int, 1, 1e12),
    "-mf": ("max_rejections", int, 1, 1e12),
    "-mno": ("networks_reported", int, 1, 1000),
    "-ptheta": ("starting_theta", float, *THETA_RANGE),
    "-fixtheta": ("fixed_theta", float, *THETA_RANGE),
    "-sd": ("seed", int, -(2**63), 2**63),
    "-pl": ("threads", int, 1, 1e4),
}
_NETWORKS = {"-snet": "starting_network", "-truenet": "true_network"}
_WITHOUT_EFFECT = "-taxa -dc -cl -bl -sf -mc3 -pp -dd -ee -esptheta -thetawindow -timewindow -varytheta -abc -approx"
"""Priors, proposal widths and the like, none of which enters a score."""


def parse_phylonet(call: str, path: Path, networks: Mapping[str, str]) -> PhyloNetOptions:
    """`call` is what follows the command's name. `networks` has the texts of those that the file names."""
    arguments: dict[str, list[str]] = {}
    current: list[str] = []
    # Text copied from a paper or a word processor has typographic dashes and quotes.
    call = call.translate(str.maketrans("\u2013\u2212\u201c\u201d", '--""'))
    for token in re.findall(r'"[^"]*"|<[^<>]*>|\([^()]*\)|[^\s"<(]+|\S', call):
        if re.fullmatch(r"-[A-Za-z]\w*", token):
            current = arguments[token.lower()] = []
        else:
            current.append(token.strip('"'))

    values: dict[str, Any] = {"likelihood": "full"}
    for flag, words in arguments.items():
        text, place = " ".join(words), f"{path}, PhyloNet's {flag}"
        if flag in _SWITCHES:
            values.update([_SWITCHES[flag]])
        elif flag in _NUMBERS:
            values[_NUMBERS[flag][0]] = _number(text, *_NUMBERS[flag][1:], place)
        elif flag in _NETWORKS:
            values[_NETWORKS[flag]] = parse_network(_network_text(text, networks, place), place)
        elif flag == "-tm":
            values["members"] = parse_taxon_map(text, place)
        elif flag not in _WITHOUT_EFFECT.split():
            known = [*_SWITCHES, *_NUMBERS, *_NETWORKS, "-tm"]
            raise InputError(f"{place}: there is no such option. The nearest are {nearest(flag, known)}.")
    return PhyloNetOptions(**values)


def _network_text(text: str, networks: Mapping[str, str], place: str) -> str:
    """The option holds a network, or the name of one, with or without brackets."""
    if "," in text:
        return text
    if (name := unquoted(text.strip("() "))) not in networks:
        raise InputError(f"{place}: no NETWORKS or TREES block has '{name[:60]}'. Give the network itself, in quotes.")
    return networks[name]


def _number(text: str, kind: Callable[[str], float], lowest: float, highest: float, place: str) -> float:
    try:
        if lowest <= kind(text) <= highest:
            return kind(text)
    except ValueError:
        pass
    expected = "a whole number" if kind is int else "a number"
    raise InputError(f"{place}: expected {expected} from {lowest:g} to {highest:g}, and found '{text[:40]}'.")


def format_phylonet(model: MarkerModel, members: Members) -> str:
    """The call that states the markers' model."""
    flags = ["-pseudo"] * (len(members) > 2) + [f"-pi0 {model.pi0!r}"]
    flags += ["-diploid"] * (model.ploidy == 2) + ["-op"] * model.polymorphic_only
    flags += [f"-dominant {model.dominant}"] * (model.dominant is not None)
    taxa = "; ".join(f"{quoted(species)}:{','.join(map(quoted, own))}" for species, own in members.items())
    return f"MLE_BiMarkers {' '.join(flags)} -tm <{taxa}>;"
