"""
The stronger the position bias, the more the correction matters
===============================================================

A website ranks four items by its own idea of their similarity, and visitors examine position
:math:`j` with probability :math:`1/j^\\beta`. Uncorrected vectors are stretched and bent by the
layout. This is Figure 2 of Singh and Joachims, "Learning item embeddings using biased feedback".
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from skdebias import CoClickEmbedding
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs


def embed(beta):
    data = make_coclick_log("experiment1", n_pages=3_334, beta=beta, random_state=0)
    X, y, _ = coclick_pairs(data.log, pairing="first")
    models = {
        "Likelihood": CoClickEmbedding(2, examination=data.examination, random_state=0),
        "IPS": CoClickEmbedding(2, examination=data.examination, loss="ips", random_state=0),
        "Uncorrected": CoClickEmbedding(2, examination=None, random_state=0),
    }
    learned = {name: model.fit(X, y).embedding_ for name, model in models.items()}
    return {"True": data.embedding, "Website": data.website_embedding} | learned


runs = {beta: embed(beta) for beta in (0, 0.5, 1, 2)}

# %%
# At :math:`\beta = 1` both corrected losses nearly recover the line. Distances fix an embedding
# only up to a rotation, so each is turned to put item 0 at the origin and item 3 to its right.

figure, axes = plt.subplots(1, 5, figsize=(11, 1.8), sharex=True, sharey=True, layout="constrained")
for axis, (name, vectors) in zip(axes, runs[1].items(), strict=True):
    points = (vectors - vectors[0]) @ [1, 1j]
    points *= abs(points[3]) / points[3]
    axis.scatter(points.real, points.imag, s=160, c=["C0", "C1", "C2", "C3"])
    for item, point in enumerate(points):
        axis.text(point.real, point.imag, item, color="white", ha="center", va="center")
    axis.set(title=name, aspect="equal", xlim=(-1.7, 6.2), ylim=(-2, 2))

# %%
# The counterfactual loss is the negative log-likelihood of clicks on pairs that are drawn
# uniformly and always examined.


def counterfactual_loss(vectors, truth):
    p, q = (1 / (1 + pdist(points, "sqeuclidean")) for points in (truth, vectors))
    return -np.mean(p * np.log(q) + (1 - p) * np.log(1 - q))


losses = pd.DataFrame(
    {
        name: {beta: counterfactual_loss(run[name], run["True"]) for beta, run in runs.items()}
        for name in ("True", "Likelihood", "IPS", "Uncorrected")
    }
)
losses.plot.bar(
    rot=0,
    xlabel=r"Severity of the position bias, $\beta$",
    ylabel="Counterfactual negative log-likelihood",
    figsize=(7, 3.8),
)
plt.tight_layout()
plt.show()
