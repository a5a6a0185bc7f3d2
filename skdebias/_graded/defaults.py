"""The objective's main settings, and what "auto" means for them, worked out from the log."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._algebra import pair_scores
from .._data.checks import check_choice, check_number
from .._data.pairs import group_pairs, row_offsets, sums_by
from .._solvers.objective import Objective
from .._solvers.rows import FixedSide, SparseRows
from .._threads import SERIAL

IPS_POWER = 0.25
_PILOT_ROWS = 200_000
_PILOT_RANK = 16
_PILOT_SWEEPS = 8
_NO_TRUST, _FULL_TRUST = 0.15, 0.35
_AMPLE_ROWS = 25


class Setting(NamedTuple):
    """The parameters that cross-validation chooses, with every "auto" resolved."""

    ips_power: float
    unobserved_weight: float
    unobserved_power: float
    alpha: float

    def updated(self, parameters: dict[str, Any]) -> "Setting":
        """Return a checked copy with these parameters; "auto" keeps the present value."""
        for name, value in parameters.items():
            check_choice(name, "A key of param_grid", self._fields)
            powers = name.endswith("power")
            check_number(value, name, 0, 1 if powers else None, also=[] if powers else ["auto"])
        return self._replace(**{k: float(v) for k, v in parameters.items() if v != "auto"})

    def terms(self) -> dict[str, Any]:
        """Return the unclicked term and the ridge, under the solvers' names for them."""
        power = self.unobserved_power
        return {
            "unobserved": self.unobserved_weight,
            "unobserved_power": power,
            "ridge": self.alpha,
        }

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that show the values in use."""
        return {f"{name}_": value for name, value in self._asdict().items()}


def given_setting(estimator: Any) -> dict[str, Any]:
    """Return an estimator's values for the fields of `Setting`, of which some may be "auto"."""
    return {name: getattr(estimator, name) for name in Setting._fields}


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
        top = _top_singular_value(objective) if len(objective) < _PILOT_ROWS else np.inf
        return cls(len(objective), *objective.active_shape, mean_square, top)

    @property
    def density(self) -> float:
        """The share of pairs that have a row."""
        return self.n_rows / self.n_users / self.n_items

    @property
    def noise_level(self) -> float:
        """The largest singular value that these targets would have at random places."""
        rows = (self.n_rows / self.n_users) ** 0.5 + (self.n_rows / self.n_items) ** 0.5
        return rows * self.mean_square**0.5

    def ridge(self, factor: float) -> float:
        """Return a multiple of the noise level, but never enough to erase a small log's model.

        The ridge is a threshold on singular values, so such a multiple suits any log.
        """
        return min(factor * self.noise_level, self.top_singular_value / 2)


def automatic(size: LogSize, trust: float) -> Setting:
    """Return the default setting for a log.

    An unclicked pair says more where the log is dense and users have many rows. It matters less
    as `trust`, from `grade_trust`, shows that the grades alone reveal taste.
    """
    ample = min(size.n_rows / size.n_users / _AMPLE_ROWS, 1)
    ordinary = 2 * size.density ** (1 / 3) * max(ample**2, 0.025)
    unobserved = ordinary ** (1 - trust) * min(ordinary, size.density / 10) ** trust
    factor = (0.55 + 0.45 * (1 - ample) ** 2) ** (1 - trust) * 0.25**trust
    return Setting(IPS_POWER, unobserved, 0.0, size.ridge(factor))


def grade_trust(objective: Objective) -> float:
    """Tell, from 0 to 1, how well a user's grades can be predicted from other people's.

    A small pilot model predicts what user and item means leave over. It is judged where it has
    the most data, so that the answer reflects the noise in the grades and not the log's size.
    """
    targets = objective.targets
    if len(objective) < 2000 or targets.min() == targets.max():
        return 0.0
    stride = len(objective) // _PILOT_ROWS + 1
    rows = np.flatnonzero((objective.users % stride == 0) & (targets > 0))
    if len(rows) < 2000 or np.ptp(targets[rows]) == 0:
        return 0.0
    users, items, grades = objective.users[rows] // stride, objective.items[rows], targets[rows]
    shape = int(users[-1]) + 1, len(objective.item_counts)
    scarcity = 1 / np.bincount(users)[users] + 1 / np.bincount(items)[items]
    rng = np.random.default_rng(0)
    held = (rng.random(len(rows)) < 0.1) & (scarcity <= np.quantile(scarcity, 0.25))
    residuals = _less_means(users, items, grades, ~held, shape)
    pilot = Objective.of(
        users[~held], items[~held], np.ones((~held).sum()), residuals[~held], shape
    )
    P, Q = _pilot_factors(replace(pilot, ridge=0.8 * LogSize.of(pilot).noise_level), rng)
    predicted, actual = pair_scores(P, Q, users[held], items[held]), residuals[held]
    if held.sum() < 50 or predicted.std() == 0 or actual.std() == 0:
        return 0.0
    explained = max(np.corrcoef(predicted, actual)[0, 1], 0) ** 2
    return float(np.clip((explained - _NO_TRUST) / (_FULL_TRUST - _NO_TRUST), 0, 1))


def _less_means(
    users: np.ndarray, items: np.ndarray, grades: np.ndarray, use: np.ndarray, shape: tuple
) -> np.ndarray:
    """Subtract the overall mean and shrunken item and user means, learned on the rows in `use`."""
    residuals = grades - grades[use].mean(dtype=np.float64)
    sides = [(items, shape[1]), (users, shape[0])]
    effects = [np.zeros(size) for _, size in sides]
    for _ in range(3):
        for effect, (codes, size) in zip(effects, sides, strict=True):
            residuals += effect[codes]
            effect[:] = sums_by(codes, residuals * use, size) / (sums_by(codes, use, size) + 5)
            residuals -= effect[codes]
    return residuals


def _pilot_factors(pilot: Objective, rng: np.random.Generator) -> list[np.ndarray]:
    shape = len(pilot.user_counts), len(pilot.item_counts)
    groups = group_pairs(pilot.items, pilot.users, shape[::-1])
    by_item = row_offsets(groups.rows, shape[1]), groups.columns, pilot.weights
    rows = (
        SparseRows(pilot.indptr, pilot.items, pilot.weights, pilot.targets),
        SparseRows(*by_item, pilot.targets[groups.order]),
    )
    masses = [np.ones(size, dtype=np.float32) for size in shape]
    vectors = [0.1 * rng.standard_normal((size, _PILOT_RANK), np.float32) for size in shape]
    unused = np.zeros((_PILOT_RANK, _PILOT_RANK))
    for side in [0, 1] * _PILOT_SWEEPS:
        fixed = FixedSide(vectors[1 - side], masses[1 - side], unused, 0.0, pilot.ridge)
        fixed.improve(rows[side], masses[side], vectors[side], None, 2, SERIAL)
    return vectors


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
