"""How one value is chosen: step away from a prior, only as far as the evidence goes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

COLUMNS = "setting", "value", "score", "standard_error", "chosen"
_N_RESAMPLES, _MOST_STEPS, _LEAST_GAIN = 100, 4, 0.003


class Choice(NamedTuple):
    """Each user's DCG at each step that was tried, and the weight of each step in the choice."""

    dcgs: dict[int, np.ndarray]
    chances: np.ndarray

    @property
    def nearest(self) -> int:
        """The step that was tried, and is nearest to the chosen one."""
        return round(self.step)

    @property
    def step(self) -> float:
        """The chosen step: the mean of those tried, by their chances."""
        return float(self.chances @ list(self.dcgs))


def climb(dcg_at: Callable[[int], np.ndarray], deviation: float) -> Choice:
    """Step up from 0, or else down, while the users' mean DCG rises by enough to matter.

    A step's chance is a normal prior's density, which has this `deviation`, times the share of
    bootstrap samples of the users in which it wins. So a clear winner takes all, and among near
    equals the prior decides.
    """
    dcgs, best = {0: dcg_at(0)}, 0
    for direction in 1, -1:
        for step in range(direction, direction * (_MOST_STEPS + 1), direction):
            dcgs[step] = dcg_at(step)
            if dcgs[step].mean() <= (1 + _LEAST_GAIN) * dcgs[best].mean():
                break
            best = step
        if best != 0:
            break
    counts = np.random.default_rng(0).standard_exponential((len(dcgs[0]), _N_RESAMPLES))
    totals = np.array(list(dcgs.values())) @ counts  # (n_steps, _N_RESAMPLES)
    wins = totals >= totals.max(axis=0) - 1e-9
    density = np.exp(-((np.array(list(dcgs)) / deviation) ** 2) / 2)
    chances = np.mean(wins / wins.sum(axis=0), axis=1) * density
    return Choice(dcgs, chances / chances.sum())


def either(dcg_at: Callable[[int], np.ndarray]) -> Choice:
    """Take step 1 if it beats step 0 by more than a standard error."""
    dcgs = {step: dcg_at(step) for step in (0, 1)}
    lead = dcgs[1] - dcgs[0]
    return Choice(dcgs, np.eye(2)[int(lead.mean() > standard_error(lead))])


def standard_error(values: np.ndarray) -> float:
    """Return that of the mean of one value per user."""
    return float(values.std() / len(values) ** 0.5)


@dataclass
class Trials:
    """The record of what a fit has tried."""

    rows: list[tuple[Any, ...]] = field(default_factory=list)

    def add(self, setting: str, value: float, dcg: np.ndarray, chosen: bool = False) -> None:
        """Note one value, given each user's DCG under it."""
        self.rows.append((setting, value, float(dcg.mean()), standard_error(dcg), chosen))

    def add_choice(
        self, setting: str, choice: Choice, value_at: Callable[[float], float], chosen: float
    ) -> None:
        """Note each step's value, and then the `chosen` one, whose score is their like mean."""
        for step in sorted(choice.dcgs):
            self.add(setting, value_at(step), choice.dcgs[step])
        self.add(setting, chosen, choice.chances @ list(choice.dcgs.values()), chosen=True)

    def extend(self, other: "Trials", prefix: str) -> None:
        """Take over a member's record."""
        self.rows += [(prefix + setting, *rest) for setting, *rest in other.rows]

    def in_place_of(self, setting: str, earlier: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return an earlier record's `columns`, with this one's rows for one setting."""
        kept = [row for row in zip(*earlier.values(), strict=True) if row[0] != setting]
        return Trials(kept + [row for row in self.rows if row[0] == setting]).columns()

    def columns(self) -> dict[str, np.ndarray]:
        """Return the record as arrays."""
        types = object, float, float, float, bool
        return {
            name: np.array([row[n] for row in self.rows], dtype=kind)
            for n, (name, kind) in enumerate(zip(COLUMNS, types, strict=True))
        }
