import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from taskrec.links.patterns import HostIndex, PatternSet

hosts = st.lists(st.sampled_from(["a", "aa", "a-a", "b"]), max_size=3).map(
    lambda parts: ".".join([*parts, "org"])
)


@given(st.lists(hosts, unique=True), st.lists(hosts, max_size=3))
def test_the_index_finds_the_sites_that_the_patterns_cover(sites, named):
    found = HostIndex(pl.Series(sites, dtype=pl.String)).covered_by(named)
    assert {sites[row] for row in found} == set(filter(PatternSet(named).covers_link, sites))
