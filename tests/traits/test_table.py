"""Tables of traits and of branches, as people save them."""

import gzip

import pytest

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.traits.table import read_traits
from tests.support.traits import TEN

CLEAN = """species	dives	mass	diet
diver1	yes	1250.5	fish
diver2	yes	980	fish
wader	no	NA	small insects
finch	no	-21.5	seeds
crow	NA	310	seeds
"""
EXPECTED = {
    "dives": ("yes or no", {"diver1": "yes", "diver2": "yes", "wader": "no", "finch": "no"}),
    "mass": ("number", {"diver1": 1250.5, "diver2": 980, "finch": -21.5, "crow": 310}),
    "diet": (
        "categories",
        {"diver1": "fish", "diver2": "fish", "wader": "small insects", "finch": "seeds", "crow": "seeds"},
    ),
}
ROWS = [line.split("\t") for line in CLEAN.splitlines()]
SAVED = {
    "clean": CLEAN,
    "Excel's CSV": "\ufeff" + CLEAN.replace("\t", ",").replace("NA", "").replace("\n", ",,\r\n") + ",,,,,\r\n",
    "German": "sep=;\n" + CLEAN.replace("\t", ";").replace("1250.5", "1.250,5").replace("21.5", "21,5"),
    "thousands": CLEAN.replace("\t", ",").replace("1250.5", '"1,250.5"').replace("-21", "\N{MINUS SIGN}21"),
    "a title": "Table S1. Traits, by species\t\t\t\n\n" + CLEAN + "\nSource: the literature\n",
    "R": "\n".join(" ".join(f'"{cell}"' for cell in row[row is ROWS[0] :]) for row in ROWS),
    "pandas": "\n".join(",".join([str(number - 1 if number else ""), *row]) for number, row in enumerate(ROWS)),
    "species last": "\n".join("\t".join([*row[1:], row[0]]) for row in ROWS),
    "typed": CLEAN.replace("diver1\tyes", " Diver1 \tYes.").replace("310\tseeds", "310\tSeeds").replace("NA", "n/a"),
    "flags": CLEAN.replace("yes", "TRUE").replace("\tno", "\t0.0").replace("NA", "-999.00"),
    "a row twice": CLEAN + "diver2\tyes\t980\tfish\n",
    "a clade": CLEAN.replace("diver2", "divers"),
}


@pytest.fixture
def read(tmp_path):
    def read(table=None, branches=None, chosen=None):
        paths = [text if text is None else tmp_path / name for name, text in (("t.csv.gz", table), ("b.gz", branches))]
        for path, text in zip(paths, (table, branches), strict=True):
            if path:
                path.write_bytes(gzip.compress(text.encode()))
        return {
            trait.name: (trait.kind, {TEN.names[key]: value for key, value in (trait.given or trait.values).items()})
            for trait in read_traits(*paths, TEN, chosen)
        }

    return read


@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_a_table_gives_the_same_traits(read, form):
    assert read(SAVED[form]) == EXPECTED


def test_species_that_only_the_table_or_the_tree_has_are_named(read, caplog):
    assert read(CLEAN.replace("diver1", "Homo sapiens\tno\t70000\tall\ndiver1")) == EXPECTED
    assert "lacks 1 of its species, which are left out: Homo sapiens" in caplog.text
    assert "no row for 5 species, which are gaps: walker1" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("finch", "fimch"), "line 5: the tree has no 'fimch', and the table has no finch"),
        ("species,a\nman,1\nmouse,0\n", "found no row with a name from the run's tree"),
        ("", "found no row"),
        (CLEAN.partition("\n")[2], "holds no headings"),
        ("man,1\nfinch,0\ncrow,1\n", "found no names of traits"),
        ("\n".join(map(",".join, zip(*ROWS, strict=True))), "the names run along this row"),
        (CLEAN.replace("980", "about 980"), "line 3: mass is 'about 980', but most of that column is a number"),
        (CLEAN.replace("crow\tNA", "crow\tyse"), "line 6: dives is 'yse', but most of that column is yes or no"),
        ("species;mass\nfinch;1.250\ncrow;980\n", "line 2: mass is '1.250', where the mark may part"),
        ("species\tmass\nfinch\t1,250\ncrow\t980\n", "line 2: mass is '1,250', where the mark may part"),
        ("species,mass\nfinch,1,5\ncrow,2,5\n", "column 3 holds '5', but has no heading"),
        (CLEAN + "finch\tyes\n", "dives has two values for finch, on lines 5 and 7"),
        (CLEAN.replace("diet", "Mass"), "two columns are called Mass"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_columns_that_are_not_chosen_are_not_read(read):
    assert read(CLEAN.replace("980", "about 980"), chosen=["diet"]) == {"diet": EXPECTED["diet"]}
    with pytest.raises(InputError, match=r"no trait 'mas'\. The nearest are mass"):
        read(CLEAN, chosen=["mas"])


def test_branches_are_given_for_traits_of_the_table_and_for_others(read):
    rows = "Trait,Branch,Became\nDives,divers,\nmass,crow,Down\ndiet,wader,Fish\nwalks,walkers,\nsize,dove,up\n"
    assert read(CLEAN, rows) == {
        "dives": ("yes or no", {"divers": "yes"}),
        "mass": ("number", {"crow": "down"}),
        "diet": ("categories", {"wader": "fish"}),
        "walks": ("yes or no", {"walkers": "yes"}),
        "size": ("number", {"dove": "up"}),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "trait,branch\ndives,crow\ndives,divrs\n",
            "line 3: the tree has no branch 'divrs'. The nearest names are divers",
        ),
        ("trait,branch\nmass,crow\n", "line 2: for mass, the column 'became' must hold up or down"),
        ("what,where\ndives,crow\n", "Expected the columns trait and branch"),
    ],
)
def test_doubtful_branches_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, text)
