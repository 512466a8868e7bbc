"""Small input files, and the ways in which people save them."""

import dendropy
import numpy as np

from tests.support.runs import EXAMPLE

MOD = (EXAMPLE / "neutral.mod").read_text()
SEVEN = "(((A:1,B:1)AB:1,C:1)ABC:1,((D:1,E:1)DE:1,(F:1,G:1)FG:1)DEFG:1);"
QUARTET_GROUPS = {"AB": "A B C DEFG", "ABC": "AB C DE FG", "DE": "D E FG ABC", "FG": "F G DE ABC", "DEFG": "DE FG AB C"}
"""The four groups of tips around each inner branch of SEVEN."""

RESAVED = {
    "as it is": str.encode,
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "indented": lambda text: text.replace("\n", "\n  ").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def mod_with(tree):
    return MOD[: MOD.index("TREE")] + f"TREE: {tree}\n"


def fasta_of(rows):
    return "".join(f">{name}\n{row}\n" for name, row in rows.items())


def random_tree(tips, seed):
    """A DendroPy tree with lengths in substitutions, whose inner nodes are named."""
    random = np.random.default_rng(seed)
    tree = dendropy.Tree(is_rooted=True)
    nodes = [dendropy.Node(taxon=tree.taxon_namespace.new_taxon(f"sp{tip}")) for tip in range(tips)]
    while len(nodes) > 1:
        parent = dendropy.Node(label=f"node{len(nodes)}")
        for _ in range(2):
            parent.add_child(nodes.pop(random.integers(len(nodes)))).edge_length = random.uniform(0.01, 0.05)
        nodes.append(parent)
    tree.seed_node = nodes[0]
    return tree


def newick_of(tree):
    return tree.as_string("newick", suppress_rooting=True).strip()
