"""
From a raw log to re-ranked pages
=================================

A search log gives the position bias, each item's appeal without it, and a better order.
"""

import matplotlib.pyplot as plt

from skdebias import ClickModel
from skdebias.datasets import make_impression_log
from skdebias.inspection import PositionBiasDisplay

data = make_impression_log(8000, random_state=0)
log = data.log.assign(appeal=data.appeal)  # a real log has no such column
past, coming = log[log["session"] < 6000], log[log["session"] >= 6000]
model = ClickModel(context_col="query").fit(past, past["click"])

# %%
# The click rate falls faster than examination does, because the ranker puts better items first.

rates = past.groupby("position")["click"].mean()
ax = PositionBiasDisplay.from_estimator(model, name="Estimated, with its 95% interval").ax_
ax.plot(*zip(*data.examination.items(), strict=True), "k:", label="True")
ax.plot(rates / rates.max(), label="Click rate")
ax.legend()
plt.show()

# %%
# Pages that the model has not seen, with an item moved up only where the clicks speak for it:

pages = model.rerank(coming, current="position")
print(pages.head(3))
print(f"True appeal of the top 3, as logged: {coming.query('position <= 3')['appeal'].mean():.2f}")
print(f"True appeal of the top 3, re-ranked: {pages.query('rank <= 3')['appeal'].mean():.2f}")
