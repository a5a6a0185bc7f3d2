"""The objective's main settings, and what "auto" means for them, worked out from the log."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data.checks import check_number
from .._data.pairs import sums_by
from .._serving.aiming import read_aim
from .._solvers.evidence import CLICKS
from .._solvers.objective import Objective

SMALL_LOG = 200_000
# The relevance head accounts for the grades, so the click head can nearly ignore them.
_GRADE_POWER = 0.25
# An unclicked pair says more, the more rows the user and the item both have. At this product of
# the two it counts like a click, but the sparser the log, the lower the limit.
_ROWS_FOR_FULL_WEIGHT, _LIMIT_PER_ROOT_DENSITY = 2200, 8
_LEAST_UNOBSERVED, _MOST_UNOBSERVED = 0.005, 2.0
# The ridge, in noise levels, rises with that weight between these points, and on a thin log.
_WEIGHTS, _NOISE_LEVELS, _RIDGE_IF_THIN = (0, 0.5), (0.22, 0.45), 9.0
# Beside an unobserved weight that the user has set: with ample rows, and with next to none.
_NOISE_LEVELS_IF_SET, _AMPLE_ROWS = (0.55, 1.0), 25
_NOISE_LEVELS_IF_PREDICTABLE, _PREDICTABLE = 0.25, (0.15, 0.35)


class Setting(NamedTuple):
    """The parameters that cross-validation chooses. None stands for "auto"."""

    ips_power: float
    unobserved_weight: Any
    unobserved_power: float
    alpha: Any
    grade_power: float
    aim: Any

    @classmethod
    def of(cls, parameters: dict[str, Any]) -> Self:
        """Check parameters, and resolve each "auto" that does not depend on the log."""
        for name in "ips_power", "unobserved_power":
            check_number(parameters[name], name, 0, 1)
        for name in "unobserved_weight", "alpha":
            check_number(parameters[name], name, also=["auto"])
        check_number(parameters["grade_power"], "grade_power", 0, 1, closed=False, also=["auto"])
        given = {name: parameters[name] for name in cls._fields if name != "aim"}
        values: Any = {k: None if value == "auto" else float(value) for k, value in given.items()}
        aim, tuned = read_aim(parameters["aim"]), values["unobserved_weight"] is not None
        values["grade_power"] = values["grade_power"] or (1.0 if tuned else _GRADE_POWER)
        return cls(**values, aim=CLICKS if aim is None and tuned else aim)

    def sized(self, size: "LogSize", predictable: float) -> "Setting":
        """Resolve the unclicked term and the ridge, given the grades' `predictability`."""
        if (weight := self.unobserved_weight) is None:
            weight = size.rows_per_user * size.rows_per_item / _ROWS_FOR_FULL_WEIGHT
            limit = min(_LIMIT_PER_ROOT_DENSITY * size.density**0.5, _MOST_UNOBSERVED)
            weight = max(min(weight, limit), _LEAST_UNOBSERVED)
            thin = _RIDGE_IF_THIN / max(size.rows_per_user, size.rows_per_item)
            levels = float(np.interp(weight, _WEIGHTS, _NOISE_LEVELS))
            levels += thin * size.mean_square**0.5 / size.noise_level
        else:
            ample = min(size.rows_per_user / _AMPLE_ROWS, 1)
            least, most = _NOISE_LEVELS_IF_SET
            levels = least + (most - least) * (1 - ample) ** 2
            trust = float(np.interp(predictable, _PREDICTABLE, (0, 1)))
            levels = levels ** (1 - trust) * _NOISE_LEVELS_IF_PREDICTABLE**trust
        alpha = size.ridge(levels) if self.alpha is None else self.alpha
        return self._replace(unobserved_weight=weight, alpha=alpha)

    def terms(self) -> dict[str, Any]:
        """Return the unclicked term and the ridge, under the solvers' names for them."""
        power = self.unobserved_power
        return {
            "unobserved": self.unobserved_weight,
            "unobserved_power": power,
            "ridge": self.alpha,
        }

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that show the values in use, but for the model's own aim."""
        return {f"{name}_": value for name, value in self._asdict().items() if name != "aim"}


class LogSize(NamedTuple):
    """What the defaults depend on. Users and items count only if they have rows."""

    n_rows: int
    n_users: int
    n_items: int
    mean_square: float  # of the targets
    top_singular_value: float  # a lower bound, or infinity for a log too large to need one

    @classmethod
    def of(cls, objective: Objective) -> Self:
        """Measure the entries of an objective."""
        chunks = np.array_split(objective.targets, len(objective) // 65_536 + 1)
        mean_square = sum(float(chunk @ chunk) for chunk in chunks) / len(objective)
        top = _top_singular_value(objective) if len(objective) < SMALL_LOG else np.inf
        return cls(len(objective), *objective.active_shape, mean_square, top)

    @property
    def rows_per_user(self) -> float:
        """The mean."""
        return self.n_rows / self.n_users

    @property
    def rows_per_item(self) -> float:
        """The mean."""
        return self.n_rows / self.n_items

    @property
    def density(self) -> float:
        """The share of pairs that have a row."""
        return self.rows_per_user / self.n_items

    @property
    def noise_level(self) -> float:
        """The largest singular value that these targets would have at random places."""
        return (self.rows_per_user**0.5 + self.rows_per_item**0.5) * self.mean_square**0.5

    def ridge(self, factor: float) -> float:
        """Return a multiple of the noise level, but never enough to erase a small log's model.

        The ridge is a threshold on singular values, so such a multiple suits any log.
        """
        return min(factor * self.noise_level, self.top_singular_value / 2)


def _top_singular_value(objective: Objective) -> float:
    """Bound it from below, by a few power steps."""
    values = objective.weights * objective.targets
    shape = len(objective.user_counts), len(objective.item_counts)
    vector = np.ones(shape[0]) / np.sqrt(objective.active_shape[0])
    for _ in range(3):
        across = sums_by(objective.items, values * vector[objective.users], shape[1])
        vector = sums_by(objective.users, values * across[objective.items], shape[0])
        vector /= max(np.linalg.norm(vector), 1e-300)
    return float(np.linalg.norm(across))
