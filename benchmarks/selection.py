"""The true NDCG of the setting that each scorer picks, from the biased log alone."""

import pandas as pd
from protocols import SEEDS, coat, show, simulation
from sklearn.model_selection import ParameterGrid

from skdebias import GradedIPSMF
from skdebias.metrics import ranking_scorer
from skdebias.model_selection import pair_train_test_split

GRID = ParameterGrid({"unobserved_weight": [0.002, 0.02, 0.2], "ips_power": [0, 0.25, 1]})


def picks(task, seed):
    X, X_test, y, y_test = pair_train_test_split(task.X, task.y, random_state=seed)
    scorers = {
        str(debias): ranking_scorer("dcg", debias=debias, interactions=(task.X, task.y))
        for debias in (None, "ips", "snips", "dr")
    }
    rows = []
    for params in GRID:
        model = GradedIPSMF(random_state=0, **params).fit(X, y)
        row = {name: scorer(model, X_test, y_test) for name, scorer in scorers.items()}
        rows.append(row | {"truth": task.ndcg(model.fit(task.X, task.y))})
    table = pd.DataFrame(rows)
    chosen = {name: table["truth"][table[name].idxmax()] for name in scorers}
    return {"worst": table["truth"].min(), **chosen, "best": table["truth"].max()}


if __name__ == "__main__":
    makers = {
        "Simulation A": lambda seed: simulation("A", seed),
        "Simulation B": lambda seed: simulation("B", seed),
        "Coat": coat,
    }
    table = {
        name: pd.DataFrame([picks(make(seed), seed) for seed in SEEDS]).mean()
        for name, make in makers.items()
    }
    show("True NDCG of the chosen setting, by debias", table)
