"""
From invoices to next month's lists
===================================

Judge models on the weeks that follow their training, and then serve. Run it as
``python examples/retail_next_month.py FOLDER``, with the Online Retail files in that folder.
"""

import sys

from sklearn.model_selection import cross_val_score

from skdebias import BlendedRecommender, GradedIPSMF
from skdebias.baselines import ItemPop
from skdebias.datasets import load_online_retail
from skdebias.metrics import ranking_scorer
from skdebias.model_selection import TimeSplit

if len(sys.argv) != 2:
    sys.exit("Usage: python examples/retail_next_month.py FOLDER")
data = load_online_retail(sys.argv[1])

models = {
    "recent best sellers": ItemPop(),
    "factors without time": GradedIPSMF(time_col=None, random_state=0),
    "factors with time": GradedIPSMF(random_state=0),
}
last_weeks = TimeSplit(2, test_size=0.15)
scorer = ranking_scorer("ndcg", unknown_users="skip")
print("NDCG@10 of products that are new to the customer")
for name, model in models.items():
    scores = cross_val_score(model, data.X, cv=last_weeks, scoring=scorer, error_score="raise")
    print(f"  {name:<24}{scores.mean():.3f}")

# %%
# Much of what these customers buy, they have bought before. The blend learns how much, and one
# fit serves both kinds of list.

model = BlendedRecommender(random_state=0).fit(data.X)
customer = data.X["user"].iloc[-1]
print(f"\nHalf-life: {model.half_life_.round('h')}. For customer {customer}:")
for title, exclude_seen in ("Something new", True), ("Anything", False):
    items = model.recommend(customer, k=3, exclude_seen=exclude_seen)["item"]
    print(f"  {title}:", ", ".join(data.item_names[items]))
