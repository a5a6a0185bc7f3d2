"""Whatever the log, the ids and the parameters: finite results, or a clear error."""

import io

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import skdebias
from skdebias import GradedIPSMF, PropensityEstimator
from skdebias.preprocessing import QuantileGrader, RatingGrader, SaturatingGrader

ID_POOLS = st.one_of(
    st.lists(ids, min_size=1, max_size=8, unique=True)
    for ids in (st.integers(-(2**63), 2**63 - 1), st.integers(0, 9), st.text(max_size=3))
)
SIGNALS = [st.floats(0, 1), st.integers(0, 5), st.floats(0, 1e300), st.just(1)]
PARAMETERS = st.fixed_dictionaries(
    {"n_components": st.integers(1, 9), "max_iter": st.integers(1, 12)},
    optional={
        "ips_power": st.floats(0, 1),
        "max_weight": st.none() | st.floats(1, 1e9),
        "unobserved_weight": st.floats(0, 1e3),
        "unobserved_power": st.floats(0, 1),
        "zero_weight": st.floats(0, 1e3),
        "alpha": st.floats(0, 1e6),
        "learning_rate": st.floats(1e-9, 1e9),
        "fit_intercept": st.booleans(),
        "early_stopping": st.booleans(),
        "loss": st.just("log"),
        "solver": st.just("als"),
        "aggregate": st.sampled_from(["sum", "max", "mean"]),
        "grader": st.sampled_from([None, RatingGrader(), SaturatingGrader(), QuantileGrader()]),
        "propensity": st.builds(
            PropensityEstimator, model=st.sampled_from(["item", "mf", "popularity"])
        ),
    },
)


def fair_refusals(log, parameters):
    """Return what an error may say, given the input. No moderate step may diverge."""
    summed = log.groupby(["user", "item"])["y"].sum()
    fair = {
        "no positive value": not log["y"].any(),
        "Pass a grader": not parameters.get("grader") and 2 * summed.max() > 1,
        "diverged": parameters.get("alpha", 1) < 1e-3 or parameters.get("learning_rate", 1) > 100,
    }
    return [phrase for phrase, possible in fair.items() if possible]


@st.composite
def logs(draw):
    columns = [st.sampled_from(draw(ID_POOLS)) for _ in range(2)] + [draw(st.sampled_from(SIGNALS))]
    rows = draw(st.lists(st.tuples(*columns), min_size=1, max_size=40))
    return pd.DataFrame(rows, columns=["user", "item", "y"])


@settings(
    max_examples=250, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(logs(), PARAMETERS)
def test_results_are_finite_or_the_error_is_clear(log, parameters):
    model = GradedIPSMF(random_state=0, **parameters)
    try:
        model.fit(log, log["y"])
        lists = model.recommend(log["user"], 3, exclude_seen=False, history=(log, log["y"]))
        score = model.score(log, log["y"])
        model.partial_fit(log, log["y"])
    except ValueError as error:
        assert any(phrase in str(error) for phrase in fair_refusals(log, parameters)), error
        return
    assert len(lists) == len(log) * min(3, log["item"].nunique()) and 0 <= score <= 1 + 1e-9
    assert lists["score"].between(0, 1).all() and set(lists["item"]) <= set(log["item"])
    assert set(model.user_ids_.tolist()) == set(log["user"])
    skdebias.save(model, file := io.BytesIO())
    predictions = skdebias.load(file).predict(log)
    assert np.isfinite(predictions).all() and (predictions == model.predict(log)).all()
