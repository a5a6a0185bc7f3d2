import os
from pathlib import Path

import numpy as np
import pytest

from skdebias import GradedIPSMF
from skdebias.datasets import load_lastfm, make_graded_log

os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SKDEBIAS_DATA"):
        pytest.skip("SKDEBIAS_DATA does not name a folder with the real data sets")
    return Path(os.environ["SKDEBIAS_DATA"])


@pytest.fixture(scope="session")
def lastfm(real_data):
    """Train and test plays, and their grades."""
    data = load_lastfm(real_data / "lastfm")
    plays = data.X.assign(plays=data.y)
    plays["grade"] = 0.1 + 0.9 * plays.groupby("user")["plays"].rank(pct=True)
    held = np.random.default_rng(0).random(len(plays)) < 0.2
    return plays[~held], plays[held]


@pytest.fixture(scope="session")
def sim():
    return make_graded_log(300, 120, exposure=0.3, random_state=0)


@pytest.fixture(scope="session")
def plays(sim):
    """A log with string ids and raw counts."""
    X = sim.X[["user", "item"]].astype(str).radd(["u", "i"]).rename(columns={"item": "song"})
    return X, np.ceil(100 * sim.y**2)


@pytest.fixture(scope="session")
def model(plays):
    return GradedIPSMF(8, random_state=0).fit(*plays)
