"""Untuned quality against implicit ALS, which is tuned on the test data itself."""

import numpy as np
from peers import ImplicitALS
from protocols import SEEDS, coat, kuairec, lastfm, show, simulation
from sklearn.model_selection import ParameterGrid

from skdebias import GradedIPSMF, GradedIPSMFCV
from skdebias.baselines import ItemPop, NaiveMF

EQ_4 = {"ips_power": 1, "unobserved_weight": 0, "max_weight": None}


def compare(tasks):
    def mean(model):
        return np.mean([task.ndcg(model.fit(task.X, task.y)) for task in tasks])

    first = tasks[0]
    peers = [ImplicitALS(first.shape, **params) for params in ParameterGrid(list(ImplicitALS.GRID))]
    peers.sort(key=lambda peer: -first.ndcg(peer.fit(first.X, first.y)))
    models = {
        "ItemPop": ItemPop(),
        "ALS default": ImplicitALS(first.shape),
        "NaiveMF": NaiveMF(random_state=0),
        "Eq. 4 alone": GradedIPSMF(random_state=0, **EQ_4),
        "default": GradedIPSMF(random_state=0),
        "CV": GradedIPSMFCV(random_state=0),
    }
    row = {name: mean(model) for name, model in models.items()}
    row["ALS tuned"] = max(mean(peer) for peer in peers[:3])
    row["default / tuned"] = row["default"] / row["ALS tuned"]
    return row


def calibration_error(task):
    test = task.gains.tocoo()
    model = GradedIPSMF(random_state=0).fit(task.X, task.y)
    return np.mean((model.predict(np.c_[test.row, test.col]) - test.data) ** 2)


if __name__ == "__main__":
    suites = {
        "Coat": [coat(seed) for seed in SEEDS],
        "Simulation A": [simulation("A", seed) for seed in SEEDS],
        "Simulation B": [simulation("B", seed) for seed in SEEDS],
        "Last.fm": [lastfm()],
        "Last.fm, 3 per user": [lastfm(rows_per_user=3)],
        "KuaiRec": [kuairec()],
    }
    show("NDCG@10 (Coat: @5)", {name: compare(tasks) for name, tasks in suites.items()})
    errors = [calibration_error(task) for task in suites["Coat"]]
    print(f"\nCoat, squared error of predict: {np.mean(errors):.4f}")
    raw = lastfm(raw=True)
    print(f"Last.fm from raw plays: {raw.ndcg(GradedIPSMF(random_state=0).fit(raw.X, raw.y)):.3f}")
