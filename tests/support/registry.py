"""The one list of recommenders that the shared tests run over, and a log that suits them all."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

from skdebias import (
    BlendedRecommender,
    GradedIPSEASE,
    GradedIPSMF,
    GradedIPSMFCV,
    PropensityEstimator,
    SequentialRecommender,
)
from skdebias.baselines import ExpoMF, ItemPop, NaiveMF, RelMF
from skdebias.datasets import make_graded_log
from skdebias.model_selection import PairKFold

_TIMED = {"time_col": "day", "half_life": 30.0}
_FACTORS = GradedIPSMF(6, max_iter=4)
RECOMMENDERS = {
    "factors": _FACTORS,
    "timed factors": clone(_FACTORS).set_params(
        propensity=PropensityEstimator(2, model="mf"), **_TIMED
    ),
    "searched": GradedIPSMFCV(6, max_iter=4, cv=PairKFold(2, random_state=0)),
    "exact": GradedIPSEASE(),
    "clicks": GradedIPSEASE(aim="clicks", ips_power=0.3),
    "sparse": GradedIPSEASE(n_neighbors=15, aim=0.6),
    "timed sparse": GradedIPSEASE(n_neighbors=8, ips_power=0.3, **_TIMED),
    "sequential": SequentialRecommender(),
    "timed sequential": SequentialRecommender(memory=2, reach=3, ips_power=0.3, **_TIMED),
    "blend": BlendedRecommender([_FACTORS, GradedIPSEASE()], weights=[1, 2]),
    "timed blend": BlendedRecommender(
        [_FACTORS, GradedIPSEASE(), SequentialRecommender()], **_TIMED
    ),
    "nested": BlendedRecommender(
        [ItemPop(), BlendedRecommender([ExpoMF(4, max_iter=2), GradedIPSEASE()])], weights=[1, 3]
    ),
    "popular": ItemPop(),
    "naive": NaiveMF(4, max_iter=4),
    "rel": RelMF(4, max_iter=4),
    "expo": ExpoMF(4, max_iter=2),
}
KINDS = list(dict.fromkeys(map(type, RECOMMENDERS.values())))


def _log():
    data, rng = make_graded_log(120, 50, exposure=0.5, random_state=1), np.random.default_rng(0)
    log = pd.DataFrame({role: f"{role}-" + data.X[role].astype(str) for role in ("user", "item")})
    log = log.assign(plays=np.ceil(30 * data.y))
    log = pd.concat([log, log[::2]], ignore_index=True)
    return log.assign(day=rng.uniform(0, 100, len(log)))


LOG = _log()


def unfitted(name):
    model = clone(RECOMMENDERS[name])
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@cache
def fitted(name):
    """Return a shared model: copy it before changing it."""
    return unfitted(name).fit(LOG, LOG["plays"])
