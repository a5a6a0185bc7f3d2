"""
Next in this basket
===================

Learn from a shop's invoices, and serve a visitor who is known only by their basket. Run it as
``python examples/retail_baskets.py FOLDER``, with the Online Retail files in that folder.
"""

import sys

from sklearn.model_selection import cross_val_score

from skdebias import SequentialRecommender
from skdebias.baselines import ItemPop
from skdebias.datasets import load_online_retail
from skdebias.model_selection import LastEventSplit

if len(sys.argv) != 2:
    sys.exit("Usage: python examples/retail_baskets.py FOLDER")
data = load_online_retail(sys.argv[1])

# Each invoice stands for a user, so that orders without a customer count too. Its lines share one
# time, but the file has them in order. The first ten are like a shopper's basket.
sold = data.lines[data.lines["quantity"] > 0].groupby("invoice").head(10)[["invoice", "item"]]

model = SequentialRecommender(random_state=0)
print("NDCG@10 of each invoice's last line")
for name, candidate in ("best sellers", ItemPop()), ("what follows what", model):
    print(f"  {name:<20}{cross_val_score(candidate, sold, cv=LastEventSplit()).mean():.3f}")

# %%
# The same two products lead elsewhere when they are taken in the other order.

model.fit(sold)
for basket in ["85099B", "22697"], ["22697", "85099B"]:
    items = model.recommend_for(basket, k=3)["item"]
    because = model.explain(None, items[0], k=1, history=basket)["item"][0]
    print("\nIn the basket:", ", then ".join(data.item_names[basket]))
    print("Suggested:", ", ".join(data.item_names[items]))
    print("Mostly because of:", data.item_names[because])
