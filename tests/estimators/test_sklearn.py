"""At home in scikit-learn: estimator checks, Pipelines, searches and routing."""

import pickle

import numpy as np
import pytest
import sklearn
from registry import KINDS
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import skdebias
from skdebias import (
    GradedIPSMF,
    PropensityEstimator,
)
from skdebias.baselines import ItemPop
from skdebias.metrics import ranking_scorer
from skdebias.model_selection import PairKFold
from skdebias.preprocessing import QuantileGrader


@pytest.mark.filterwarnings("ignore:y is ignored")
@parametrize_with_checks([kind() for kind in [*KINDS, PropensityEstimator]])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_is_tuned_in_parallel_on_string_ids(plays, routing):
    X, y = plays
    X = X.assign(day="monday")[["day", "user", "song"]]
    model = GradedIPSMF(4, grader=QuantileGrader(), propensity=PropensityEstimator(), max_iter=5)
    pick = FunctionTransformer(lambda frame: frame[["user", "song"]])
    grid = {
        "model__ips_power": [0, 1],
        "model__grader__per_user": [True, False],
        "model__propensity__model": ["item", "rank_one"],
    }
    scoring = {
        "ndcg": ranking_scorer("ndcg"),
        "debiased": ranking_scorer("dcg", debias="ips", interactions=(X, y)),
    }
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            Pipeline([("pick", pick), ("model", model.set_params(random_state=0))]),
            grid,
            scoring=scoring,
            refit="debiased",
            cv=PairKFold(2, user_col="user", item_col="song", random_state=0),
            n_jobs=2,
            error_score="raise",
        ).fit(X, y)
        assert 0 < search.best_estimator_.score(X, y) <= 1
    # With ips_power=0 the propensity model cannot matter.
    assert len(set(search.cv_results_["mean_test_ndcg"])) == 6
    lists = skdebias.recommend(search, ["u1"], 3, history=(X[:4], y[:4]))
    assert lists["rank"].tolist() == [1, 2, 3]


def test_a_split_by_rows_of_a_sorted_log_is_refused(plays):
    with pytest.raises(ValueError, match="PairKFold"):
        cross_val_score(ItemPop(), *plays, cv=5, error_score="raise")


def test_a_sparse_matrix_split_by_row_is_scored_by_fold_in():
    rng = np.random.default_rng(0)
    taste = (np.arange(240)[:, None] % 4 == np.arange(80) % 4) & (rng.random((240, 80)) < 0.5)
    matrix = sparse.csr_array(taste.astype(float))
    personal, popular = (
        cross_val_score(model, matrix, cv=3, error_score="raise").mean()
        for model in (GradedIPSMF(4, random_state=0), ItemPop())
    )
    assert personal > 3 * popular


def test_sample_weight_weights_users():
    model = ItemPop().fit([["a", 1], ["b", 1], ["c", 2], ["d", 2], ["d", 3]])
    X = [["a", 2], ["b", 3]]
    assert make_pipeline(model).score(X, sample_weight=[3, 1]) == pytest.approx(
        (3 + 1 / np.log2(3)) / 4
    )


def test_scorers_pickle(model, plays):
    scorer = ranking_scorer("dcg", debias="snips", interactions=plays)
    assert pickle.loads(pickle.dumps(scorer))(model, *plays) == scorer(model, *plays)


def test_recommend_explains_what_it_cannot_reach(plays):
    search = GridSearchCV(ItemPop(), {}, cv=PairKFold(2), refit=False).fit(*plays)
    with pytest.raises(ValueError, match="refit=False"):
        skdebias.recommend(search, "u1")
    with pytest.raises(TypeError, match="not a skdebias recommender"):
        skdebias.recommend(PropensityEstimator(), "u1")
