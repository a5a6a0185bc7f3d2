"""``aim="auto"``, measured: as much relevance as costs few of the held-out clicks."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._models.protocol import ClickHead
from .._models.two_heads.heads import TwoHeads
from .._rankers.factors import Factors
from .._threads import Workers
from .._weights.weighers import item_exposure
from .choice import standard_error
from .split import Split

_MOST_LOST_CLICKS = 0.015  # as a share, beyond one standard error
_BACK_OFF, _LEAST_AIM = 0.75, 0.03
_FAR_TOO_COSTLY, _HALVED = 4, 0.5  # the cost grows no faster than the square of the aim
# Clicks show no taste of their own if exposure times grade finds this share of what the click head
# does, although the median user has enough clicks to show one.
_EXPLAINED_SHARE, _CLICKS_TO_SHOW_TASTE = 0.9, 5
_BOLDER = 2.0


def measured_aim(
    heads: TwoHeads[Any, Any], trial: ClickHead, split: Split, workers: Workers
) -> float:
    """Back off from the prior aim, given a `trial` of the click head that was fitted on `split`.

    Where clicks show no taste beyond the grades, an aim gives up only clicks that exposure has
    caused. Those are what it is meant to give up, so it then grows instead.
    """
    train, aim = split.train, heads.evidence.prior_aim
    heads = heads.with_other_heads(trial, heads.relevance.refitted(train), train.has_rows())
    by_clicks = split.measure(trial, workers)
    if _only_exposure(heads, by_clicks, split, workers):
        return round(_BOLDER * aim, 2)
    while aim >= _LEAST_AIM:
        lost = by_clicks - split.measure(heads.aimed(aim, split.history, workers), workers)
        cost, allowed = lost.mean() - standard_error(lost), _MOST_LOST_CLICKS * by_clicks.mean()
        if cost <= allowed:
            return aim
        aim = round(aim * (_HALVED if cost > _FAR_TOO_COSTLY * allowed else _BACK_OFF), 2)
    return 0.0


def _only_exposure(
    heads: TwoHeads[Any, Any], by_clicks: np.ndarray, split: Split, workers: Workers
) -> bool:
    """Tell whether θᵢ·γᵤᵢ, the paper's chance of a click, is about as good as the click head."""
    log, grades = split.train.log, split.train.grades
    clicks_by_user = np.bincount(log.users[grades > 0], minlength=log.shape[0])
    if np.median(clicks_by_user[split.users]) < _CLICKS_TO_SHOW_TASTE:
        return False
    exposure = np.append(item_exposure(log.items, grades, log.shape[1]), 0).astype(np.float32)
    audience = split.audience(heads)._replace(ranker=_predicted_grades(heads).times(exposure))
    lead = split.dcg(split.lists(audience, split.depth, workers)) - _EXPLAINED_SHARE * by_clicks
    return bool(lead.mean() > standard_error(lead))


def _predicted_grades(heads: TwoHeads[Any, Any]) -> Factors:
    """Return the relevance head's ranker, with each user's level inside the dot product."""
    scale, ranker = heads.relevance.scale, heads.relevance.ranker(heads.evidence.interaction_weight)
    assert ranker.offsets is not None
    levels = (ranker.offsets + scale.mean / scale.deviation).astype(np.float32)
    return replace(
        ranker,
        users=np.c_[ranker.users, levels[:-1]],
        items=np.c_[ranker.items, np.ones(ranker.n_items, dtype=np.float32)],
        average_user=np.append(ranker.average_user, levels[-1]),
        average_item=np.append(ranker.average_item, np.float32(1)),
        offsets=None,
    )
