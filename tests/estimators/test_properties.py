"""Whatever the log, the ids and the parameters: finite results, or a clear error."""

import io

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from strategies import logs

import skdebias
from skdebias import GradedIPSMF, PropensityEstimator
from skdebias.preprocessing import QuantileGrader, RatingGrader, SaturatingGrader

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
