"""Trees in Newick format."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.formats.text import read_lines, read_text

MAX_TIPS = 10_000
TREE_SUFFIXES = (".tre", ".tree", ".treefile", ".nwk", ".newick", ".nh")

_MP_EST_RESULT = re.compile(r"^[ \t]*tree mpest\b", re.MULTILINE)
_MP_EST_ROUND = re.compile(r"^[ \t]*tree (?!mpest\b).*", re.MULTILINE)
_TREE_NAME = re.compile(r"^>[^(]*|^[^(\[]+(?=[(\[])")


def read_tree(path: Path) -> Tree:
    return parse_newick(read_text(path), str(path))


def parse_newick(text: str, source: str) -> Tree:
    """One tree, which may also be in NEXUS. Of the many that MP-EST writes as it goes, its result is taken."""
    import dendropy  # slow to import, and writing trees does not need it

    text = text.strip()
    is_nexus = text[:6].upper() == "#NEXUS"
    if is_nexus and _MP_EST_RESULT.search(text):
        text = _MP_EST_ROUND.sub("", text)
    if max(text.count(",") // (1 + is_nexus), text.count("(") // 2) >= MAX_TIPS:
        raise InputError(f"{source}: expected one tree of at most {MAX_TIPS:,} tips. Prune it, or keep one tree.")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 500 + 2 * text.count("(")))  # DendroPy recurses once per level
    try:
        trees = dendropy.TreeList.get(
            data=text.removesuffix(";") + ";",
            schema="nexus" if is_nexus else "newick",
            preserve_underscores=True,
            suppress_leaf_node_taxa=not is_nexus,
            extract_comment_metadata=False,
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
        labels=[node.taxon.label if node.taxon else node.label for node in nodes],
        lengths=[node.edge.length for node in nodes],
    )
    for name, uses in Counter(tree.tip_names()).items():
        if not name or uses > 1:
            fault = f"the tip '{name}' {uses} times" if name else "a tip without a name"
            raise InputError(f"{source}: the tree has {fault}. Give each tip a name of its own.")
    return tree


def tree_texts(path: Path) -> Iterator[tuple[str, str]]:
    """The text and the place of each tree in a file of many, each of which ends a line with its semicolon.

    A tree may come after its name, as in a table of genes.
    """
    lines: list[str] = []
    for number, line in read_lines(path):
        lines.append(line if any(lines) else _TREE_NAME.sub("", line))
        if line.endswith(";"):
            yield " ".join(lines).strip(), f"{path}, line {number}"
            lines = []
    if lines:
        yield " ".join(lines), f"{path}, last line"


def format_newick(tree: Tree) -> str:
    texts: dict[int, str] = {}
    for node, below in enumerate(tree.children()):
        clade = f"({','.join(texts.pop(child) for child in below)})" if below else ""
        length = tree.lengths[node]
        texts[node] = clade + quoted(tree.labels[node] or "") + ("" if length is None else f":{length:.9g}")
    return texts[len(tree.parents) - 1] + ";"


def quoted(label: str) -> str:
    return label if re.fullmatch(r"[\w.\-]*", label) else "'" + label.replace("'", "''") + "'"
