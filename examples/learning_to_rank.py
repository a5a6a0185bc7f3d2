"""
Labels for a ranker that has features
=====================================

A click model knows only the queries that it has seen. Its judgments, which are free of position,
can teach any regressor that has features to rank new ones. Raw clicks teach it today's mistakes.
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import ndcg_score

from skdebias import ClickModel

N_QUERIES, N_SEEN, N_PAGES, N_SLOTS = 600, 400, 20_000, 10
rng = np.random.default_rng(0)

# %%
# Each query has ten items. People like a good match and good reviews, but today's engine goes by
# the match and by what is promoted.

features = pd.DataFrame(
    rng.normal(size=(N_QUERIES * N_SLOTS, 3)), columns=["match", "reviews", "promoted"]
)
appeal = expit(0.7 * features["match"] + features["reviews"] - 1.5).to_numpy()
engine = (features["match"] + 1.5 * features["promoted"]).to_numpy().reshape(-1, N_SLOTS)

queries = rng.integers(N_SEEN, size=N_PAGES)
order = np.argsort(rng.normal(size=(N_PAGES, N_SLOTS)) - engine[queries])
log = pd.DataFrame(
    {
        "session": np.arange(N_PAGES).repeat(N_SLOTS),
        "query": queries.repeat(N_SLOTS),
        "item": (N_SLOTS * queries[:, None] + order).ravel(),
        "position": np.tile(np.arange(1, N_SLOTS + 1), N_PAGES),
    }
)
log["click"] = rng.random(len(log)) < appeal[log["item"]] / log["position"]

# %%
# Train the same model on both kinds of label, and rank the queries that the log lacks.

labels = ClickModel(context_col="query").fit(log, log["click"]).judgments()
print(labels.head(3).round(2))

new, ndcg = slice(N_SEEN * N_SLOTS, None), {}
truth = appeal[new].reshape(-1, N_SLOTS)
ndcg["today's engine"] = ndcg_score(truth, engine[N_SEEN:], k=5)
for name, rows, y in ("raw clicks", log, log["click"]), ("judgments", labels, labels["appeal"]):
    ranker = HistGradientBoostingRegressor(random_state=0).fit(features.loc[rows["item"]], y)
    ndcg[name] = ndcg_score(truth, ranker.predict(features[new]).reshape(-1, N_SLOTS), k=5)
print(pd.Series(ndcg, name="NDCG@5 of new queries").round(3))
