"""Imports run one way, in the order of the table in docs/architecture.md."""

import ast
import graphlib
import re

from tests.conftest import CHECKOUT

PACKAGE = CHECKOUT / "phyloacc_gpu"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if not (path.parent == PACKAGE and path.name.startswith("__"))  # the two entrances
}


def imported_by(module):
    """Inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        is_ours = isinstance(node, ast.Import) and any(name.name.startswith(PACKAGE.name) for name in node.names)
        assert not is_ours and not getattr(node, "level", 0), f"{module}: code_cache.py follows absolute 'from' alone"
        if isinstance(node, ast.ImportFrom) and node.module.startswith(PACKAGE.name):
            source = node.module.partition(".")[2]
            for name in node.names:
                yield from [found for found in (f"{source}.{name.name}".lstrip("."), source) if found in MODULES][:1]


PAIRS = [(module, other) for module in MODULES for other in imported_by(module)]


def part_of(module):
    return "networks" if module in ("inputs.markers", "formats.rich_newick") else module.split(".")[0]


def test_each_part_imports_only_from_its_own_row_and_those_below():
    page = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`.*?) \|", page.partition("\n## ")[0], re.MULTILINE)
    row_of = {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)}
    assert row_of.keys() == {module.split(".")[0] for module in MODULES}
    assert ("jobs.run", "common.journal") in PAIRS
    assert [(one, other) for one, other in PAIRS if row_of[part_of(one)] > row_of[part_of(other)]] == []


def test_the_networks_take_nothing_from_the_rate_shifts():
    assert {part_of(other) for one, other in PAIRS if part_of(one) == "networks"} == {"networks", "formats", "common"}


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: set(imported_by(module)) for module in MODULES}).prepare()
