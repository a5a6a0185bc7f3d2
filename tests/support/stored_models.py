"""One fitted model of every kind, and what each answers.

Run this file when the format's version rises, to add that version's fixtures. Older ones stay.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.frozen import FrozenEstimator

import skdebias
from skdebias import baselines, preprocessing
from skdebias._storage.objects import VERSION
from skdebias.compat import ImplicitAdapter
from skdebias.datasets import make_coclick_log
from skdebias.model_selection import PairKFold

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPLAINED = (
    skdebias.GradedIPSMF,
    skdebias.GradedIPSEASE,
    skdebias.BlendedRecommender,
    skdebias.SequentialRecommender,
)
ROWS = [(u, i, 1 + u * i % 5) for u in range(12) for i in range(9) if (u + i) % 3 == 0 or u == i]
LOG = pd.DataFrame(ROWS, columns=["user", "item", "y"]).assign(length=lambda f: f["item"] + 1.0)
LOG = LOG.assign(user="ü" + LOG["user"].astype(str), theta=0.5)
LOG["when"] = pd.date_range("2025-01-01", periods=len(LOG))
LOG = LOG.assign(event=np.where(LOG["y"] > 2, "buy", "view"), position=LOG["item"] % 3 + 1)
ITEMS = pd.DataFrame({"kind": list("abc") * 4, "price": np.arange(12.0) % 3})
PAGES = pd.DataFrame(
    [
        (s, s % 4, (s // 4 + p) % 9, p, (s * p + s // 3) % (p + 2) == 0)
        for s in range(90)
        for p in (1, 2, 3)
    ],
    columns=["session", "query", "item", "position", "click"],
)


def fitted_models():
    X, y = LOG.drop(columns="y"), LOG["y"]
    clicks = preprocessing.coclick_pairs(
        make_coclick_log("experiment1", random_state=0).log, "first"
    )
    watch = preprocessing.WatchTimeGrader()
    mf = skdebias.PropensityEstimator(model="mf", n_components=2)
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
        **_models_since_version_2(X, y),
        **_models_since_version_3(X, y),
        **_models_since_version_4(),
    }


def _models_since_version_2(X, y):
    timed = {"time_col": "when", "half_life": "5D", "aim": 0.4, "random_state": 0}
    members = [skdebias.GradedIPSMF(3), skdebias.GradedIPSEASE(n_neighbors=4), baselines.ItemPop()]
    by_event = preprocessing.EventGrader({"view": 0.2, "buy": 1.0})
    by_position = preprocessing.ImpressionGrader()
    # Enough repeated events for a blend to learn who comes back.
    pairs = np.random.default_rng(0).integers([40, 9], size=(1200, 2))
    visits = pd.DataFrame(pairs, columns=["user", "item"]).assign(y=1 + pairs.prod(axis=1) % 5)
    visits["user"] = "ü" + visits["user"].astype(str)
    visits["when"] = pd.date_range("2024-11-01", periods=len(visits), freq="h")
    shown = PAGES.assign(user="ü" + PAGES["query"].astype(str))[["user", "item", "position"]]
    return {
        "trend": skdebias.GradedIPSMF(3, **timed).fit(X, y),
        "ease": skdebias.GradedIPSEASE(**timed).fit(X, y),
        "blend": skdebias.BlendedRecommender(members, **timed).fit(visits, visits["y"]),
        "events": skdebias.GradedIPSEASE(grader=by_event).fit(X, y),
        "impressions": skdebias.GradedIPSEASE(grader=by_position).fit(shown, PAGES["click"]),
        "click_model": skdebias.ClickModel("browsing", context_col="query").fit(
            PAGES, PAGES["click"]
        ),
        "frozen": FrozenEstimator(baselines.ItemPop().fit(X, y)),
    }


def _models_since_version_3(X, y):
    in_order = skdebias.SequentialRecommender(aim=0.4, random_state=0)
    return {
        "sequential": in_order.fit(X[["user", "item"]], y),
        "blend_with_order": skdebias.BlendedRecommender(time_col="when", random_state=0).fit(
            X,
            y,
            item_features=ITEMS.assign(title=[f"thé {n % 2} no{n % 4} n{n}" for n in range(12)]),
        ),
    }


def _models_since_version_4():
    rng = np.random.default_rng(0)
    shown = pd.DataFrame(rng.integers([40, 9], size=(900, 2)), columns=["user", "item"])
    shown = shown.assign(user="ü" + shown["user"].astype(str), propensity=0.1)
    log = pd.concat([LOG[["user", "item"]], shown])
    y = np.r_[LOG["y"] / 5, rng.random(len(shown)) < 0.1 + shown["item"] / 12]
    members = [("small", skdebias.GradedIPSMF(3)), ("items", skdebias.GradedIPSEASE())]
    return {"shown": skdebias.BlendedRecommender(members, random_state=0).fit(log, y)}


def answers(model):
    """Exercise everything that reads the fitted state; the model may change on the way."""
    if isinstance(model, ImplicitAdapter):
        return model.similar_items(0, 3)[1].tolist()
    if isinstance(model, skdebias.PositionBiasEstimator):
        return [model.examination_[position] for position in (2, 3, 4)]
    if isinstance(model, skdebias.CoClickEmbedding):
        return [*model.similar_items([0])["score"], model.examination_[3]]
    if isinstance(model, skdebias.ClickModel):
        return [*model.predict(PAGES[:4]), *model.predict_click(PAGES[:6], PAGES["click"][:6])]
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    values = [*model.predict(LOG[:5]), *model.predict([["nobody", 99]])]
    if hasattr(model, "recommend"):
        new = LOG[:3].assign(user="new")
        values += model.recommend(["ü1", "new"], 2, history=(new, new["y"]))["score"].tolist()
        if isinstance(model, EXPLAINED):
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
