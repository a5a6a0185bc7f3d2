"""The data sets and yardsticks that the quality benchmarks share."""

import os
import sys
import warnings
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from skdebias.datasets import (
    load_coat,
    load_jester,
    load_lastfm,
    load_online_retail,
)
from skdebias.preprocessing import RatingGrader

warnings.filterwarnings("ignore", message=".*(OpenBLAS|OpenMP).*")
SEEDS = range(5)
PAIR = ["user", "item"]
WORLDS = "random", "following", "loop"


def data_folder(name):
    if "SKDEBIAS_DATA" not in os.environ:
        raise SystemExit("Set SKDEBIAS_DATA to the folder that holds the data sets.")
    return Path(os.environ["SKDEBIAS_DATA"]) / name


@cache
def retail():
    return load_online_retail(data_folder("retail"))


def dense_scores(model, shape, k, exclude_seen):
    """Return a function from users to scores for all items, of which the top `k` are right.

    Every skdebias model is asked for its lists, among the same items that a peer scores.
    """
    if hasattr(model, "scores"):
        return model.scores
    if not hasattr(model, "recommend"):
        return lambda users: model.user_factors_[users] @ model.item_factors_.T

    def from_lists(users):
        lists = model.recommend(users, k, items=np.arange(shape[1]), exclude_seen=exclude_seen)
        scores = np.zeros((len(users), shape[1]))
        scores[users.searchsorted(lists["user"]), lists["item"]] = 1 / lists["rank"]
        return scores

    return from_lists


@dataclass
class Task:
    """Training rows, and test gains as a sparse matrix. It scores any library's models alike."""

    X: pd.DataFrame
    y: np.ndarray
    gains: sparse.csr_array
    k: int = 10
    candidates: np.ndarray | None = None  # by default, whatever the user has no training row for
    users: np.ndarray | None = None  # those to judge; by default, all

    @property
    def shape(self):
        return self.gains.shape

    def ndcg(self, model):
        """Mean NDCG@k, with linear gain, over the users who have both training and test rows."""
        unseen = self.candidates is None  # given candidates count even if the user clicked them
        scores_of = dense_scores(model, self.shape, self.k if unseen else self.shape[1], unseen)
        tested = np.flatnonzero(np.diff(self.gains.indptr))
        own = self.X[self.X["user"].isin(tested)]
        seen = sparse.csr_array((np.ones(len(own), bool), (own["user"], own["item"])), self.shape)
        tested = np.intersect1d(tested, own["user"])
        tested = tested if self.users is None else np.intersect1d(tested, self.users)
        discount, values = 1 / np.log2(np.arange(self.k) + 2), []
        for batch in np.array_split(tested, len(tested) // 500 + 1):
            barred = seen[batch].toarray() if unseen else ~self.candidates[batch]
            gains, scores = self.gains[batch].toarray() * ~barred, scores_of(batch)
            scores[barred] = -np.inf
            found, best = (np.take_along_axis(gains, self._top(by), 1) for by in (scores, gains))
            values.append((found @ discount)[best[:, 0] > 0] / (best @ discount)[best[:, 0] > 0])
        return float(np.concatenate(values).mean())

    def _top(self, scores):
        top = np.argpartition(-scores, self.k)[:, : self.k]
        return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)


def graded_ratings(data, seed):
    """The graded paper's recipe: clicks with their grades, and noise-free test grades."""
    shape = tuple(pd.concat([data.X, data.X_test]).max() + 1)
    grades = RatingGrader().fit(data.X, data.y).grade(data.X, data.y)
    draws = np.random.default_rng(seed).random(shape)[data.X["user"], data.X["item"]]
    truth = RatingGrader(epsilon=0).fit(data.X_test, data.y_test).grade(data.X_test, data.y_test)
    return data.X[draws < grades], grades[draws < grades], truth, shape


def coat(seed):
    data = load_coat(data_folder("coat"))
    X, y, truth, shape = graded_ratings(data, seed)
    gains = sparse.csr_array((truth, (data.X_test["user"], data.X_test["item"])), shape)
    return Task(X, y, gains, 5, gains.toarray() > 0)


def held_out_fifth(X, signal, raw=False, graded=True):
    """Grades are 0.1 + 0.9 × the percentile within the user; `raw` trains on the signal itself."""
    X = X.apply(lambda ids: pd.factorize(ids, sort=True)[0]).reset_index(drop=True)
    grades = 0.1 + 0.9 * pd.Series(signal).groupby(X["user"]).rank(pct=True).to_numpy()
    grades = grades if graded else np.ones(len(X))
    held = np.random.default_rng(0).random(len(X)) < 0.2
    gains = sparse.csr_array((grades[held], (X["user"][held], X["item"][held])), tuple(X.max() + 1))
    return Task(X[~held], (signal if raw else grades)[~held], gains)


def lastfm(raw=False):
    data = load_lastfm(data_folder("lastfm"))
    return held_out_fifth(data.X, data.y, raw)


def kuairec():
    rows = pd.read_csv(data_folder("kuairec") / "watch_ratio.csv", names=["user", "item", "ratio"])
    rows = rows[rows["ratio"] > 0].groupby(["user", "item"], as_index=False).max()
    return held_out_fifth(rows[["user", "item"]], rows["ratio"].to_numpy())


@cache
def kuairand():
    """The clicks in KuaiRand's feed, and its random exposures with their ``click``."""
    return [pd.read_csv(data_folder("kuairand") / f"{name}.csv.gz") for name in ("feed", "random")]


def kuairand_feed():
    feed = kuairand()[0].drop_duplicates()
    return held_out_fifth(feed, np.ones(len(feed)), graded=False)


def baskets():
    """The first five lines of each Online Retail invoice, with invoices as users."""
    lines = retail().lines
    lines = lines[lines["quantity"] > 0].groupby("invoice").head(5)
    X = lines[["invoice", "item"]].set_axis(["user", "item"], axis=1).drop_duplicates()
    return held_out_fifth(X, np.ones(len(X)), graded=False)


def regular_customers():
    """A dense, real log: the quantities of the 1,500 top products, for buyers of 70 or more."""
    rows = customers()
    rows = rows[rows["item"].isin(rows["item"].value_counts().index[:1500])]
    rows = rows[rows.groupby("user")["y"].transform("size") >= 70]
    return held_out_fifth(rows[["user", "item"]], rows["y"].to_numpy(), raw=True)


def customers():
    """Online Retail's customers, and the quantity of each product that they have bought."""
    data = retail()
    return data.X.assign(y=data.y).groupby(["user", "item"], as_index=False)["y"].sum()


def mostly_one_row():
    """Last.fm, with half of each listener's rows given to new users, one each."""
    data = load_lastfm(data_folder("lastfm"))
    alone = np.random.default_rng(1).random(len(data.X)) < 0.5
    users = np.where(alone, -1 - np.arange(len(alone)), data.X["user"])
    return held_out_fifth(data.X.assign(user=users), data.y)


def few_hits(n_hits=50):
    """The customers' log, thinned until its best sellers have half of the rows."""
    rows = customers()
    hit = rows["item"].isin(rows["item"].value_counts().index[:n_hits])
    rows = rows[hit | (np.random.default_rng(1).random(len(rows)) < hit.sum() / (~hit).sum())]
    return held_out_fifth(rows[["user", "item"]], rows["y"].to_numpy(), raw=True)


def ratings_of_films():
    """MovieLens 100K, with the columns user, item, stars and time."""
    path = data_folder("movielens") / "u.data"
    return pd.read_csv(path, sep="\t", names=["user", "item", "stars", "time"])


def films():
    rows = ratings_of_films()
    return held_out_fifth(rows[["user", "item"]], rows["stars"].to_numpy(), raw=True)


def in_order(rows):
    """Number the ids and the steps, for the users who have two distinct items or more."""
    rows = rows.drop_duplicates(PAIR)
    rows = rows[rows.groupby("user")["item"].transform("size") > 1]
    log = rows[PAIR].apply(lambda ids: pd.factorize(ids)[0]).assign(time=np.arange(len(rows)))
    return log.reset_index(drop=True)


def retail_lines():
    """The first ten lines of each invoice, with invoices as users."""
    lines = retail().lines.query("quantity > 0").drop_duplicates(["invoice", "item"])
    return in_order(lines.assign(user=lines["invoice"]).groupby("user").head(10))


def retail_customers():
    return in_order(retail().X)


def films_in_order():
    return in_order(ratings_of_films().sort_values("time", kind="stable"))


def bare_logs():
    """The distinct pairs of three real logs, judged at a depth of 20 on up to 3,000 users."""
    tables = {"KuaiRand": kuairand()[0], "Retail": retail().X}
    tables["Last.fm"], tasks = load_lastfm(data_folder("lastfm")).X, {}
    for name, table in tables.items():
        pairs = table[PAIR].drop_duplicates()
        task = held_out_fifth(pairs, np.ones(len(pairs)), graded=False)
        users = np.arange(0, task.shape[0], task.shape[0] // 3000 + 1)
        tasks[name] = replace(task, y=None, k=20, users=users)
    return tasks


def jester(world, seed):
    """Real tastes under simulated exposure, which is "random", "following" or a "loop"."""
    data, rng = load_jester(data_folder("jester")), np.random.default_rng(seed)
    ratings, relevance = data.ratings, data.relevance

    def clicks(log_exposure, mean):
        exposure = np.exp(log_exposure + 0.5 * rng.normal(size=(len(ratings), 1)))
        exposure = np.clip(exposure * mean / exposure.mean(), 0.001, 1)
        return rng.random(ratings.shape) < exposure * relevance

    arbitrary = 1.5 * rng.normal(size=ratings.shape[1])
    if world == "loop":
        clicked = clicks(arbitrary, 0.05)
        for _ in range(3):
            clicked |= clicks(np.log1p(clicked.sum(axis=0)), 0.05)
    else:
        clicked = clicks(arbitrary + (world == "following") * 0.7 * ratings / ratings.std(), 0.2)
    X = pd.DataFrame(np.argwhere(clicked), columns=["user", "item"])
    return Task(X, relevance[clicked], sparse.csr_array(relevance))


def show(title, table, digits=3):
    print(f"\n{title}\n{pd.DataFrame(table).round(digits).to_string()}", flush=True)


def run_sections(*sections):
    """Run the functions that the command line names, or all."""
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
