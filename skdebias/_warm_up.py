"""Compile every kernel ahead of time, by running each model on a small log."""

import warnings

import numpy as np
import pandas as pd

from ._clicks.click_model.estimator import ClickModel
from ._clicks.coclick.estimator import CoClickEmbedding
from ._estimators.blend import BlendedRecommender
from ._estimators.ease import GradedIPSEASE
from ._estimators.mf import GradedIPSMF
from ._estimators.sequential import SequentialRecommender
from ._kernels.simd import LANES, WIDEST_UNROLLED
from ._weights.propensity import PropensityEstimator
from .preprocessing import coclick_pairs

_N_USERS, _N_ITEMS, _N_ROWS = 200, 60, 3000


def warm_up() -> None:
    """Compile all the kernels, for every ``n_components``, or load them from Numba's cache.

    Run it while building an image, so that no process compiles while it takes traffic. The cache
    holds for one kind of processor, and lies beside the package or in ``NUMBA_CACHE_DIR``.
    """
    with warnings.catch_warnings(action="ignore"):  # which are about the made-up log
        _run_everything()


def _run_everything() -> None:
    rng = np.random.default_rng(0)
    users, items = (rng.integers(size, size=_N_ROWS) for size in (_N_USERS, _N_ITEMS))
    log = pd.DataFrame({"user": users, "item": items, "time": np.arange(_N_ROWS)})
    plays = rng.geometric(0.3, _N_ROWS)
    pages = log.assign(session=users, position=log.groupby("user").cumcount(), click=plays > 4)
    pairs, clicks, _ = coclick_pairs(pages)

    for width in range(LANES, WIDEST_UNROLLED + 2 * LANES, LANES):
        for solver in "als", "sgd":
            GradedIPSMF(width, solver=solver, max_iter=1, random_state=0).fit(log, plays)
        CoClickEmbedding(width, max_iter=1, random_state=0).fit(pairs, clicks).similar_items(0)
    ClickModel().fit(pages, pages["click"]).rerank(pages, current="position")

    members = [
        GradedIPSMF(LANES, max_iter=1, propensity=PropensityEstimator(model="mf")),
        GradedIPSEASE(n_neighbors=LANES, ips_power=0.5),
        SequentialRecommender(),
    ]
    blend = BlendedRecommender(members, time_col="time", half_life=_N_ROWS, random_state=0)
    blend.fit(log, plays).partial_fit(log[:1].assign(item=_N_ITEMS), plays[:1])
    for model in *blend.estimators_, blend:
        model.recommend(0, history=(log[:3], plays[:3]))
        model.recommend(users)
        model.recommend_for([0, 1], explore=0.5)
        model.similar_items(0)
        model.explain(0, 0)
