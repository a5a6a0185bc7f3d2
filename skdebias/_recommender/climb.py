"""How one value is chosen: step away from a prior, only as far as the evidence goes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._methods.protocol import STEPS

COLUMNS = "setting", "value", "score", "standard_error", "chosen"


class Choice(NamedTuple):
    """The chosen step, and each user's DCG at each step that was tried."""

    step: int
    dcgs: dict[int, np.ndarray]


def climb(dcg_at: Callable[[int], np.ndarray], steps: range = STEPS) -> Choice:
    """Step up from 0, or else down, as long as each step has a `sure_lead` over the last."""
    best, dcgs = 0, {0: dcg_at(0)}
    for direction in 1, -1:
        while (step := best + direction) in steps and step not in dcgs:
            dcgs[step] = dcg_at(step)
            if sure_lead(dcgs[step], dcgs[best]) > 0:
                best = step
    return Choice(best, dcgs)


def sure_lead(dcg: np.ndarray, rival: np.ndarray, n_errors: float = 1.0) -> float:
    """Return the users' mean lead, less the standard errors that chance may have added to it."""
    return float(np.mean(dcg - rival)) - n_errors * standard_error(dcg - rival)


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

    def add_choice(self, setting: str, choice: Choice, value_at: Callable[[int], float]) -> None:
        """Note each step's value."""
        for step in sorted(choice.dcgs):
            self.add(setting, value_at(step), choice.dcgs[step], chosen=step == choice.step)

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
