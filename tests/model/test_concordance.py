"""Site concordance factors, against a count over every quartet."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phyloacc_gpu.model.concordance import draw_quartets, site_concordance
from phyloacc_gpu.model.locus import Locus, joined_loci
from tests.support.problems import make_species
from tests.support.texts import QUARTET_GROUPS, SEVEN


@given(st.integers(0, 2**32), st.sampled_from([0, 1, 3, 63, 64, 65, 200]))
def test_site_concordance_is_a_count_over_every_quartet(seed, sites):
    species = make_species(SEVEN)
    bases = np.random.default_rng(seed).choice(np.array([1, 1, 1, 2, 2, 4, 8, 8, 5, 15, 0], np.uint8), (7, sites))
    row = dict(zip("ABCDEFG", bases.tolist(), strict=True))
    expected = dict.fromkeys(species.names, np.nan)
    for branch, groups in QUARTET_GROUPS.items():
        shares = []
        for quartet in itertools.product(*groups.split()):
            columns = [column for column in zip(*map(row.get, quartet), strict=True) if set(column) <= {1, 2, 4, 8}]
            if decisive := [column[0] == column[1] for column in columns if set(map(column.count, column)) == {2}]:
                shares.append(np.mean(decisive))
        expected[branch] = np.mean(shares) if shares else np.nan
    longer = Locus("before", np.tile(bases[::-1], 2))
    found = site_concordance(joined_loci([longer, Locus("x", bases)]), draw_quartets(species, 100, 1))
    np.testing.assert_allclose(found[1], list(expected.values()))


def test_quartets_are_distinct_and_follow_the_seed():
    species = make_species(SEVEN)
    first, again, other = (draw_quartets(species, 5, seed) for seed in (1, 1, 2))
    assert first.tips.tolist() == again.tips.tolist() != other.tips.tolist()
    by_branch = [tips for tips in np.split(first.tips, first.starts[1:-1]) if len(tips)]
    assert [len(np.unique(tips, axis=0)) for tips in by_branch] == [4, 5, 5, 5, 5]
