"""Every job on the real data, untuned, beside the simplest baseline that could beat us.

    python benchmarks/scorecard.py after.json --against before.json

It uses only the public interface, so it runs on any release. `--only` takes a regular expression
for the jobs' names. Figures are means over the seeds, which vary the fit and any draws.
"""

import argparse
import json
import re
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import protocols as logs
from peers import ItemMean
from protocols import PAIR
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import root_mean_squared_error as rmse

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF, SequentialRecommender
from skdebias.baselines import ItemPop
from skdebias.datasets import load_coat
from skdebias.metrics import ndcg_at_k

MODELS = {
    "blend": BlendedRecommender,
    "mf": GradedIPSMF,
    "ease": GradedIPSEASE,
    "sequence": SequentialRecommender,
}
UNTIMED = "blend", "mf", "ease"
DAY = pd.Timedelta("1D")
LEAST_KEPT = 0.99  # of an earlier figure, unless the loss is within two standard errors


def models(names, seed, **parameters):
    return {name: MODELS[name](random_state=seed, **parameters) for name in names}


def ndcg(model, test, **options):
    return ndcg_at_k(model.recommend(test["user"].unique(), **options), test[PAIR])


def held_out_clicks(load, seed):
    task = load()
    tried = models(UNTIMED, seed) | {"baseline": ItemPop()}
    return {name: task.ndcg(model.fit(task.X, task.y)) for name, model in tried.items()}


def liking(load, seed):
    """Judge by true relevance, at the default aim and the highest, beside the mean grade."""
    figures = []
    for task in load(2 * seed), load(2 * seed + 1):
        truth, means = task.gains.tocoo(), ItemMean(task.shape).fit(task.X, task.y)
        pairs = pd.DataFrame({"user": truth.row, "item": truth.col})
        row = {"baseline": task.ndcg(means)}
        row["baseline, 1 - RMSE"] = 1 - rmse(truth.data, means.item_factors_[truth.col, 0])
        for suffix, aim in ("", "auto"), (", relevance", "relevance"):
            for name, model in models(UNTIMED, seed, aim=aim).items():
                row[name + suffix] = task.ndcg(model.fit(task.X, task.y))
                row[f"{name}{suffix}, 1 - RMSE"] = 1 - rmse(truth.data, model.predict(pairs))
        figures.append(row)
    return pd.DataFrame(figures).mean().to_dict()


def coat_with_features(seed):
    data, task = load_coat(logs.data_folder("coat")), logs.coat(seed)
    features = {"user_features": data.user_features, "item_features": data.item_features}
    tried = models(["blend", "mf"], seed).items()
    return {name: task.ndcg(model.fit(task.X, task.y, **features)) for name, model in tried}


def own_counts(train):
    """List each customer's most bought products; of equals, the latest bought."""
    counts = train.groupby(PAIR)["time"].agg(["size", "max"]).reset_index()
    counts = counts.sort_values(["size", "max"], ascending=False)
    return counts.assign(rank=counts.groupby("user").cumcount() + 1)


def next_weeks(seed):
    """Retail's next 28 days, from two cuts: new products only, and with repeats."""
    figures, X = [], logs.retail().X
    for cut in X["time"].max() - DAY * np.array([28, 84]):
        train, test = X[X["time"] < cut], X[(X["time"] >= cut) & (X["time"] < cut + 28 * DAY)]
        test = test[test["user"].isin(train["user"]) & test["item"].isin(train["item"])]
        new = test[~pd.MultiIndex.from_frame(test[PAIR]).isin(train.set_index(PAIR).index)]
        row = {"baseline": ndcg(ItemPop(time_col="time").fit(train), new)}
        row["baseline, repeats"] = ndcg_at_k(own_counts(train), test[PAIR])
        for name, model in models(UNTIMED, seed, time_col="time").items():
            row[name] = ndcg(model.fit(train), new)
            row[f"{name}, repeats"] = ndcg(model, test, exclude_seen=False)
        figures.append(row)
    return pd.DataFrame(figures).mean().to_dict()


def counting(train, test):
    """Score by decayed counts of the items up to 20 steps later, and 0.7 of those earlier."""
    train = train.sort_values(["user", "time"])
    users, items = train["user"].to_numpy(), train["item"].to_numpy()
    n_items = max(test["item"].max(), items.max()) + 1
    counts = sparse.csr_array((n_items, n_items))
    for lag in range(1, 21):
        same = users[lag:] == users[:-lag]
        weights = np.full(same.sum(), np.exp(-(lag - 1) / 3))
        counts += sparse.csr_array((weights, (items[:-lag][same], items[lag:][same])), counts.shape)
    sizes = np.bincount(items, minlength=n_items) + 10.0
    weights = (counts + 0.7 * counts.T).toarray() * sizes[:, None] ** -0.5 * sizes**-0.25
    steps_back = train.groupby("user").cumcount(ascending=False).to_numpy()
    scores = sparse.csr_array((np.exp(-steps_back / 2), (users, items)), (users[-1] + 1, n_items))
    scores = scores @ weights
    scores[users, items] = -np.inf
    scores = scores[test["user"]]
    ranks = (scores >= scores[np.arange(len(test)), test["item"]][:, None]).sum(axis=1)
    return np.mean((ranks <= 10) / np.log2(ranks + 1))


def next_item(load, seed):
    """Each user's last item. The seed picks a fifth as visitors, whom the fit has not seen."""
    log = load()
    is_last = log.groupby("user").cumcount(ascending=False) == 0
    is_visit = log["user"] % 5 == seed % 5
    known, visits = (log[own & ~is_last] for own in (~is_visit, is_visit))
    test, visit_test = (log[own & is_last] for own in (~is_visit, is_visit))
    row = {"baseline": counting(known, test)}
    for name, model in models(["blend", "sequence"], seed, time_col="time").items():
        row[name] = ndcg(model.fit(known), test)
        row[f"{name}, visits"] = ndcg(model, visit_test, history=(visits, None))
    return row


def carts(seed):
    """Find one product of each basket of Retail's last 28 days, from up to four of its others."""
    X = logs.retail().X
    cut = X["time"].max() - 28 * DAY
    train, later = X[X["time"] < cut], X[X["time"] >= cut].drop_duplicates()
    later = later[later["item"].isin(train["item"])].sample(frac=1, random_state=0)
    baskets = [b[:5] for b in later.groupby(["user", "time"])["item"].agg(list) if len(b) > 1]

    def hit_rate(model):
        lists = ((wanted, model.recommend_for(cart)["item"]) for wanted, *cart in baskets)
        return np.mean([wanted in listed.to_numpy() for wanted, listed in lists])

    tried = models(["blend", "sequence"], seed, time_col="time")
    tried["baseline"] = ItemPop(time_col="time")
    return {name: hit_rate(model.fit(train)) for name, model in tried.items()}


def by_descriptions(train, names, new):
    """List the new products by their TF-IDF against the sum over each customer's past ones."""
    vectors, (rows, users) = TfidfVectorizer().fit_transform(names), pd.factorize(train["user"])
    bought = np.ones(len(train)), (rows, names.index.get_indexer(train["item"]))
    profiles = sparse.csr_array(bought, (len(users), len(names))) @ vectors
    best = np.argsort(-(profiles @ vectors[names.index.get_indexer(new)].T).toarray())[:, :10]
    ranks = np.tile(np.arange(1, 11), len(users))
    return pd.DataFrame({"user": users.repeat(10), "item": new[best.ravel()], "rank": ranks})


def new_items(seed):
    """A tenth of Retail's products lose their rows, and are ranked by their descriptions."""
    data, rng = logs.retail(), np.random.default_rng(seed)
    X = data.X[PAIR].drop_duplicates()
    names = data.item_names.reindex(np.sort(X["item"].unique())).fillna("")
    new = names.index[rng.random(len(names)) < 0.1]
    train, test = X[~X["item"].isin(new)], X[X["item"].isin(new)]
    test = test[test["user"].isin(train["user"])]
    return {"baseline": ndcg_at_k(by_descriptions(train, names, new), test)} | {
        name: ndcg(model.fit(train, item_features=names), test, items=new)
        for name, model in models(["blend", "mf"], seed).items()
    }


def random_slice(n_rows, seed):
    """KuaiRand's feed and a slice of its random exposures, judged on the exposures after it."""
    feed, drawn = logs.kuairand()
    shown, test = drawn[:n_rows].assign(propensity=1 / drawn["item"].nunique()), drawn[150_000:]
    log = pd.concat([feed.assign(click=1), shown])

    def ndcg_of(scores):
        lists = test[PAIR].assign(score=np.asarray(scores)).sample(frac=1, random_state=seed)
        ranks = lists.groupby("user")["score"].rank(method="first", ascending=False)
        return ndcg_at_k(lists.assign(rank=ranks.astype(int)), test.query("click > 0")[PAIR], k=5)

    row = {"baseline, click rates": ndcg_of(test["item"].map(click_rates(shown, drawn["item"])))}
    row["baseline, feed alone"] = ndcg_of(
        BlendedRecommender(random_state=seed).fit(feed).predict(test[PAIR])
    )
    for name, model in models(["blend", "mf"], seed).items():
        chances = model.fit(log[[*PAIR, "propensity"]], log["click"]).predict(test[PAIR])
        row[name] = ndcg_of(chances)
        row[f"{name}, 1 - error of the mean"] = 1 - abs(chances.mean() - test["click"].mean())
    return row


def click_rates(shown, items):
    """Each item's rate, shrunk by ten rows."""
    sums = shown.groupby("item")["click"].agg(["sum", "size"]).reindex(set(items), fill_value=0)
    return (sums["sum"] + 10 * shown["click"].mean()) / (sums["size"] + 10)


def jokes_shown(per_user, seed):
    """Bare clicks on Jester's tastes, and some jokes for each user that were shown at random."""
    task, rng = logs.jester("following", seed), np.random.default_rng(seed)
    tastes, (n_users, n_jokes) = task.gains.toarray(), task.shape
    jokes = rng.random(task.shape).argsort()[:, :per_user].ravel()
    shown = pd.DataFrame({"user": np.arange(n_users).repeat(per_user), "item": jokes})
    shown["click"] = 1 * (rng.random(len(shown)) < tastes[shown["user"], jokes])
    log = pd.concat([task.X.assign(click=1), shown.assign(propensity=per_user / n_jokes)])
    return lead_over_click_rates(log, shown, task, seed)


def jokes_explored(seed, curve=(1, 0.7, 0.5)):
    """From those clicks, four rounds in which the blend explores for 800 users."""
    task, rng = logs.jester("following", seed), np.random.default_rng(seed)
    tastes, log = task.gains.toarray(), task.X.assign(click=1, propensity=np.nan)
    options = {"explore": 0.3, "examination": curve, "items": range(100), "random_state": rng}
    for _ in range(4):
        model = BlendedRecommender(random_state=seed).fit(log[[*PAIR, "propensity"]], log["click"])
        shown = model.recommend(rng.choice(len(tastes), 800, replace=False), 3, **options)
        chances = tastes[shown["user"], shown["item"]] * np.take(curve, shown["rank"] - 1)
        log = pd.concat([log, shown.assign(click=1 * (rng.random(len(shown)) < chances))])
    return lead_over_click_rates(log, log[log["explored"].eq(True)], task, seed)


def lead_over_click_rates(log, drawn, task, seed):
    """Return each model's lead over chance, in NDCG@10, as a share of the drawn rows' rates'."""
    task, shape = replace(task, X=log[PAIR]), task.shape

    def ndcg_of(scores):
        return task.ndcg(SimpleNamespace(scores=lambda users: scores[users]))

    chance = ndcg_of(np.random.default_rng(seed).random(shape))
    rates = ndcg_of(np.tile(click_rates(drawn, range(shape[1])).sort_index(), (shape[0], 1)))
    X, tried = log[[*PAIR, "propensity"]], models(["blend", "mf"], seed).items()
    return {n: (task.ndcg(m.fit(X, log["click"])) - chance) / (rates - chance) for n, m in tried}


def jobs():
    """Return each job by name: a function from a seed to its figures."""
    clicks = {"Last.fm": logs.lastfm, "KuaiRec": logs.kuairec, "KuaiRand": logs.kuairand_feed}
    clicks |= {"baskets": logs.baskets, "regular customers": logs.regular_customers}
    clicks |= {"mostly one row": logs.mostly_one_row, "a few hits": logs.few_hits}
    orders = {"Retail lines": logs.retail_lines, "Retail customers": logs.retail_customers}
    if logs.data_folder("movielens").exists():
        clicks["MovieLens"], orders["MovieLens"] = logs.films, logs.films_in_order
    tastes = {f"Jester, {world}": partial(logs.jester, world) for world in logs.WORLDS}
    return {
        **{f"Clicks: {n}": partial(held_out_clicks, cache(load)) for n, load in clicks.items()},
        "Next weeks: Retail": next_weeks,
        **{f"Next item: {n}": partial(next_item, cache(load)) for n, load in orders.items()},
        "Carts: Retail": carts,
        "New items: Retail": new_items,
        "Liking: Coat": partial(liking, logs.coat),
        "Liking: Coat, features": coat_with_features,
        **{f"Liking: {name}": partial(liking, load) for name, load in tastes.items()},
        **{f"Shown: KuaiRand, {n:,}": partial(random_slice, n) for n in (10_000, 50_000, 150_000)},
        **{f"Shown: Jester, {n} each": partial(jokes_shown, n) for n in (1, 5)},
        "Shown: Jester, explored": jokes_explored,
    }


def summary(run):
    figures = {(job, name): v for job, own in run.items() for name, v in own.items()}
    by_seed = pd.DataFrame(figures).T
    return pd.DataFrame({"mean": by_seed.mean(axis=1), "error": by_seed.sem(axis=1)})


def comparison(now, before):
    table = now.join(before.add_suffix(" before"), how="inner")
    table = table[~table.index.get_level_values(1).str.startswith("baseline")]
    table["ratio"] = table["mean"] / table["mean before"]
    noise = 2 * np.hypot(table["error"], table["error before"]).fillna(0)
    has_fallen = (table["ratio"] < LEAST_KEPT) & (table["mean before"] - table["mean"] > noise)
    return table.assign(verdict=np.where(has_fallen, "FALLEN", ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--against", type=Path, help="an earlier run's output")
    parser.add_argument("--only", default="")
    parser.add_argument("--seeds", type=int, default=3)
    options, run = parser.parse_args(), {}
    for name, job in jobs().items():
        if re.search(options.only, name):
            start = time.perf_counter()
            run[name] = pd.DataFrame(map(job, range(options.seeds))).to_dict("list")
            options.output.write_text(json.dumps(run, indent=1))
            print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
    table = summary(run)
    if options.against:
        table = comparison(table, summary(json.loads(options.against.read_text())))
    print(table.round(4).to_string())
    if options.against:
        print(f"Mean ratio: {table['ratio'].mean():.4f}")


if __name__ == "__main__":
    main()
