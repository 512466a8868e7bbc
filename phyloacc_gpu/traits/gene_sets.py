"""Sets of genes in GMT format: on each line a name, a description and the genes, parted by tabs."""

from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.traits.sheet import split_rows


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """A spreadsheet may have saved it with other delimiters. Enrichr puts a weight after a gene, as in BMP4,1.0."""
    text = read_text(path)
    rows = split_rows(text, "\t" if "\t" in text else max(",; ", key=lambda mark: _lines_with(mark, text)), path)
    sets: dict[str, list[str]] = {}
    for line, (name, *cells) in rows.items():
        genes = sorted({cell.partition(",")[0] for cell in cells[1:]} - {""})
        if name.startswith("#") or not genes:  # a comment, a title, or a set that was emptied
            continue
        if not name:
            raise InputError(f"{path}, line {line}: this set has no name. Put it in the first column.")
        if sets.setdefault(name, genes) != genes:
            raise InputError(f"{path}, line {line}: there is another set called {name}. Give each a name of its own.")
    if not sets:
        raise InputError(f"{path}: found no sets. On each line, put a name, a description and genes, parted by tabs.")
    return sets


def _lines_with(mark: str, text: str) -> int:
    return sum(line.count(mark) >= 2 for line in text.splitlines())
