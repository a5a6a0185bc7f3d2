"""
Serve, log, update, estimate
============================

A simulated shop explores in a fifth of its slots, learns from what it has shown, and judges two
models on the same pages. A real shop has clicks in place of ``visit``.
"""

import numpy as np
import pandas as pd

from skdebias import BlendedRecommender
from skdebias.datasets import make_graded_log
from skdebias.metrics import estimate_clicks

data, rng = make_graded_log(2000, 100, random_state=0), np.random.default_rng(0)
users, catalogue, curve = np.arange(2000), np.arange(100), np.array([1, 0.7, 0.6, 0.5, 0.45])
rules = {"k": 5, "items": catalogue, "exclude_seen": False}


def chances(lists):
    return data.relevance[lists["user"], lists["item"]] * curve[lists["rank"] - 1]


def visit(model, n_pages):
    """Serve everybody some pages, and return the rows with their clicks."""
    options = {"explore": 0.2, "examination": curve, "random_state": rng}
    shown = model.recommend(users.repeat(n_pages), **rules, **options)
    return shown.assign(click=(rng.random(len(shown)) < chances(shown)).astype(int))


# %%
# The shop starts with bare purchases. The rows that it then serves join them as they are:
# clicked or not, with their ``propensity``.

log = data.X[["user", "item"]].assign(click=1)
today = BlendedRecommender(random_state=0).fit(log, log["click"])
new = today
for _ in range(4):
    log = pd.concat([log, visit(new, 2)])
    new = BlendedRecommender(random_state=0).fit(log, log["click"])

# %%
# Later pages, which neither model has learned from, tell how each would do.

shown = visit(today, 10)
lists = {"today": today.recommend(users, **rules), "new": new.recommend(users, **rules)}
table = estimate_clicks(lists, shown, shown["click"], examination=curve, baseline="today")
table["truth"] = [chances(own).sum() / len(users) for own in lists.values()]
print(table[["model", "clicks", "low", "high", "truth", "difference_low"]].round(3))

new.partial_fit(shown, shown["click"])
