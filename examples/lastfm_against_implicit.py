"""
Is it better than what we run now?
==================================

Compare with implicit's ALS on the Last.fm plays, by a paired difference in NDCG@10.
Run it as ``python examples/lastfm_against_implicit.py FOLDER``, with implicit installed.
"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from skdebias import BlendedRecommender
from skdebias.baselines import ItemPop
from skdebias.datasets import load_lastfm
from skdebias.metrics import evaluate
from skdebias.model_selection import pair_train_test_split

if len(sys.argv) != 2:
    sys.exit("Usage: python examples/lastfm_against_implicit.py FOLDER")
data = load_lastfm(sys.argv[1])
X, X_test, y, y_test = pair_train_test_split(data.X, data.y, random_state=0)

# The present system, well tuned. All that the comparison needs of it is its lists.
grades = 0.1 + 0.9 * pd.Series(y).groupby(X["user"].to_numpy()).rank(pct=True)
matrix, users = csr_matrix((grades, (X["user"], X["item"]))), X["user"].unique()
als = AlternatingLeastSquares(64, regularization=60, alpha=30, random_state=0)
als.fit(matrix, show_progress=False)
items = als.recommend(users, matrix[users], N=10)[0]
ranks = np.tile(np.arange(1, 11), len(users))
theirs = pd.DataFrame({"user": users.repeat(10), "item": items.ravel(), "rank": ranks})

ours = BlendedRecommender(random_state=0).fit(X, y)
models = {
    "implicit": theirs,
    "popular": ItemPop().fit(X, y),
    "ours": ours,
    "ours, for relevance": ours.recommend(users, aim="relevance"),
}
shown = ["model", "score", "difference_low", "difference_high", "coverage", "popularity", "gini"]
table = evaluate(models, X_test, y_test, metrics="ndcg", baseline="implicit")
print(table[shown].round(3).to_string(index=False))
