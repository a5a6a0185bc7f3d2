"""Side features: on Coat, with all items, a fifth withheld and pure noise; and on new products."""

import numpy as np
import pandas as pd
from paper_table import tuned, with_errors
from peers import LightFMWARP
from protocols import SEEDS, coat, data_folder, graded_ratings, lastfm, show
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer

from skdebias import BlendedRecommender, GradedIPSMF, GradedIPSMFCV
from skdebias.datasets import load_coat, load_online_retail
from skdebias.metrics import ndcg_at_k


def noise(shape, seed):
    rng = np.random.default_rng(seed)
    users, items = (pd.DataFrame(rng.normal(size=(size, 50))) for size in shape)
    return {"user_features": users, "item_features": items}


def profile_lists(train, names, new):
    """Rank the new products by their TF-IDF against the sum over each customer's past ones."""
    vectors, (rows, users) = TfidfVectorizer().fit_transform(names), pd.factorize(train["user"])
    bought = np.ones(len(train)), (rows, names.index.get_indexer(train["item"]))
    profiles = sparse.csr_array(bought, (len(users), len(names))) @ vectors
    best = np.argsort(-(profiles @ vectors[names.index.get_indexer(new)].T).toarray())[:, :10]
    ranks = np.tile(np.arange(1, 11), len(users))
    return pd.DataFrame({"user": users.repeat(10), "item": new[best.ravel()], "rank": ranks})


def launches(seed):
    """A tenth of Online Retail's products lose their rows, and are ranked by their descriptions."""
    data, rng = load_online_retail(data_folder("retail")), np.random.default_rng(seed)
    X = data.X[["user", "item"]].drop_duplicates()
    names = data.item_names.reindex(np.sort(X["item"].unique())).fillna("")
    new = names.index[rng.random(len(names)) < 0.1]
    train, test = X[~X["item"].isin(new)], X[X["item"].isin(new)]
    test = test[test["user"].isin(train["user"])]
    row = {"TF-IDF profile": ndcg_at_k(profile_lists(train, names, new), test)}
    for kind in GradedIPSMF, BlendedRecommender:
        model = kind(random_state=0).fit(train, item_features=names)
        row[kind.__name__] = ndcg_at_k(model.recommend(test["user"].unique(), items=new), test)
    return row


def main():
    data = load_coat(data_folder("coat"))
    features = {"user_features": data.user_features, "item_features": data.item_features}
    grid = [LightFMWARP.GRID[0] | {"identity": [True, False]}]
    runs = []
    for seed in SEEDS:
        X, y, truth, shape = graded_ratings(data, seed)
        cold = np.random.default_rng(seed).permutation(shape[1]) < shape[1] / 5
        train, test = ~cold[X["item"]], cold[data.X_test["item"]]
        tasks = {
            "all items": (X, y, data.X_test, truth, seed),
            "withheld items": (X[train], y[train], data.X_test[test], truth[test], seed),
        }
        methods = {
            "chance": (DummyRegressor(), {}, {}),
            "GradedIPSMF, no features": (GradedIPSMF(random_state=0), {}, {}),
            "GradedIPSMF": (GradedIPSMF(random_state=0), {}, features),
            "GradedIPSMFCV": (GradedIPSMFCV(random_state=0), {}, features),
            "LightFM WARP, tuned": (LightFMWARP(shape), grid, features),
        }
        table = {
            column: {
                name: tuned(model, own_grid, *task, **given)["NDCG@5"]
                for name, (model, own_grid, given) in methods.items()
            }
            for column, task in tasks.items()
        }
        runs.append(pd.DataFrame(table))
    show("Coat NDCG@5", with_errors(runs))

    for name, tasks in ("Coat", [coat(seed) for seed in SEEDS]), ("Last.fm", [lastfm()] * 3):
        plain, noisy = (
            np.mean(
                [
                    task.ndcg(
                        GradedIPSMF(random_state=seed).fit(
                            task.X, task.y, **given(task.shape, seed)
                        )
                    )
                    for seed, task in enumerate(tasks)
                ]
            )
            for given in (lambda *_: {}, noise)
        )
        print(f"{name} with 50 noise columns a side: {noisy / plain - 1:+.2%} NDCG")
    show("New products, NDCG@10", {seed: launches(seed) for seed in range(3)})


if __name__ == "__main__":
    main()
