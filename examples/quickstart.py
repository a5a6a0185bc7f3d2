"""
Quick start
===========

Fit on a simulated log, print some lists, and compare them with the truth. In the simulation, what
people are shown has nothing to do with what they like, so the log's favourites mislead.
"""

from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log

data = make_graded_log(random_state=0)
X, y = data.X[["user", "item"]], data.y
print(f"{len(X):,} graded clicks. Fitting; the first run also compiles, which takes a moment.\n")

model = GradedIPSMF(random_state=0).fit(X, y)
lists = model.recommend([0, 1], k=3)
print(lists.assign(truth=data.relevance[lists["user"], lists["item"]]).round(2))

# %%
# The simulation knows how much everybody would like everything. A model without the correction
# weights all clicks alike, and takes every unclicked item for a disliked one.

models = {
    "most clicked": ItemPop(),
    "without the correction": GradedIPSMF(ips_power=0, unobserved_weight=0.1, random_state=0),
    "with it (the defaults)": GradedIPSMF(random_state=0),
    "self-tuned": GradedIPSMFCV(random_state=0),
}
print("\nMean true relevance of each user's top 10")
for name, model in models.items():
    lists = model.fit(X, y).recommend(model.user_ids_, k=10)
    print(f"  {name:<24}{data.relevance[lists['user'], lists['item']].mean():.2f}")
