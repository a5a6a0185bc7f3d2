"""
From an impression log to a map
===============================

Learn item vectors and the position bias together, from nothing but the log.
"""

import matplotlib.pyplot as plt

from skdebias import CoClickEmbedding
from skdebias.datasets import make_coclick_log
from skdebias.inspection import EmbeddingDisplay, PositionBiasDisplay
from skdebias.preprocessing import coclick_pairs

data = make_coclick_log(n_pages=50_000, random_state=0)
X, y, _ = coclick_pairs(data.log, pairing="first")
model = CoClickEmbedding(n_components=3, random_state=0).fit(X, y)
print(model.similar_items(0, k=3))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
clusters = {item: f"Cluster {item // 40 + 1}" for item in model.item_ids_}
EmbeddingDisplay.from_estimator(model, groups=clusters, ax=left)
PositionBiasDisplay.from_estimator(model, name="Estimated", ax=right)
truth = {position: data.examination[position] for position in model.examination_}
PositionBiasDisplay(truth, name="True").plot(right, linestyle="--", marker="")
left.set_title("Items, coloured by their true cluster")
right.set_title("Position bias")
plt.show()
