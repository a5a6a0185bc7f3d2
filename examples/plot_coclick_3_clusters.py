"""
Which correction recovers the clusters?
=======================================

160 items form four clusters in three dimensions. The website has 80% of them in the wrong cluster
and shows items that it believes related (system bias), and visitors favour the top of the page
(position bias). This is Figure 3 of Singh and Joachims, "Learning item embeddings using biased
feedback", with this package's default loss added.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist
from scipy.special import rel_entr

from skdebias import CoClickEmbedding
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

data = make_coclick_log("experiment2", n_pages=50_000, random_state=0)
X, y, _ = coclick_pairs(data.log, pairing="first", keep=["presentation"])

position, system = {"examination": data.examination}, {"presentation_col": "presentation"}
variants = {
    "No correction": {"examination": None},
    "IPS, system only": {"loss": "ips", "examination": None, **system},
    "IPS, position only": {"loss": "ips", **position},
    "IPS, both": {"loss": "ips", **position, **system},
    "Likelihood, bias given": position,
    "Likelihood, bias estimated": {},
}
maps = {
    name: CoClickEmbedding(2, random_state=0, **options).fit(X, y).embedding_
    for name, options in variants.items()
}

# %%
# Each title gives the excess: the negative log-likelihood over all pairs, less the true
# embedding's. The position correction does the work, and the system correction adds nothing.
# Uncorrected maps are several times too large, because they mistake unexamined for dissimilar.


def excess(vectors):
    p, q = (1 / (1 + pdist(points, "sqeuclidean")) for points in (data.embedding, vectors))
    return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


colors = np.repeat(["C3", "C2", "gold", "C0"], 40)
figure = plt.figure(figsize=(12, 6.2), layout="constrained")
for place, name, vectors in [(1, "True", data.embedding), (5, "Website", data.website_embedding)]:
    axis = figure.add_subplot(2, 4, place, projection="3d", title=name)
    axis.scatter(*vectors.T, c=colors, s=12)
    axis.view_init(20, -75)
    axis.set(xticks=[0, 1], yticks=[0, 1], zticks=[0, 1])
for place, (name, vectors) in zip([2, 3, 4, 6, 7, 8], maps.items(), strict=True):
    axis = figure.add_subplot(2, 4, place, title=f"{name}\nexcess {excess(vectors):.3f}")
    turned = vectors @ orthogonal_procrustes(vectors, maps["Likelihood, bias given"])[0]
    axis.scatter(*turned.T, c=colors, s=12)
    axis.set_aspect("equal", adjustable="datalim")
plt.show()
