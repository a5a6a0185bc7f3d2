"""Time CoClickEmbedding, from the log to vectors, beside gensim's item2vec, and report its memory.

Usage: python benchmarks/coclick_speed.py [options]
"""

import argparse
import resource
import sys
import time

from coclick_quality import click_lists, item2vec, neighbors, recall

from skdebias import CoClickEmbedding
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def embed(log, pairing, threads, max_iter):
    (X, y, _), pairing_time = timed(lambda: coclick_pairs(log, pairing, n_jobs=threads))
    model = CoClickEmbedding(max_iter=max_iter, n_jobs=threads, random_state=0)
    return model.fit(X, y), pairing_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pairing", default="first")
    parser.add_argument("--max-iter", type=int, default=CoClickEmbedding().max_iter)
    options = parser.parse_args()
    settings = options.pairing, options.threads, options.max_iter

    small = make_coclick_log("catalog", n_pages=20_000, n_items=200, random_state=0)
    print(f"first fit, with any compilation: {timed(embed, small.log, *settings)[1]:.1f} s")
    n_pages = options.impressions // 11
    data = make_coclick_log("catalog", n_pages=n_pages, n_items=options.items, random_state=0)
    (model, pairing_time), ours = timed(embed, data.log, *settings)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    truth = neighbors(data.embedding)
    our_recall = recall(model.embedding_, model.item_ids_, truth)
    print(f"{len(data.log):,} impressions; peak memory with the log: {peak / 1e9:.2f} GB")
    print(
        f"CoClickEmbedding: recall@10 {our_recall:.4f} in {ours:.2f} s "
        f"({pairing_time:.2f} s of it pairing, {model.n_iter_} epochs)"
    )

    lists, listing_time = timed(click_lists, data.log)
    print(f"item2vec's times leave out {listing_time:.2f} s of building click lists")
    for alpha, budgets in [(0.025, (5, 7, 10, 15)), (0.075, (2, 3, 5, 7))]:  # default and tuned
        runs = []
        for epochs in budgets:
            vectors, seconds = timed(item2vec, lists, epochs, alpha, options.threads)
            runs.append((recall(*vectors, truth, "cosine"), seconds))
            print(f"item2vec, {alpha=}, {epochs=}: recall@10 {runs[-1][0]:.4f} in {seconds:.2f} s")
        best = max(runs)[0]
        theirs = min(seconds for value, seconds in runs if value >= 0.98 * best)
        print(
            f"against {alpha=}: {our_recall / best:.2f} × its best recall, "
            f"in {ours / theirs:.2f} × the time that it needs for 98% of that"
        )


if __name__ == "__main__":
    main()
