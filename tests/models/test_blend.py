"""How a blend reads the log, and weighs and aims its members."""

import numpy as np
import pytest

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF
from skdebias.baselines import ItemPop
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


def test_a_blend_leaves_its_members_their_aims_unless_it_has_one(plays):
    blend = BlendedRecommender([GradedIPSMF(4, aim=0.9), GradedIPSEASE(aim=0.1)], weights=[1, 1])
    assert [member.aim_ for member in blend.fit(*plays).estimators_] == [0.9, 0.1]
    assert [member.aim_ for member in blend.set_params(aim=0).fit(*plays).estimators_] == [0, 0]
    with pytest.raises(ValueError, match="relevance head"):
        BlendedRecommender([ItemPop()], aim=1).fit(*plays)
