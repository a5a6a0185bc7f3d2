"""
Quick start
===========

Fit on a simulated log, print some lists, and compare them with the truth. In the simulation, grades
are noisy, and items that were clicked early get shown more, so the log's favourites mislead.
"""

import pandas as pd

from skdebias import BlendedRecommender
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log

data = make_graded_log(grade_noise=0.2, feedback_rounds=3, random_state=0)
X, y = data.X[["user", "item"]], data.y
print(f"{len(X):,} graded clicks. Fitting; the first run also compiles, which takes a moment.\n")

model = BlendedRecommender(random_state=0).fit(X, y)
lists = model.recommend([0, 1], k=3)
print(lists.assign(truth=data.relevance[lists["user"], lists["item"]]).round(2))

# %%
# The simulation knows how much everybody would like everything. ``aim`` turns one fitted model
# from what people will click to what they would like. The baseline to beat is each item's mean
# grade, shrunk toward the overall mean by five clicks.

users, grades = model.user_ids_, pd.Series(y).groupby(X["item"])
best_graded = ((grades.sum() + 5 * y.mean()) / (grades.size() + 5)).nlargest(10).index
results = {
    "most clicked": ItemPop().fit(X, y).recommend(users),
    'aim="clicks"': model.recommend(users, aim="clicks"),
    "best mean grade": model.recommend(users, items=best_graded),
    "the default": model.recommend(users),
    'aim="relevance"': model.recommend(users, aim="relevance"),
}
print("\nMean true relevance of each user's top 10")
for name, lists in results.items():
    print(f"  {name:<20}{data.relevance[lists['user'], lists['item']].mean():.2f}")
