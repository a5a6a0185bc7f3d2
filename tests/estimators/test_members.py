"""A blend among scikit-learn's tools: its members by name, its record, and its parts' scores."""

import io

import numpy as np
import pandas as pd
import pytest
from shop import shop_log
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import skdebias
from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF, SequentialRecommender
from skdebias.baselines import ItemPop
from skdebias.model_selection import PairKFold


@pytest.fixture(scope="module")
def blend(plays):
    return BlendedRecommender(random_state=0).fit(*plays)


@pytest.mark.parametrize("search", [GridSearchCV, RandomizedSearchCV])
@pytest.mark.filterwarnings("ignore:The total space of parameters")
def test_a_search_reaches_the_members_through_a_pipeline(search, plays):
    pipeline, prefix = make_pipeline(BlendedRecommender(random_state=0)), "blendedrecommender__"
    grid = {f"{prefix}mf__n_components": [3, 5], f"{prefix}ease__alpha": [7.0]}
    found = search(pipeline, grid, cv=PairKFold(2, random_state=0), error_score="raise").fit(*plays)
    members = found.best_estimator_[-1].named_estimators_
    assert members.mf.item_factors_.shape[1] == found.best_params_[f"{prefix}mf__n_components"]
    assert members.ease.alpha_ == 7 and pipeline[-1].estimators is None


def test_members_are_replaced_and_dropped_by_name_and_a_plain_list_gets_names(plays):
    model = BlendedRecommender().set_params(mf=ItemPop(), ease="drop").fit(*plays)
    assert model.recommend("u1").equals(ItemPop().fit(*plays).recommend("u1"))
    model = BlendedRecommender([GradedIPSMF(2), GradedIPSMF(3), GradedIPSEASE()])
    skdebias.save(clone(model.set_params(mf2__alpha=9)).fit(*plays), file := io.BytesIO())
    members = skdebias.load(file).named_estimators_
    assert list(members) == ["mf", "mf2", "ease"] and members.mf2.alpha_ == 9


@pytest.mark.parametrize("name", ["total", "aim", "a__b", "twice"])
def test_a_name_that_would_clash_is_refused(name, plays):
    with pytest.raises(ValueError, match=f"called '{name}'"):
        BlendedRecommender([("twice", ItemPop()), (name, ItemPop())]).fit(*plays)


def test_the_diagram_shows_the_members():
    page = estimator_html_repr(make_pipeline(BlendedRecommender()))
    assert all(name in page for name in ("GradedIPSMF", "GradedIPSEASE", "SequentialRecommender"))


@pytest.mark.parametrize(
    "kind", [BlendedRecommender, GradedIPSMF, GradedIPSEASE, SequentialRecommender, ItemPop]
)
def test_one_bar_covers_the_whole_fit(kind, plays, capsys):
    kind().fit(*plays)
    assert not capsys.readouterr().err
    kind(verbose=1).fit(*plays)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and "100%" in shown.rpartition("\r")[2]


def test_the_trials_hold_one_choice_for_each_setting(blend):
    chosen = blend.trials_.query("chosen").set_index("setting")["value"]
    assert chosen.index.is_unique and set(chosen.index) == set(blend.trials_["setting"])
    expected = [blend.estimators_[0].alpha_, blend.weights_[1], blend.aim_]
    assert chosen[["mf__alpha", "ease__weight", "aim"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("aim", [None, 0, "relevance"])
def test_the_parts_total_orders_the_list_and_each_is_standardised(blend, aim):
    lists = blend.recommend("u1", 999, exclude_seen=False, aim=aim)
    parts = blend.score_parts(lists, aim=aim)
    assert list(parts) == ["mf", "ease", "relevance", "total"] and parts.index.equals(lists.index)
    assert (np.diff(parts["total"]) < 1e-5).all()
    assert (parts.mean()[:-1].abs() < 0.1).all() and 0.7 < parts["mf"].std() < 1.05
    np.testing.assert_allclose(blend.predict(lists, aim=aim), lists["score"], atol=1e-6)


def test_a_timed_blends_columns_do_not_depend_on_what_the_fit_found():
    log = shop_log(3000, 60)
    for rows in log, log.drop_duplicates(["user", "item"]):
        columns = set(BlendedRecommender(random_state=0).fit(rows).score_parts(log[:3]))
        assert columns - {"relevance"} == {"mf", "ease", "sequence", "repeats", "trend", "total"}


def test_user_vectors_are_queries_for_known_new_and_unknown_users(plays):
    model, (X, y) = GradedIPSMF(8, random_state=0).fit(*plays), plays
    users, history = ["u1", "new", "nobody"], (X[:7].assign(user="new"), y[:7])
    products = model.user_vectors(users, history=history) @ model.item_factors_.T
    lists = model.recommend(users, 3, history=history, exclude_seen=False)
    assert pd.Series(model.item_ids_[np.argsort(-products)[:, :3].ravel()]).eq(lists["item"]).all()


def test_setting_the_parameters_that_it_has_adds_no_member():
    blend = BlendedRecommender()
    assert blend.set_params(**blend.get_params()).get_params()["sequence"] == "auto"
    assert blend.set_params(sequence__memory=2).get_params()["sequence"].memory == 2
