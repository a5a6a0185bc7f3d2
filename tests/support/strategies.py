"""Hypothesis strategies for small, awkward logs."""

import pandas as pd
from hypothesis import strategies as st

ID_POOLS = st.one_of(
    st.lists(ids, min_size=1, max_size=8, unique=True)
    for ids in (st.integers(-(2**63), 2**63 - 1), st.integers(0, 9), st.text(max_size=3))
)


SIGNALS = [st.floats(0, 1), st.integers(0, 5), st.floats(0, 1e300), st.just(1)]


@st.composite
def logs(draw):
    columns = [st.sampled_from(draw(ID_POOLS)) for _ in range(2)] + [draw(st.sampled_from(SIGNALS))]
    rows = draw(st.lists(st.tuples(*columns), min_size=1, max_size=40))
    return pd.DataFrame(rows, columns=["user", "item", "y"])
