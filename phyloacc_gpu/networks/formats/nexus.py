"""Markers in NEXUS. The libraries' readers take minutes for a million sites, and refuse PhyloNet's digits as DNA."""

import re
from collections.abc import Iterator
from pathlib import Path

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.newick import quoted
from phyloacc_gpu.formats.rich_newick import unquoted
from phyloacc_gpu.networks.formats.phylonet import COMMANDS, PhyloNetOptions, parse_phylonet
from phyloacc_gpu.networks.formats.rows import BASES, DIGITS, Rows
from phyloacc_gpu.networks.genotypes import MISSING, Genotypes

_QUOTED = r"""'(?:[^'\n]|'')*'|"[^"]*\""""
_SPECIAL = re.compile(r"""[;\['"<]""")
_ENCLOSED = re.compile(rf"{_QUOTED}|<[^<>]*>")
_NAME = re.compile(rf"{_QUOTED}|\S+")
_SYMBOLS = bytes(ord("?") if state == MISSING else (ord("0") + state) % 256 for state in range(256))


def read_nexus(text: str, path: Path) -> tuple[Rows, PhyloNetOptions]:
    settings: dict[str, str] = {}
    matrices, calls, block = [], [], ""
    for word, rest in _commands(text, path):
        if word == "begin":
            block = rest.strip().lower()
        elif word in ("dimensions", "format") and block in ("data", "characters", "taxa"):
            pairs = re.findall(rf"(\w+)(?:\s*=\s*({_QUOTED}|\S+))?", rest)
            settings |= {key.lower(): value.strip("'\"") for key, value in pairs}
        elif word == "matrix" and block in ("data", "characters"):
            matrices.append(rest)
        elif word in COMMANDS and block == "phylonet":
            calls.append(rest)
    if len(matrices) != 1:
        raise InputError(f"{path}: found {len(matrices)} matrices. Give one, in a block that starts 'Begin data;'.")
    if len(calls) > 1:
        raise InputError(f"{path}: the PhyloNet block has {len(calls)} commands for markers. Keep one.")
    if settings.get("transpose", "no").lower() != "no":
        raise InputError(f"{path}: the matrix is transposed. Give a row for each individual.")

    for key in ("ntax", "nchar"):
        if not re.fullmatch(r"[0-9]{1,12}", settings.get(key, "0")):
            raise InputError(f"{path}: {key}={settings[key][:20]} is no whole number. Mend the Dimensions line.")
    individuals, sites = int(settings.get("ntax", 0)), int(settings.get("nchar", 0))
    rows = matrix_rows(matrices.pop(), path, sites, settings.get("interleave", "no").lower() != "no")
    for name, symbols in rows:
        if sites and len(symbols) != sites:
            raise InputError(
                f"{path}: {name[:60]} has {len(symbols):,} sites, and Dimensions says nchar={sites}. Mend whichever "
                "is wrong, and put single quotes around any name that holds a space."
            )
    if individuals and len(rows) != individuals:
        raise InputError(
            f"{path}: the matrix has {len(rows)} rows, and Dimensions says ntax={individuals}. Mend whichever is wrong."
        )
    return _plain_symbols(rows, settings), parse_phylonet(calls[0], path) if calls else PhyloNetOptions()


def _commands(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """The first word of each command, in lower case, and the rest without comments."""
    pieces: list[str] = []
    start = place = 0
    while match := _SPECIAL.search(text, place):
        place = match.end()
        if match[0] == ";":
            yield _first_word("".join([*pieces, text[start : match.start()]]))
            pieces, start = [], place
        elif match[0] == "[":
            pieces.append(text[start : match.start()])
            start = place = _comment_end(text, match.start(), path)
        elif not text[match.start() - 1].isalnum() and (enclosed := _ENCLOSED.match(text, match.start())):
            place = enclosed.end()
    yield _first_word("".join([*pieces, text[start:]]))


def _first_word(command: str) -> tuple[str, str]:
    match = re.match(r"\s*(?:#\s*nexus\s*)?(\w*)", command, re.IGNORECASE)
    assert match
    return match[1].lower(), command[match.end() :]


def _comment_end(text: str, start: int, path: Path) -> int:
    depth = 0
    for match in re.compile(r"[\[\]]").finditer(text, start):
        depth += 1 if match[0] == "[" else -1
        if depth == 0:
            return match.end()
    line = text.count("\n", 0, start) + 1
    raise InputError(f"{path}, line {line}: a comment opens with '[' and never closes. Add its ']'.")


def matrix_rows(matrix: str, path: Path, sites: int = 0, is_interleaved: bool = False) -> Rows:
    """A row that is short of `sites` goes on where its name stands again or, unless interleaved, on the next line."""
    rows: dict[str, bytearray] = {}
    row, alphabet = None, DIGITS + b"."
    for line in filter(None, map(str.strip, matrix.split("\n"))):
        first = _NAME.match(line)
        assert first
        name = unquoted(first[0], "'\"")
        if row is not None and len(row) < sites and not is_interleaved:
            symbols = line.encode().translate(None, b" \t")
            # Where individuals are numbered, a name looks like states.
            is_named = name in rows or (name.isdecimal() and next(iter(rows)).isdecimal() and line != name)
            if not is_named and not symbols.translate(None, alphabet if row else DIGITS + BASES + b"."):
                row += symbols
                alphabet = _alphabet(row)
                continue
        row = rows.setdefault(name, bytearray())
        if row and len(row) >= sites and not is_interleaved:
            raise InputError(f"{path}: two rows are named {name[:60]}. Give each individual a name of its own.")
        row += line[first.end() :].encode().translate(None, b" \t")
        alphabet = _alphabet(row)
    return [(name, bytes(rows.pop(name))) for name in list(rows)]


def _alphabet(row: bytearray) -> bytes:
    return (BASES if row[-200:].translate(None, DIGITS + b".") else DIGITS) + b"."


def _plain_symbols(rows: Rows, settings: dict[str, str]) -> Rows:
    """Apply the Format line's own symbols for missing data, and for a match with the first row."""
    unknown = "".join(settings.get(key, "")[:1] for key in ("missing", "gap")).encode()
    table, same = bytes.maketrans(unknown, b"?" * len(unknown)), settings.get("matchchar", "").encode()[:1]
    for index, (name, symbols) in enumerate(rows):
        if same and same in symbols:
            symbols = bytes(top if own == same[0] else own for own, top in zip(symbols, rows[0][1], strict=False))
        rows[index] = name, symbols.translate(table)
    return rows


def write_nexus(path: Path, genotypes: Genotypes, call: str) -> None:
    """In the layout that PhyloNet reads, with `call` as its block."""
    individuals, sites = genotypes.states.shape
    with path.open("wb") as file:
        file.write(b"#NEXUS\nBegin data;\nDimensions ntax=%d nchar=%d;\n" % (individuals, sites))
        file.write(b'Format datatype=standard symbols="012" missing=? gap=-;\nMatrix\n')
        for name, states in zip(genotypes.individuals, genotypes.states, strict=True):
            file.write(b"%s %s\n" % (quoted(name).encode(), states.tobytes().translate(_SYMBOLS)))
        file.write(f";End;\n\nBEGIN PHYLONET;\n{call}\nEND;\n".encode())
