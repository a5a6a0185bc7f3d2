import numpy as np
import pandas as pd
import pytest

from skdebias import GradedIPSMF, GradedIPSMFCV


def test_it_shows_what_it_tried_and_refits_the_best(plays):
    model = GradedIPSMFCV(8, random_state=0).fit(*plays)
    results = pd.DataFrame(model.cv_results_)
    best = results.loc[results["rank_test_score"].idxmin()]
    assert results.nunique().min() > 1 and best["mean_test_score"] == model.best_score_
    assert best[list(model.best_params_)].to_dict() == model.best_params_
    refit = GradedIPSMF(8, random_state=0, **model.best_params_).fit(*plays)
    np.testing.assert_array_equal(refit.item_factors_, model.item_factors_)


def test_a_grid_with_folds_and_known_propensities_rejects_a_hopeless_setting(sim):
    grid = {"alpha": [1e3, "auto"], "ips_power": [0.5], "aim": [0]}
    model = GradedIPSMFCV(8, param_grid=grid, cv=2, propensity_col=2, random_state=0)
    model.fit(sim.X, sim.y)
    assert len(model.cv_results_["alpha"]) == 2 and model.alpha_ < 100 and model.ips_power_ == 0.5
    with pytest.raises(ValueError, match="param_grid"):
        model.set_params(param_grid={"loss": ["log"]}).fit(sim.X, sim.y)


def test_a_log_too_small_to_split_gets_the_defaults():
    X = [["a", 1], ["a", 2], ["b", 1]]
    model = GradedIPSMFCV(4).fit(X)
    assert np.isnan(model.best_score_) and model.alpha_ == GradedIPSMF(4).fit(X).alpha_
