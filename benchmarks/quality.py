"""Untuned quality against implicit ALS, which is tuned on the test data itself."""

import numpy as np
from peers import Chance, ImplicitALS, ItemMean
from protocols import SEEDS, baskets, coat, jester, kuairec, lastfm, show, simulation
from sklearn.model_selection import ParameterGrid

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF, GradedIPSMFCV
from skdebias.baselines import ItemPop, NaiveMF

EQ_4 = {"ips_power": 1, "unobserved_weight": 0, "max_weight": None}
WORLDS = "random", "following", "loop"


def compare(tasks):
    def mean(model):
        return np.mean([task.ndcg(model.fit(task.X, task.y)) for task in tasks])

    first = tasks[0]
    peers = [ImplicitALS(first.shape, **params) for params in ParameterGrid(list(ImplicitALS.GRID))]
    peers.sort(key=lambda peer: -first.ndcg(peer.fit(first.X, first.y)))
    models = {
        "chance": Chance(first.shape),
        "ItemPop": ItemPop(),
        "item mean": ItemMean(first.shape),
        "ALS default": ImplicitALS(first.shape),
        "NaiveMF": NaiveMF(random_state=0),
        "Eq. 4 alone": GradedIPSMF(random_state=0, **EQ_4),
        "clicks": GradedIPSMF(aim="clicks", random_state=0),
        "default": GradedIPSMF(random_state=0),
        "relevance": GradedIPSMF(aim="relevance", random_state=0),
        "CV": GradedIPSMFCV(random_state=0),
        "EASE": GradedIPSEASE(random_state=0),
        "EASE, relevance": GradedIPSEASE(aim="relevance", random_state=0),
        "blend": BlendedRecommender(random_state=0),
        "blend, relevance": BlendedRecommender(aim="relevance", random_state=0),
    }
    row = {name: mean(model) for name, model in models.items()}
    row["ALS tuned"] = max(mean(peer) for peer in peers[:3])
    row["default / tuned"] = row["default"] / row["ALS tuned"]
    return row


def calibration_error(task):
    test = task.gains.tocoo()
    model = GradedIPSMF(random_state=0).fit(task.X, task.y)
    return np.mean((model.predict(np.c_[test.row, test.col]) - test.data) ** 2)


def top_ten_error(task):
    model = GradedIPSMF(random_state=0).fit(task.X, task.y)
    lists = model.recommend(model.user_ids_)
    return lists["score"].mean() - task.gains.toarray()[lists["user"], lists["item"]].mean()


if __name__ == "__main__":
    suites = {
        "Coat": [coat(seed) for seed in SEEDS],
        **{f"Jester, {world}": [jester(world, seed) for seed in SEEDS] for world in WORLDS},
        **{f"Simulation {name}": [simulation(name, seed) for seed in SEEDS] for name in "ABC"},
        "Last.fm": [lastfm()],
        "Last.fm, 3 per user": [lastfm(rows_per_user=3)],
        "KuaiRec": [kuairec()],
        "Baskets": [baskets()],
    }
    show("NDCG@10 (Coat: @5)", {name: compare(tasks) for name, tasks in suites.items()})
    errors = [calibration_error(task) for task in suites["Coat"]]
    print(f"\nCoat, squared error of predict: {np.mean(errors):.4f}")
    for name, tasks in suites.items():
        if name.startswith(("Jester", "Simulation")):
            print(
                f"{name}, top 10, predicted less true: {np.mean([*map(top_ten_error, tasks)]):+.3f}"
            )
    raw = lastfm(raw=True)
    print(f"Last.fm from raw plays: {raw.ndcg(GradedIPSMF(random_state=0).fit(raw.X, raw.y)):.3f}")
