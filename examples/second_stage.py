"""
A second-stage ranker
=====================

The blend makes candidates, and gradient boosting orders them by ``score_parts`` and by any features
of your own. Run it as ``python examples/second_stage.py FOLDER``, with Last.fm's files there.
"""

import sys

from sklearn.ensemble import HistGradientBoostingClassifier

from skdebias import BlendedRecommender
from skdebias.datasets import load_lastfm
from skdebias.metrics import ndcg_at_k
from skdebias.model_selection import pair_train_test_split

if len(sys.argv) != 2:
    sys.exit("Usage: python examples/second_stage.py FOLDER")
data, PAIR = load_lastfm(sys.argv[1]), ["user", "item"]
known, test = pair_train_test_split(data.X.assign(plays=data.y), test_size=0.2, random_state=0)
first, labels = pair_train_test_split(known, test_size=0.2, random_state=0)


def candidates(log):
    """Fit a blend, and return its 50 best items for each user, and their features."""
    blend = BlendedRecommender(random_state=0).fit(log[PAIR], log["plays"])
    lists = blend.recommend(blend.user_ids_, k=50)
    return lists, blend.score_parts(lists)


# %%
# The ranker learns from clicks that the blend has not seen. Any others would have inflated scores.

lists, features = candidates(first)
was_clicked = lists.set_index(PAIR).index.isin(labels.set_index(PAIR).index)
ranker = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(features, was_clicked)

# %%
# The blend is then refitted on a quarter more rows. Its parts keep their meaning.

lists, features = candidates(known)
ranked = lists.assign(score=ranker.predict_proba(features)[:, 1])
ranked["rank"] = ranked.groupby("user")["score"].rank(method="first", ascending=False).astype(int)
for name, own in ("the blend", lists), ("with the ranker", ranked):
    print(f"NDCG@10 of {name}: {ndcg_at_k(own, test[PAIR]):.4f}")
