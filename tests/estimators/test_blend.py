"""How a blend reads the log, and weighs and aims its members."""

import numpy as np
import pandas as pd
import pytest
from shop import overlap, shop_log

import skdebias
from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF
from skdebias._state import snapshot_of
from skdebias.baselines import ItemPop
from skdebias.datasets import load_online_retail
from skdebias.model_selection import pair_train_test_split
from skdebias.preprocessing import SaturatingGrader


def test_a_blend_weighs_a_useless_member_down():
    rng = np.random.default_rng(0)
    X = np.argwhere(
        (np.arange(600)[:, None] % 8 == np.arange(120) % 8) & (rng.random((600, 120)) < 0.4)
    )
    X, X_test = pair_train_test_split(X, random_state=0)
    blend = BlendedRecommender([ItemPop(), GradedIPSEASE()], random_state=0).fit(X)
    assert blend.weights_.sum() == pytest.approx(1) and blend.weights_[1] > 0.5
    assert blend.score(X_test) > 0.98 * blend.estimators_[1].score(X_test) > 0.4


def test_a_blend_reads_the_log_as_any_member_says(plays):
    X = plays[0].assign(day=1)[["day", "song", "user"]]
    members = [GradedIPSEASE(user_col="user", grader=SaturatingGrader()), ItemPop()]
    blend = BlendedRecommender(members, weights=[1, 0], item_col="song", random_state=0)
    lists = blend.fit(X, plays[1]).recommend("u1")
    assert isinstance(blend.grader_, SaturatingGrader) and not hasattr(members[0], "grader_")
    assert lists["item"].equals(blend.estimators_[0].recommend("u1")["item"])
    with pytest.raises(ValueError, match="user_col both 2 and 'user'"):
        blend.set_params(user_col=2).fit(X, plays[1])


def test_a_blend_takes_its_members_highest_aim_unless_it_has_one(plays):
    blend = BlendedRecommender([GradedIPSMF(4, aim=0.9), GradedIPSEASE(aim=0.1)], weights=[1, 1])
    assert [member.aim_ for member in blend.fit(*plays).estimators_] == [0.9, 0.9]
    assert [member.aim_ for member in blend.set_params(aim=0).fit(*plays).estimators_] == [0, 0]
    with pytest.raises(ValueError, match="relevance part"):
        BlendedRecommender([ItemPop()], aim=1).fit(*plays)


def test_members_share_the_log_and_the_relevance_part_in_memory_and_in_a_file(tmp_path):
    log = shop_log()
    blend = BlendedRecommender(time_col="when", random_state=0).fit(log, log["y"])
    skdebias.save(blend, tmp_path / "model")
    for model in blend, skdebias.load(tmp_path / "model"):
        members = [snapshot_of(member) for member in model.estimators_]
        assert len({id(member.history.grades) for member in members}) == 1
        assert len({id(member.model.terms[-1].part) for member in members}) == 1


@pytest.mark.parametrize("kind", [GradedIPSEASE, BlendedRecommender])
def test_small_updates_of_a_large_log_follow_a_refit(kind, tmp_path):
    log = shop_log(40_000, 400)
    hit = log["item"][-2000:].mode()[0]
    copies = log[log["item"] == hit].drop_duplicates("user")[-60:]
    new = pd.concat([log[-40:], copies.assign(item=999, when=log["when"].max())])
    options = {"time_col": "when", "half_life": "20D", "aim": "clicks", "random_state": 0}
    model = kind(**options).fit(log[:-40])
    n_pairs = snapshot_of(model).history.n_rows
    for start in range(0, len(new), 25):
        model.partial_fit(new[start : start + 25])
    assert snapshot_of(model).history.n_added == len(new) < 0.01 * n_pairs
    chosen = model.trials_.query("chosen").set_index("setting")["value"]  # an update keeps these
    kept = {name: value for name, value in chosen.items() if name.endswith("alpha")}
    kept |= {"weights": model.weights_} if kind is BlendedRecommender else {}
    refit = kind(**options).set_params(**kept).fit(pd.concat([log[:-40], new]))
    assert overlap(model, refit) > 0.8

    pairs = pd.DataFrame({"user": np.setdiff1d(range(300), copies["user"]), "item": 999})
    assert np.corrcoef(model.predict(pairs), refit.predict(pairs))[0, 1] > 0.8
    skdebias.save(model, tmp_path / "model")
    lists = [
        own.recommend(range(300), exclude_seen=False)
        for own in (model, skdebias.load(tmp_path / "model"))
    ]
    pd.testing.assert_frame_equal(*lists)


def test_at_relevance_a_blend_still_tells_users_apart_on_a_thin_log():
    rng = np.random.default_rng(0)
    users = rng.integers(120, size=1000)
    genres = np.where(rng.random(1000) < 0.8, users % 4, rng.integers(4, size=1000))
    X = np.c_[users, 4 * rng.integers(10, size=1000) + genres]
    plays = np.where(genres == users % 4, rng.integers(3, 30, 1000), rng.integers(1, 4, 1000))

    def own_genre(model, **options):
        lists = model.recommend(range(120), k=3, **options)
        return np.mean(lists["item"] % 4 == lists["user"] % 4)

    blend = BlendedRecommender(random_state=0).fit(X, plays)
    assert min(own_genre(own, aim="relevance") for own in (blend, *blend.estimators_)) > 0.7


def test_without_grades_every_aim_gives_the_same_lists():
    model = BlendedRecommender(random_state=0).fit(
        shop_log(3000, 100)[["user", "item"]].drop_duplicates()
    )
    with pytest.warns(UserWarning, match="All grades are equal"):
        lists = model.recommend(range(50), aim="relevance")
    pd.testing.assert_frame_equal(lists, model.recommend(range(50)))


def test_unsold_products_do_not_fill_the_lists(real_data):
    data = load_online_retail(real_data / "retail")
    log = data.X[data.X["time"].between("2011-09-01", "2011-10-15")]
    model = BlendedRecommender(random_state=0).fit(log, item_features=data.item_names)
    unsold = 1 - data.item_names.index.isin(log["item"]).mean()
    assert 0 < 1 - model.recommend(model.user_ids_)["item"].isin(log["item"]).mean() < unsold / 2
