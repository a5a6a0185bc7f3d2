"""Search one method's automatic settings, one after the other, by trial fits."""

from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from .._fitting import Run
from .._methods.protocol import Method, Part, Setting
from .._threads import Workers
from .._weights.trend import Trend
from .aim import CLICKS
from .climb import Trials, climb
from .held_out import HeldOut, Judge
from .model import Model
from .term import Term

Settings = dict[str, Setting]
Values = dict[str, float]


class Found(NamedTuple):
    """Each setting's value, the best trial, whether it takes the trend, and the record."""

    values: Values
    best: Part
    takes_trend: bool
    trials: Trials


def search(method: Method, settings: Settings, held: HeldOut, run: Run) -> Found:
    """Climb along each setting from the best trial so far."""
    usual = [held.visits] if method.reads_order else [held.usual, *filter(None, [held.repeats])]
    trend = held.trend
    steps: dict[str, int] = {}
    best, choices = method.trial(held.split, values_at(settings, {})), {}
    dcg = cache(partial(_dcg, workers=run.workers))

    def dcg_at(name: str, parts: dict[int, Part], step: int) -> np.ndarray:
        if step not in parts:
            parts[step] = method.trial(held.split, values_at(settings, steps | {name: step}))
        judges = [held.repeats] if settings[name].for_repeats else usual
        own_trend = trend if method.takes_trend else None
        return np.hstack([dcg(judge, parts[step], own_trend) for judge in judges])

    for name, setting in settings.items():
        with run.step(f"searching {name}"):
            if setting.prior and (held.repeats or not setting.for_repeats):
                choices[name] = climb(partial(dcg_at, name, parts := {0: best}), setting.steps)
                steps[name], best = choices[name].step, parts[choices[name].step]

    trials = Trials()
    for name, choice in choices.items():
        trials.add_choice(name, choice, partial(_value_at, settings, steps, name))
    takes_trend = method.takes_trend
    if takes_trend is None and trend is not None:
        judge = usual[0].at_present(trend)
        takes_trend = dcg(judge, best, trend).mean() > dcg(judge, best, None).mean()
    return Found(values_at(settings, steps), best, bool(takes_trend), trials)


def values_at(settings: Settings, steps: dict[str, int]) -> Values:
    """Return the settings' values, at these steps from their priors."""
    return {
        name: setting.prior
        * setting.step ** steps.get(name, 0)
        * prod(settings[other].carries.get(name, 1) ** step for other, step in steps.items())
        for name, setting in settings.items()
    }


def _value_at(settings: Settings, steps: dict[str, int], name: str, step: int) -> float:
    return values_at(settings, steps | {name: step})[name]


def _dcg(judge: Judge, part: Part, trend: Trend | None, workers: Workers) -> np.ndarray:
    alone = Model((Term("", part),), trend)
    return judge.dcg(alone.mix(judge.users, CLICKS, workers).ranker, workers)
