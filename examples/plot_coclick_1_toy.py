"""
Position bias reverses a similarity
===================================

Four items lie on a line, and a page always shows them in the order 2, 0, 3, 1. Every visitor
clicks item 2, and each later position is examined half as often as the one above. Item 1 is closer
to item 2 than item 0 is, yet it gets fewer clicks. This is Figure 1 of Singh and Joachims,
"Learning item embeddings using biased feedback".
"""

import matplotlib.pyplot as plt
import numpy as np

from skdebias import CoClickEmbedding
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

data = make_coclick_log("toy", n_pages=20_000, random_state=0)
X, y, _ = coclick_pairs(data.log, pairing="first")
embeddings = {"True": data.embedding}
for name, examination in [("Uncorrected", None), ("Corrected", data.examination)]:
    model = CoClickEmbedding(2, examination=examination, random_state=0).fit(X, y)
    embeddings[name] = model.embedding_

# %%
# Item 2 is the only anchor, so the log says how far each item is from it and nothing else. Without
# the correction, item 0 comes out nearer than item 1.

figure, (page, distances) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
rates = data.log.groupby(["position", "item"])["click"].mean()
labels = [f"{position}. item {item}" for position, item in rates.index]
page.barh(labels, list(data.examination.values()), color="0.85", label="examined")
page.barh(labels, rates, height=0.5, color=[f"C{item}" for _, item in rates.index])
page.set(title="The page: examination (grey) and clicks", xlabel="Share of visitors")
page.invert_yaxis()

for row, vectors in enumerate(embeddings.values()):
    for item, distance in enumerate(np.linalg.norm(vectors - vectors[2], axis=1)):
        height = row + {1: -0.15, 3: 0.15}.get(item, 0)  # these two are equally far
        distances.scatter(distance, height, s=200, color=f"C{item}")
        distances.text(distance, height, item, color="white", ha="center", va="center")
distances.set_yticks(range(3), list(embeddings))
distances.set(title="The embeddings", xlabel="Distance from item 2", ylim=(2.5, -0.5))
plt.show()
