"""Trees in Newick format."""

import re
import sys
from collections import Counter

from phyloacc_gpu.errors import InputError
from phyloacc_gpu.model.tree import Tree

MAX_TIPS = 10_000


def parse_newick(text: str, source: str) -> Tree:
    import dendropy  # slow to import, and writing trees does not need it

    if max(text.count(","), text.count("(") // 2) >= MAX_TIPS:
        raise InputError(f"{source}: expected one tree of at most {MAX_TIPS:,} tips. Prune it, or keep one tree.")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 3 * MAX_TIPS))  # DendroPy recurses once per level
    try:
        trees = dendropy.TreeList.get(
            data=text.strip().removesuffix(";") + ";",
            schema="newick",
            preserve_underscores=True,
            suppress_leaf_node_taxa=True,
        )
    except dendropy.utility.error.DataParseError as error:
        raise InputError(
            f"{source}: the tree is not valid Newick near its character {error.col_num}: {error.message}. "
            "Check its brackets, commas and lengths."
        ) from error
    if len(trees) != 1:
        raise InputError(f"{source}: found {len(trees)} trees. Give exactly one, in Newick format.")

    nodes = list(trees[0].postorder_node_iter())
    index = {node: position for position, node in enumerate(nodes)}
    tree = Tree(
        parents=[index.get(node.parent_node, -1) for node in nodes],
        labels=[node.label for node in nodes],
        lengths=[node.edge.length for node in nodes],
    )
    for name, uses in Counter(tree.tip_names()).items():
        if not name or uses > 1:
            fault = f"the tip '{name}' {uses} times" if name else "a tip without a name"
            raise InputError(f"{source}: the tree has {fault}. Give each tip a name of its own.")
    return tree


def format_newick(tree: Tree) -> str:
    texts: dict[int, str] = {}
    for node, below in enumerate(tree.children()):
        clade = f"({','.join(texts.pop(child) for child in below)})" if below else ""
        length = tree.lengths[node]
        texts[node] = clade + _quoted(tree.labels[node] or "") + ("" if length is None else f":{length:.9g}")
    return texts[len(tree.parents) - 1] + ";"


def _quoted(label: str) -> str:
    return label if re.fullmatch(r"[\w.\-]*", label) else "'" + label.replace("'", "''") + "'"
