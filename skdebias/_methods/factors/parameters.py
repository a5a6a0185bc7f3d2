"""`GradedIPSMF`'s parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ..._data.checks import check_choice, check_count, check_flag, check_number
from .training import Schedule

_GRADE_POWER = 0.25  # the relevance part accounts for grades, so this one can nearly ignore them


@dataclass(frozen=True)
class FactorParameters:
    """The estimator's parameters of the same names. None is an "auto" that depends on the log."""

    schedule: Schedule
    alpha: Any
    unobserved_weight: Any
    unobserved_power: float = 0.0
    ips_power: float = 0.0
    grade_power: float = 1.0
    max_weight: float | None = None
    zero_weight: float = 1.0
    fit_intercept: bool = False
    loss: str = "squared"
    early_stopping: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters."""
        _check(given)
        alpha, unobserved_weight, grade_power = (
            None if given[name] == "auto" else float(given[name])
            for name in ("alpha", "unobserved_weight", "grade_power")
        )
        return cls(
            schedule=Schedule(**{name: given[name] for name in Schedule._fields[:-1]}),
            alpha=alpha,
            unobserved_weight=unobserved_weight,
            unobserved_power=float(given["unobserved_power"]),
            ips_power=float(given["ips_power"]),
            grade_power=grade_power or _GRADE_POWER,
            max_weight=given["max_weight"],
            zero_weight=float(given["zero_weight"]),
            fit_intercept=bool(given["fit_intercept"]),
            loss=given["loss"],
            early_stopping=bool(given["early_stopping"]),
        )

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Change some of them."""
        return replace(self, **values)


def _check(given: Mapping[str, Any]) -> None:
    for name in "n_components", "max_iter":
        check_count(given[name], name)
    for name in "ips_power", "unobserved_power":
        check_number(given[name], name, 0, 1)
    for name in "unobserved_weight", "alpha":
        check_number(given[name], name, also=["auto"])
    for name in "fit_intercept", "early_stopping", "warm_start":
        check_flag(given[name], name)
    check_number(given["grade_power"], "grade_power", 0, 1, closed=False, also=["auto"])
    check_number(given["max_weight"], "max_weight", 1, also=[None])
    check_number(given["zero_weight"], "zero_weight")
    check_number(given["learning_rate"], "learning_rate", closed=False)
    check_number(given["tol"], "tol", also=[None])
    check_choice(given["loss"], "loss", ["squared", "log"])
    check_choice(given["solver"], "solver", ["als", "sgd"])
