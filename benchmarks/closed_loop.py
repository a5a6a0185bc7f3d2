"""Serve, log and refit on real tastes; and judge new lists from the log, against their true clicks.

Run it with a file name, such as ``docs/closed_loop.png``, to save the plot of the rounds there.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from protocols import data_folder, show

from skdebias import GradedIPSMF
from skdebias.datasets import load_jester, make_graded_log
from skdebias.metrics import estimate_clicks

K, N_ROUNDS, SEEDS = 5, 6, range(3)
CURVE = 1 / np.sqrt(np.arange(1, K + 1))
PAIR = ["user", "item"]
TASTES = load_jester(data_folder("jester")).relevance
USERS, JOKES = (np.arange(size) for size in TASTES.shape)


def relevance(lists, tastes=TASTES):
    return tastes[lists["user"], lists["item"]]


def click_chances(lists, tastes=TASTES):
    return 0.6 * relevance(lists, tastes) * CURVE[lists["rank"] - 1]


def first_log(rng):
    """Clicks on a third of the jokes, with their grades."""
    clicked = (rng.random(TASTES.shape) < TASTES / 4) & (rng.permutation(JOKES) < len(JOKES) / 3)
    return pd.DataFrame(np.argwhere(clicked), columns=PAIR).assign(y=TASTES[clicked])


def lead(model):
    """Return the top ten's lead over chance, as a share of that of the ten with the best mean."""
    top = model.recommend(USERS, items=JOKES, exclude_seen=False)
    return (relevance(top).mean() - TASTES.mean()) / (
        np.sort(TASTES.mean(0))[-10:].mean() - TASTES.mean()
    )


def rounds(explore, seed):
    rng = np.random.default_rng(seed)
    log = first_log(rng).assign(propensity=np.nan)
    model = GradedIPSMF(aim="relevance", propensity_col="propensity", random_state=seed)
    options = {"items": JOKES, "explore": explore, "examination": CURVE, "random_state": rng}
    for n in range(N_ROUNDS + 1):
        row = {"round": n, "top ten": lead(model.fit(log, log["y"]))}
        shown = model.recommend(USERS, K, **options)
        yield row | {"served": relevance(shown).mean() if n < N_ROUNDS else np.nan}
        clicks = shown[rng.random(len(shown)) < click_chances(shown)]
        log = pd.concat([log, clicks.assign(y=relevance(clicks))])


def loops():
    rows = [
        row | {"policy": f"explore={explore}"}
        for explore in (0, 0.2)
        for seed in SEEDS
        for row in rounds(explore, seed)
    ]
    return pd.DataFrame(rows).groupby(["round", "policy"]).mean().unstack()


def bare_purchases(world, seed):
    """Return the last top ten's relevance if only purchases are logged, and if all rows are."""
    shop = make_graded_log(1500, 200, random_state=seed)
    tastes, row = TASTES if world == "Jester" else shop.relevance, {}
    users, catalogue = (np.arange(size) for size in tastes.shape)
    options = {"items": catalogue, "exclude_seen": "clicked", "examination": CURVE, "explore": 0.2}
    for name, aim in ("purchases alone", "clicks"), ("with rows not clicked", "relevance"):
        rng = np.random.default_rng(seed)
        log = first_log(rng) if world == "Jester" else shop.X
        log = log.assign(y=1.0, propensity=np.nan)
        model = GradedIPSMF(aim=aim, propensity_col="propensity", random_state=seed)
        for _ in range(N_ROUNDS):
            shown = model.fit(log, log["y"]).recommend(users, K, random_state=rng, **options)
            shown["y"] = 1.0 * (rng.random(len(shown)) < click_chances(shown, tastes))
            log = pd.concat([log, shown if aim == "relevance" else shown.query("y > 0")])
        top = model.fit(log, log["y"]).recommend(users, items=catalogue, exclude_seen=False)
        row[name] = relevance(top, tastes).mean()
    return row | {"best ten by true mean": np.sort(tastes.mean(axis=0))[-10:].mean()}


def estimates(pages_per_user, n_trials=100):
    """Today's lists aim at clicks. The new ones choose among each user's 40 best jokes."""
    rng = np.random.default_rng(0)
    log = first_log(rng)
    model = GradedIPSMF(random_state=0).fit(log, log["y"])
    unseen = TASTES.copy()
    unseen[log["user"], log["item"]] = 0
    best = np.argsort(-unseen)[:, : 8 * K]
    lists = {
        "today": model.recommend(USERS, K, items=JOKES, aim="clicks"),
        "new": model.recommend(USERS, K, items=np.c_[USERS.repeat(8 * K), best.ravel()]),
    }
    today, new = (click_chances(own).sum() / len(USERS) for own in lists.values())
    options = {"items": JOKES, "aim": "clicks", "examination": CURVE, "random_state": rng}
    rows = []
    for _ in range(n_trials):
        shown = model.recommend(USERS.repeat(pages_per_user), K, explore=0.2, **options)
        y = rng.random(len(shown)) < click_chances(shown)
        rows.append(estimate_clicks(lists, shown, y, examination=CURVE, baseline="today").iloc[1])
    found = pd.DataFrame(rows)
    return {
        "true difference": (new - today) / today,
        "bias": found["clicks"].mean() / new - 1,
        "mean error": (found["clicks"] / new - 1).abs().mean(),
        "covered": (found["low"].le(new) & found["high"].ge(new)).mean(),
        "difference covered": (
            found["difference_low"].le(new - today) & found["difference_high"].ge(new - today)
        ).mean(),
        "difference found": (found["difference_low"] > 0).mean(),
    }


def plot(table, file):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    titles = {
        "top ten": "The model's top ten (1: the best-rated ten)",
        "served": "Mean relevance served",
    }
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        table[column].plot(ax=ax, title=title, marker="o", legend=column == "served")
    figure.savefig(file, dpi=90)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The log has grown|All grades are equal")
    table = loops()
    show("By round", table)
    show("Mean relevance served", {"served": table["served"].mean()})
    if len(sys.argv) > 1:
        plot(table, sys.argv[1])
    for world in "Jester", "Simulation":
        runs = pd.DataFrame([bare_purchases(world, seed) for seed in SEEDS])
        show(f"Bare purchases, {world}", runs.agg(["mean", "std"]))
    show("Estimates, by pages", {n * len(USERS): estimates(n) for n in (1, 10, 100)})
