"""What the releases answer and save, through public names alone.

``fixtures/v1/seeded`` was written by running this file under 221042e, ``fixtures/v2/seeded`` under
cefe190 and ``fixtures/v3/seeded`` under e7f642c, each with its folder's name as the argument. They
are never rewritten.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

import skdebias
from skdebias import GradedIPSMF, GradedIPSMFCV, PropensityEstimator, baselines, preprocessing
from skdebias.compat import ImplicitAdapter
from skdebias.datasets import make_coclick_log, make_graded_log
from skdebias.metrics import ranking_scorer

FIXTURES = Path(__file__).parents[1] / "fixtures"
DATA = make_graded_log(80, 40, exposure=0.5, exposure_spread=0.7, random_state=0)
LOG = DATA.X.assign(length=DATA.X["item"] % 7 + 1.0, y=np.ceil(20 * DATA.y))
LOG.loc[::23, "y"] = 0
LOG["day"] = LOG["item"] % 5 * 10 + LOG.index % 37
TRAIN, TEST = LOG[LOG.index % 6 > 0], LOG[LOG.index % 6 == 0]
VISITS = pd.concat([TRAIN, *(TRAIN[::n].assign(day=TRAIN["day"] + 50 - 9 * n) for n in (2, 3, 4))])
NEW = pd.concat([TEST[:5].assign(user=500), TEST[5:12].assign(item=600), TEST[12:20]])
ITEMS = pd.DataFrame({"appeal": DATA.relevance.mean(axis=0), "kind": list("abcd") * 10})
USERS = pd.DataFrame(DATA.relevance[:, :3], columns=list("abc"))
MATRIX = csr_matrix((TRAIN["y"], (TRAIN["user"], TRAIN["item"])), shape=(81, 41))
PAGES = make_coclick_log("catalog", n_items=30, n_pages=1500, ranking_noise=1.0, random_state=0).log
PAIRS, CLICKS, _ = preprocessing.coclick_pairs(PAGES, "first")


def tuned(**options):
    settings = {"unobserved_weight": 0.1, "alpha": 0.8, "max_iter": 15, "random_state": 0}
    return GradedIPSMF(4, **settings | options)


def models_of_version_1():
    watch = preprocessing.WatchTimeGrader()
    return {
        "default": GradedIPSMF(4, random_state=0),
        "cv": GradedIPSMFCV(4, random_state=0),
        "tuned": tuned(unobserved_power=0.5, zero_weight=0.5),
        "eq4": tuned(ips_power=1, unobserved_weight=0, max_weight=None),
        "als_log_loss": tuned(solver="als", loss="log", fit_intercept=True),
        "early_stopping": tuned(early_stopping=True, propensity=PropensityEstimator(model="item")),
        "known_propensities": tuned(propensity_col="propensity", grader=watch),
        "mf_propensities": tuned(propensity=PropensityEstimator(2, model="mf")),
        "features": tuned(),
        "item_pop": baselines.ItemPop(),
        "naive": baselines.NaiveMF(4, grader=preprocessing.SaturatingGrader(), random_state=0),
        "rel": baselines.RelMF(4, random_state=0),
        "expo": baselines.ExpoMF(4, random_state=0),
        "propensity": PropensityEstimator(2, model="mf", random_state=0),
        "adapter": ImplicitAdapter(tuned()),
        "coclick": skdebias.CoClickEmbedding(2, max_iter=12, early_stopping=False, random_state=0),
        "coclick_early": skdebias.CoClickEmbedding(2, early_stopping=True, random_state=0),
        "position": skdebias.PositionBiasEstimator(),
    }


def models_of_version_2():
    """Two heads around each click head, under a trend, and in a blend."""
    timed, seeded = {"time_col": "day", "half_life": 20.0}, {"random_state": 0}
    item_model = {"alpha": 20.0, "aim": 0.4} | seeded
    members = [tuned(aim=0.6), skdebias.GradedIPSEASE(**item_model), baselines.ExpoMF(4, **seeded)]
    return {
        "two_heads": tuned(aim=0.4),
        "timed_heads": tuned(aim=0.4, **timed),
        "item_model": skdebias.GradedIPSEASE(**item_model),
        "timed_item_model": skdebias.GradedIPSEASE(n_neighbors=8, **item_model, **timed),
        "blend": skdebias.BlendedRecommender(members, weights=[2, 2, 1], **timed, **seeded),
    }


def models_of_version_3():
    """Every estimator at its defaults, and blends of all kinds."""
    seeded, timed = {"random_state": 0}, {"time_col": "day", "random_state": 0}
    blend, ease = skdebias.BlendedRecommender, skdebias.GradedIPSEASE
    inner = blend([baselines.NaiveMF(4), ease()])
    return {
        "mf": GradedIPSMF(8, **seeded),
        "mf_bare": GradedIPSMF(8, **seeded),
        "mf_clicks": GradedIPSMF(8, aim="clicks", **seeded),
        "mf_relevance": GradedIPSMF(8, aim="relevance", half_life=20.0, **timed),
        "mf_features": GradedIPSMF(8, **seeded),
        "mf_cv": GradedIPSMFCV(8, **seeded),
        "ease": ease(**seeded),
        "ease_bare": ease(ips_power=0.3, **seeded),
        "sequence": skdebias.SequentialRecommender(**seeded),
        "sequence_visits": skdebias.SequentialRecommender(half_life=20.0, **timed),
        "blend_default": blend(**seeded),
        "blend_bare": blend(**seeded),
        "blend_features": blend(**seeded),
        "blend_relevance": blend(aim=0.9, **seeded),
        "blend_visits": blend(half_life=20.0, **timed),
        "blend_visits_bare": blend(**timed),
        "blend_nested": blend([baselines.ItemPop(), inner], weights=[1, 3], **seeded),
        "popular": baselines.ItemPop(time_col="day", half_life=20.0),
        "naive_mf": baselines.NaiveMF(4, **seeded),
        "rel_mf": baselines.RelMF(4, **seeded),
        "expo_mf": baselines.ExpoMF(4, **seeded),
    }


MODELS = {"v1": models_of_version_1, "v2": models_of_version_2, "v3": models_of_version_3}


def fit(name, model):
    if name == "adapter":
        return model.fit(MATRIX, show_progress=False)
    if name.startswith(("coclick", "position")):
        return model.fit(PAIRS, CLICKS)
    features = {"user_features": USERS, "item_features": ITEMS} if "features" in name else {}
    log = VISITS if "visits" in name else TRAIN
    return model.fit(log.drop(columns="y"), None if "bare" in name else log["y"], **features)


def answers(name, model):
    """Return lists of numbers by question. The model is updated on the way."""
    if name == "adapter":
        results = _adapter_answers(model)
    elif name == "position":
        results = {"examination": list(model.examination_.values())}
    elif name.startswith("coclick"):
        results = {
            "predict": model.predict(PAIRS[:20]),
            "score": model.score(PAIRS, CLICKS),
            "similar_items": model.similar_items([0, 1], 3)["score"],
            "examination": list(model.examination_.values()),
        }
    else:
        results = {
            "predict": model.predict([*TEST[["user", "item"]][:12].to_numpy(), [500, 1], [1, 600]]),
            "score": model.score(TEST, TEST["y"]),
        }
        if name != "propensity":
            results |= _recommender_answers(name, model)
    return {
        key: np.ravel(values).astype(float).round(6).tolist() for key, values in results.items()
    }


def top_fives(model):
    """Return each user's first five items, with and without those that they have had."""
    model = getattr(model, "estimator_", getattr(model, "estimator", model))
    lists = (model.recommend(model.user_ids_, 5, exclude_seen=rule) for rule in (True, False))
    return [own.tolist() for frame in lists for _, own in frame.groupby("user")["item"]]


def _recommender_answers(name, model):
    debiased = ranking_scorer("dcg", debias="ips", interactions=(LOG, LOG["y"]))
    columns = ["item", "score"]
    results = {
        "recommend": model.recommend([0, 1, 500], 3)[columns],
        "filtered": model.recommend(2, 4, items=[3, 4, 5, 600], exclude=[4])[columns],
        "fold_in": model.recommend([500, 3], 3, history=(NEW[:5], NEW["y"][:5]))[columns],
        "similar_items": model.similar_items(0, len(ITEMS))["score"][:3],
        "debiased_score": debiased(model, TEST, TEST["y"]),
        "loss_curve": getattr(model, "loss_curve_", [])[:5],
    }
    if hasattr(model, "similar_users"):
        results["similar_users"] = model.similar_users(0, 3)["score"]
    if name in models_of_version_2():
        results["aimed"] = model.recommend([0, 500], 3, aim=0.8)[columns]
    # Where a user's propensities hold more than their rows tell, 221042e's `explain` was off.
    if hasattr(model, "explain") and name not in ("features", "mf_propensities"):
        results["explain"] = model.explain(0, 1, 3)["contribution"]
    if name == "features":
        results["add_items"] = model.add_items(ITEMS[:1].set_axis([700])).predict([[0, 700]])
    results["partial_fit"] = model.partial_fit(NEW, NEW["y"]).predict(NEW)
    return results


def _adapter_answers(model):
    results = {
        "recommend": model.recommend([0, 1], MATRIX[[0, 1]], 3),
        "recalculated": model.recommend(0, MATRIX[5], 3, recalculate_user=True),
        "similar_items": model.similar_items(0, 3),
        "explain": model.explain(0, MATRIX, 1)[0],
    }
    model.partial_fit_users([82], MATRIX[4])
    model.partial_fit_items([42], MATRIX.T.tocsr()[3])
    return results | {"updated": model.item_factors[[0, 42]] @ model.user_factors[[0, 82]].T}


if __name__ == "__main__":
    folder = FIXTURES / sys.argv[1] / "seeded"
    folder.mkdir()
    lines = []
    for name, model in MODELS[sys.argv[1]]().items():
        skdebias.save(fit(name, model), folder / f"{name}.skd")
        lines.append(f'"{name}": {json.dumps(answers(name, model))}')
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
