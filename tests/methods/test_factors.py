"""The solvers minimise the documented objective, and the options around them do what they say."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from skdebias import GradedIPSMF
from skdebias.datasets import make_graded_log


def documented_objective(X, y, shape, p):
    """Return the docstring's objective and its gradient, built densely and from scratch."""
    at, clicked = (X["user"], X["item"]), y > 0
    raw = (X["propensity"].to_numpy()[clicked] * y[clicked]) ** -p["ips_power"]
    raw = np.minimum(raw, (p["max_weight"] or np.inf) * np.median(raw))
    w = np.full(len(y), p["zero_weight"])
    w[clicked] = raw / raw.mean()
    c = (np.bincount(X["item"][clicked], 1 / y[clicked], shape[1]) + 1) ** p["unobserved_power"]
    c /= c.mean()
    y = y ** p["grade_power"]
    unclicked = np.tile(p["unobserved_weight"] * c, (shape[0], 1))
    unclicked[at] = 0
    mass = np.r_[np.ones(shape[0]), c][:, None]

    def objective(flat):
        vectors = flat.reshape(sum(shape), -1)
        P, Q = vectors[: shape[0]], vectors[shape[0] :]
        S = P @ Q.T
        fitted = expit(4 * S[at] - 2) if p["loss"] == "log" else S[at]
        misfit = (y - fitted) ** 2
        if p["loss"] == "log":
            misfit = -(y * np.log(fitted) + (1 - y) * np.log1p(-fitted)) / 2
        slopes = unclicked * S
        slopes[at] = w * (fitted - y)
        value = w @ misfit + np.sum(unclicked * S**2) + p["alpha"] * np.sum(mass * vectors**2)
        return value, 2 * (
            np.vstack([slopes @ Q, slopes.T @ P]) + p["alpha"] * mass * vectors
        ).ravel()

    return objective


@pytest.mark.parametrize("solver", ["sgd", "als"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ips_power": 1, "unobserved_weight": 0, "max_weight": None},
        {"unobserved_power": 0.75, "ips_power": 0.75, "max_weight": 1.5, "zero_weight": 0.3},
        {"loss": "log"},
        {"grade_power": 0.25, "unobserved_power": 0.5},
    ],
)
def test_the_solver_minimises_the_documented_objective(solver, options):
    data = make_graded_log(40, 25, exposure=0.8, exposure_spread=0.5, random_state=0)
    X, y = data.X, np.where(np.arange(len(data.y)) % 9 == 0, 0, data.y)
    y[~X["user"].duplicated()] = 0.5  # a user without a click would be served as the average one
    fixed = {"unobserved_weight": 0.2, "alpha": 0.8, "propensity_col": "propensity", "tol": None}
    fixed |= {"aim": "clicks", "grade_power": 1}
    model = GradedIPSMF(16, solver=solver, max_iter=300, random_state=0, **fixed | options).fit(
        X, y
    )
    objective = documented_objective(X, y, (40, 25), model.get_params())
    start = np.random.default_rng(0).normal(0, 0.1, 65 * 16)
    best = minimize(objective, start, jac=True, method="L-BFGS-B").fun
    reached, _ = objective(np.vstack([model.user_factors_, model.item_factors_]).astype(float))
    assert reached == pytest.approx(best, rel=3e-3)
    assert model.loss_curve_[-1] * len(y) == pytest.approx(reached, rel=3e-3)


def test_a_default_fit_stops_by_itself_near_convergence(sim):
    model = GradedIPSMF(16, random_state=0).fit(sim.X, sim.y)
    long = GradedIPSMF(16, random_state=0, tol=None).fit(sim.X, sim.y)
    assert len(model.loss_curve_) == model.n_iter_ < long.n_iter_ == 100
    assert model.loss_curve_[-1] < min(model.loss_curve_[0], 1.02 * long.loss_curve_[-1])


def test_early_stopping_ends_an_overfitting_run(sim):
    noise = np.random.default_rng(0).uniform(0.1, 1, len(sim.y))
    model = GradedIPSMF(16, alpha=0.01, tol=0, early_stopping=True, random_state=0).fit(
        sim.X, noise
    )
    assert len(model.validation_loss_curve_) <= model.n_iter_ < 30
    assert GradedIPSMF(4, max_iter=2).fit(sim.X, sim.y).validation_loss_curve_ is None


def test_warm_start_resumes_by_id(sim):
    options = {"n_components": 16, "alpha": 0.3, "unobserved_weight": 0.001, "random_state": 0}
    model = GradedIPSMF(warm_start=True, **options).fit(sim.X[50:], sim.y[50:])
    cold = GradedIPSMF(max_iter=2, **options).fit(sim.X, sim.y)
    assert model.set_params(max_iter=2).fit(sim.X, sim.y).loss_curve_[-1] < cold.loss_curve_[-1]
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=4).fit(sim.X, sim.y)


def test_the_intercept_makes_a_rare_item_look_average(sim):
    X = pd.concat([sim.X, pd.DataFrame({"user": [0], "item": [999]})])
    options = {"unobserved_weight": 0, "alpha": 2, "aim": 0, "grade_power": 1, "random_state": 0}

    def mean_score(**extra):
        model = GradedIPSMF(8, **options, **extra).fit(X, np.append(sim.y, 0.4))
        return (model.user_factors_ @ model.item_factors_[-1]).mean()

    assert mean_score() < 0.15 and mean_score(fit_intercept=True) > 0.3


def test_predict_is_calibrated_to_the_relevance_of_all_pairs():
    data = make_graded_log(1000, 300, exposure=0.2, confounding=1, random_state=0)
    model = GradedIPSMF(16, random_state=0).fit(data.X, data.y)
    predicted = model.predict(np.argwhere(data.relevance > 0))
    assert data.y.mean() > data.relevance.mean() + 0.2
    assert predicted.mean() == pytest.approx(data.relevance.mean(), abs=0.05)
    assert np.mean((predicted - data.relevance.ravel()) ** 2) < 0.6 * data.relevance.var()
    top = model.recommend(range(1000))
    truth = data.relevance[top["user"], top["item"]]
    assert top["score"].mean() == pytest.approx(truth.mean(), abs=0.05)
    assert model.recommend(0, 300)["score"].diff().max() < 0


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_progress_bar_follows_verbose(sim, capsys, verbose):
    GradedIPSMF(4, max_iter=3, tol=None, verbose=verbose).fit(sim.X, sim.y)
    output = capsys.readouterr()
    assert ("3/3" in output.err) == bool(verbose) and not output.out


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 0},
        {"ips_power": 2},
        {"grade_power": 0},
        {"alpha": -1},
        {"alpha": "big"},
        {"unobserved_weight": np.nan},
        {"loss": "hinge"},
        {"solver": None},
        {"aggregate": "median"},
        {"grader": "quantile"},
        {"max_weight": 0.5},
        {"n_jobs": 0},
        {"early_stopping": "no"},
        {"propensity": np.ones(3)},
        {"user_col": "nobody"},
    ],
)
def test_bad_parameters_are_named(sim, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        GradedIPSMF(**options).fit(sim.X, sim.y)


def test_users_without_rows_change_nothing_for_the_others():
    data = make_graded_log(200, 60, exposure=0.3, random_state=0)
    users, items = data.X["user"].to_numpy(), data.X["item"].to_numpy()
    model = GradedIPSMF(8, alpha=1, unobserved_weight=0.3, ips_power=0, aim=0, random_state=0)
    close, apart = (
        model.fit(sparse.coo_array((data.y, (step * users, items)))).user_factors_[::step]
        for step in (1, 5)
    )
    np.testing.assert_allclose(apart, close, atol=1e-5)
