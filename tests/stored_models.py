"""One fitted model of every kind, and what each answers.

Run this file when the format's version rises, to add that version's fixtures. Older ones stay.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

import skdebias
from skdebias import baselines, preprocessing
from skdebias._storage.schema import VERSION
from skdebias.compat import ImplicitAdapter
from skdebias.datasets import make_coclick_log
from skdebias.model_selection import PairKFold

FIXTURES = Path(__file__).with_name("fixtures")
ROWS = [(u, i, 1 + u * i % 5) for u in range(12) for i in range(9) if (u + i) % 3 == 0 or u == i]
LOG = pd.DataFrame(ROWS, columns=["user", "item", "y"]).assign(length=lambda f: f["item"] + 1.0)
LOG = LOG.assign(user="ü" + LOG["user"].astype(str), theta=0.5)
ITEMS = pd.DataFrame({"kind": list("abc") * 4, "price": np.arange(12.0) % 3})


def fitted_models():
    X, y = LOG.drop(columns="y"), LOG["y"]
    clicks = preprocessing.coclick_pairs(
        make_coclick_log("experiment1", random_state=0).log, "first"
    )
    watch, mf = (
        preprocessing.WatchTimeGrader(),
        skdebias.PropensityEstimator(model="mf", n_components=2),
    )
    matrix = csr_matrix((y, (np.array(ROWS)[:, 0], LOG["item"])))
    return {
        "features": skdebias.GradedIPSMF(3, propensity=mf).fit(X, y, item_features=ITEMS),
        "watch_time": skdebias.GradedIPSMF(3, grader=watch, propensity_col="theta").fit(X, y),
        "cv": skdebias.GradedIPSMFCV(3, cv=PairKFold(2), random_state=np.random.RandomState(0)).fit(
            X, y
        ),
        "item_pop": baselines.ItemPop().fit(X, y),
        "naive": baselines.NaiveMF(3, grader=preprocessing.RatingGrader()).fit(X, y),
        "rel": baselines.RelMF(3, grader=preprocessing.SaturatingGrader()).fit(X, y),
        "expo": baselines.ExpoMF(3).fit(X, y),
        "propensity": skdebias.PropensityEstimator().fit(X, y),
        "coclick": skdebias.CoClickEmbedding(2, examination={2: 0.5, 3: 0.3, 4: 0.2}).fit(
            *clicks[:2]
        ),
        "position": skdebias.PositionBiasEstimator().fit(*clicks[:2]),
        "adapter": ImplicitAdapter(skdebias.GradedIPSMF(3)).fit(matrix, show_progress=False),
    }


def answers(model):
    """Exercise everything that reads the fitted state; the model may change on the way."""
    if isinstance(model, ImplicitAdapter):
        return model.similar_items(0, 3)[1].tolist()
    if isinstance(model, skdebias.PositionBiasEstimator):
        return [model.examination_[position] for position in (2, 3, 4)]
    if isinstance(model, skdebias.CoClickEmbedding):
        return [*model.similar_items([0])["score"], model.examination_[3]]
    values = [*model.predict(LOG[:5]), *model.predict([["nobody", 99]])]
    if hasattr(model, "recommend"):
        new = LOG[:3].assign(user="new")
        values += model.recommend(["ü1", "new"], 2, history=(new, new["y"]))["score"].tolist()
        if isinstance(model, skdebias.GradedIPSMF):
            values += model.explain("ü1", 0, 1)["contribution"].tolist()
            values += model.partial_fit(new, new["y"]).predict(new).tolist()
    return [float(value) for value in values]


if __name__ == "__main__":
    folder = FIXTURES / f"v{VERSION}"
    folder.mkdir()
    expected = {}
    for name, model in fitted_models().items():
        skdebias.save(model, folder / f"{name}.skd")
        expected[name] = answers(model)
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
