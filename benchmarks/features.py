"""Side features on Coat: with all items, with a fifth of them withheld, and with pure noise."""

import numpy as np
import pandas as pd
from paper_table import tuned, with_errors
from peers import LightFMWARP
from protocols import SEEDS, coat, data_folder, graded_ratings, lastfm, show
from sklearn.dummy import DummyRegressor

from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias.datasets import load_coat


def noise(shape, seed):
    rng = np.random.default_rng(seed)
    users, items = (pd.DataFrame(rng.normal(size=(size, 50))) for size in shape)
    return {"user_features": users, "item_features": items}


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


if __name__ == "__main__":
    main()
